#include "array/check.hpp"
#include <algorithm>
#include "array/array_impl.hpp"
#include "array/packed.hpp"
#include "base/arithmetic.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

constexpr std::uint32_t hashed = UINT32_MAX;
/// How much is read again at a time.
constexpr std::uint64_t reread_bytes = 2 * MiB;

std::mutex& guard() { return os::fork_safe_mutex<Check>(); }

/// Which of the blocks that `section` touches holds `position`.
std::uint64_t block_within(SavedBytes section, std::uint64_t position) {
  return position / hash_block_bytes - section.begin / hash_block_bytes;
}

class Checked final : public Derived {
 public:
  Checked(const Array& stored, Checksums checksums, ElementRange readable)
      : Derived(stored.spec(), stored),
        check_(std::make_shared<const Check>(stored, std::move(checksums), readable)),
        step_bytes_(4 * base().access(readable).latency.read_bytes) {}

  void read(std::span<const Piece> pieces, const Task& task) const override {
    std::uint64_t elements = 0;
    for (const Piece& piece : pieces) elements += piece.range.size();
    if (elements * itemsize() <= step_bytes_) return read_and_check(pieces, task);

    std::vector<Piece> batch;
    std::uint64_t size = 0;
    for (const auto& [range, out] : pieces) {
      for (std::uint64_t at = range.begin; at < range.end;) {
        const std::uint64_t to_next_step =
            step_bytes_ - check_->bytes_of({at, at}).end % step_bytes_;
        const ElementRange part{at, std::min(range.end, at + divide_up(to_next_step, itemsize()))};
        if (size > 0 && size + part.size() * itemsize() > step_bytes_) {
          read_and_check(batch, task);
          batch.clear();
          size = 0;
        }
        batch.push_back({part, out + (at - range.begin) * itemsize()});
        size += part.size() * itemsize();
        at = part.end;
      }
    }
    read_and_check(batch, task);
  }

  void announce(std::span<const ElementRange> ranges) const override { base().announce(ranges); }

  [[nodiscard]] Access access(ElementRange range) const override { return base().access(range); }

  [[nodiscard]] std::optional<Array> relaxed(Leniency leniency) const override {
    if (!leniency.drops_checks) return std::nullopt;  // No cast lies beneath a check.
    return relax(base_array(), leniency);
  }

  void locate(ElementRange range, std::vector<Extent>& extents) const override {
    base().locate(range, extents);
  }

  void find_checks(ElementRange range, std::vector<CheckedRange>& found) const override {
    found.push_back({check_, range});
  }

  void pack(Packer& out, ElementRange range) const override {
    const auto [file, whole, origin, cuts, sums, digest] = check_->checksums_of(range);
    base().pack(out.put(ArrayTag::checked, file, whole, origin, cuts, sums, digest, range), range);
  }

 private:
  void read_and_check(std::span<const Piece> pieces, const Task& task) const {
    base().read(pieces, task);
    check_->account_for(pieces, task);
  }

  std::shared_ptr<const Check> check_;
  /// A long read is made in steps of this size, so that each is hashed while it is in the cache.
  std::uint64_t step_bytes_;
};

}  // namespace

Checksums Checksums::of_digest(std::string file, const ArraySpec& spec, std::string digest) {
  return {.file = std::move(file),
          .spec = spec,
          .cuts = {0, spec.bytes()},
          .digest = std::move(digest)};
}

Check::Check(Array stored, Checksums checksums, ElementRange readable)
    : stored_(std::move(stored)),
      checksums_(std::move(checksums)),
      readable_(bytes_of(readable)),
      to_canonical_(parse_stored_type(checksums_.spec.dtype.name()).to_canonical),
      verdicts_(checksums_.cuts.size() - 1),
      tallies_(verdicts_.size()),
      // A process that has only some of the rows cannot name the shards: it reports to one that
      // can.
      is_deferred_(readable != stored_.impl().all()) {}

SavedBytes Check::bytes_of(ElementRange range) const {
  const std::uint64_t itemsize = stored().itemsize();
  return {checksums_.origin + range.begin * itemsize, checksums_.origin + range.end * itemsize};
}

SavedBytes Check::section(std::size_t index) const {
  return {checksums_.cuts[index], checksums_.cuts[index + 1]};
}

std::size_t Check::section_at(std::uint64_t position) const {
  return last_at_or_before(checksums_.cuts, position);
}

SavedBytes Check::block_of(std::size_t index, std::uint64_t position) const {
  const std::uint64_t begin = round_down(position, hash_block_bytes);
  return intersect(section(index), {begin, begin + hash_block_bytes});
}

Checksums Check::checksums_of(ElementRange range) const {
  if (checksums_.sums.empty() || range == stored().all()) return checksums_;
  Checksums some{checksums_.file, checksums_.spec, checksums_.origin};
  const SavedBytes bytes = bytes_of(range);
  std::size_t index = section_at(bytes.begin);
  for (; checksums_.cuts[index] < bytes.end; ++index) {
    some.cuts.push_back(checksums_.cuts[index]);
    some.sums.push_back(checksums_.sums[index]);
  }
  some.cuts.push_back(checksums_.cuts[index]);
  return some;
}

void Check::account_for(std::span<const Piece> pieces, const Task& task) const {
  std::vector<Fragment> fragments;
  fragments.reserve(pieces.size() + pieces.size() / 8);
  for (const Piece& piece : pieces) cut_and_hash(piece, fragments);
  read_again(record(fragments), task);

  std::unique_lock lock(guard());
  if (is_deferred_) return;
  for (const Fragment& fragment : fragments) {
    if (verdicts_[fragment.section] != Verdict::damaged) continue;
    lock.unlock();
    throw complaint(fragment.section);
  }
}

void Check::cut_and_hash(const Piece& piece, std::vector<Fragment>& fragments) const {
  const SavedBytes bytes = bytes_of(piece.range);
  std::optional<CanonicalBytes> canonical;
  std::size_t index = section_at(bytes.begin);
  for (std::uint64_t at = bytes.begin; at < bytes.end; at = fragments.back().bytes.end) {
    while (section(index).end <= at) ++index;
    const SavedBytes block = block_of(index, at);
    Fragment& fragment = fragments.emplace_back(Fragment{index, intersect(block, bytes)});
    if (fragment.bytes != block) continue;
    if (!canonical)
      canonical.emplace(to_canonical_, std::span(piece.out, bytes.size()), stored().itemsize());
    fragment.hash =
        leaf(at / hash_block_bytes, canonical->bytes().subspan(at - bytes.begin, block.size()));
  }
}

std::vector<Check::Fragment> Check::record(std::span<const Fragment> fragments) const {
  std::vector<Fragment> due;
  const std::lock_guard lock(guard());
  for (const auto& [index, bytes, hash] : fragments) {
    if (hash && bytes == section(index)) {
      judge(index, *hash);
      continue;
    }
    Tally& tally = tally_of(index);
    std::uint32_t& seen = tally.seen[block_within(section(index), bytes.begin)];
    if (seen == hashed) continue;
    if (hash) {
      seen = hashed;
      tally.sum += *hash;
      if (--tally.blocks_left == 0) judge(index, tally.sum);
      continue;
    }
    const SavedBytes block = block_of(index, bytes.begin);
    seen = static_cast<std::uint32_t>(std::min(seen + bytes.size(), block.size()));
    if (seen == block.size() && intersect(block, readable_) == block) due.push_back({index, block});
  }
  const auto place = [](const Fragment& block) { return block.bytes.begin; };
  std::ranges::sort(due, {}, place);
  due.erase(std::ranges::unique(due, {}, place).begin(), due.end());
  return due;
}

void Check::read_again(std::span<const Fragment> blocks, const Task& task) const {
  const std::uint64_t itemsize = stored().itemsize();
  while (!blocks.empty()) {
    // Whole elements, which may reach a little past a block at both ends.
    std::vector<Piece> pieces;
    std::uint64_t size = 0;
    std::size_t count = 0;
    for (; count < blocks.size() && size < reread_bytes; ++count) {
      const ElementRange range{(blocks[count].bytes.begin - checksums_.origin) / itemsize,
                               divide_up(blocks[count].bytes.end - checksums_.origin, itemsize)};
      if (pieces.empty() || range.begin > pieces.back().range.end)
        pieces.push_back({{range.begin, range.begin}});
      size += (range.end - pieces.back().range.end) * itemsize;
      pieces.back().range.end = range.end;
    }
    const os::Scratch scratch(size);
    std::byte* out = scratch.data();
    for (Piece& piece : pieces) piece.out = std::exchange(out, out + piece.range.size() * itemsize);
    task.checkpoint();
    stored().read(pieces, task);

    std::vector<Fragment> fragments;
    for (const Piece& piece : pieces) cut_and_hash(piece, fragments);
    std::erase_if(fragments, [](const Fragment& fragment) { return !fragment.hash; });
    record(fragments);
    blocks = blocks.subspan(count);
  }
}

Check::Tally& Check::tally_of(std::size_t index) const {
  std::unique_ptr<Tally>& tally = tallies_[index];
  if (!tally) {
    const std::uint64_t blocks = block_within(section(index), section(index).end - 1) + 1;
    tally = std::make_unique<Tally>(Tally{0, blocks, std::vector<std::uint32_t>(blocks)});
  }
  return *tally;
}

void Check::judge(std::size_t index, Uint128 sum) const {
  const bool agrees = checksums_.sums.empty()
                          ? digest_from_sum(checksums_.spec, sum) == checksums_.digest
                          : sum == checksums_.sums[index];
  verdicts_[index] = std::max(verdicts_[index], agrees ? Verdict::sound : Verdict::damaged);
  tallies_[index].reset();
}

Error Check::complaint(std::size_t index) const {
  const auto shards = stored().shards();
  const bool is_one_file = shards.size() == verdicts_.size();
  const std::string object = is_one_file ? shards[index].name : os::parent(checksums_.file);
  return {ErrorKind::damaged,
          fmt::format(
              "{} has changed since it was saved: {} with the {} in {}.\n{}", object,
              is_one_file
                  ? "it disagrees"
                  : fmt::format("together, its {} disagree", format_count(shards.size(), "shard")),
              checksums_.sums.empty() ? "digest" : "checksum", checksums_.file, way_past_damage),
          object};
}

void Check::defer() const {
  const std::lock_guard lock(guard());
  is_deferred_ = true;
}

void Check::pack_findings(Packer& out) const {
  const std::lock_guard lock(guard());
  for (std::size_t index = 0; index < verdicts_.size(); ++index) {
    if (verdicts_[index] != Verdict::none) {
      out.put(section(index), verdicts_[index]);
    } else if (const auto& tally = tallies_[index]) {
      out.put(section(index), Verdict::none, tally->sum, tally->seen);
    }
  }
}

void Check::merge_findings(Unpacker in) const {
  const std::lock_guard lock(guard());
  while (!in.at_end()) {
    const auto bytes = in.get<SavedBytes>();
    const auto verdict = in.get<Verdict>();
    Tally theirs;
    if (verdict == Verdict::none) in.get_into(theirs.sum, theirs.seen);
    if (intersect(bytes, {checksums_.cuts.front(), checksums_.cuts.back()}) != bytes) continue;
    const std::size_t index = section_at(bytes.begin);
    verdicts_[index] = std::max(verdicts_[index], verdict);
    if (verdicts_[index] != Verdict::none) continue;

    Tally& tally = tally_of(index);
    const auto not_both = [](auto a, auto b) { return a != hashed || b != hashed; };
    // A block must not count twice. Whatever is dropped here, `finish` reads.
    if (!std::ranges::equal(tally.seen, theirs.seen, not_both)) continue;
    std::ranges::transform(tally.seen, theirs.seen, tally.seen.begin(), std::ranges::max);
    tally.sum += theirs.sum;
    tally.blocks_left -= static_cast<std::uint64_t>(std::ranges::count(theirs.seen, hashed));
    if (tally.blocks_left == 0) judge(index, tally.sum);
  }
}

std::uint64_t Check::finish(ElementRange range, ElementRange own, std::vector<Error>& complaints,
                            const Task& task) const {
  // Naming a shard takes a list of them all, so only so many are named.
  constexpr std::size_t most_complaints = 10;
  const SavedBytes ends = bytes_of(own);
  std::uint64_t covered = 0;
  for (std::size_t index = 0; index < verdicts_.size(); ++index) {
    const SavedBytes bytes = section(index);
    if (bytes.empty() || intersect(bytes, bytes_of(range)) != bytes || bytes.end <= ends.begin ||
        bytes.end > ends.end) {
      continue;
    }
    covered += bytes.size();
    std::vector<Fragment> missing;
    std::unique_lock lock(guard());
    if (verdicts_[index] == Verdict::none) {
      const Tally& tally = tally_of(index);
      for (std::uint64_t at = bytes.begin; at < bytes.end; at = block_of(index, at).end) {
        if (tally.seen[block_within(bytes, at)] != hashed)
          missing.push_back({index, block_of(index, at)});
      }
    }
    lock.unlock();
    read_again(missing, task);
    lock.lock();
    const bool is_damaged = verdicts_[index] == Verdict::damaged;
    lock.unlock();
    if (is_damaged && complaints.size() < most_complaints) complaints.push_back(complaint(index));
  }
  return covered == 0 ? 0 : covered / stored().itemsize();
}

Array checked(const Array& stored, Checksums checksums) {
  if (stored.spec().bytes() == 0) return stored;
  return make_array<Checked>(stored, std::move(checksums), stored.impl().all());
}

Array unpack_checked(Unpacker& in) {
  Checksums checksums{in.get<std::string>(), in.get<ArraySpec>()};
  ElementRange readable;
  in.get_into(checksums.origin, checksums.cuts, checksums.sums, checksums.digest, readable);
  return make_array<Checked>(unpack_array(in), std::move(checksums), readable);
}

}  // namespace shardwise
