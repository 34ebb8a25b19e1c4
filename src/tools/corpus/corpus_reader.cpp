#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "array/array_impl.hpp"
#include "array/check.hpp"
#include "base/arithmetic.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/os/memory.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "formats/corpus/stored_shard.hpp"
#include "formats/open/layouts.hpp"
#include "shardwise/corpus.hpp"
#include "simd/cast.hpp"
#include "tools/corpus/record.hpp"

namespace shardwise::corpus {
namespace {

/// How many values one task reads, about.
std::uint64_t task_values(const Latency& latency) {
  return std::max(256 * KiB, latency.read_bytes / sizeof(Half));
}

/// Empty if the shard has none, or somebody else's.
std::optional<ShardRecord> usable_record(const StoredShard& shard) {
  if (!shard.record) return std::nullopt;
  try {
    return parse_shard_record(shard.path_of(record_file), *shard.record);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Null if the shard records no digest of its payload.
std::unique_ptr<const Check> check_of(const StoredShard& shard) {
  if (!shard.payload_digest || shard.payload->size() == 0) return nullptr;
  const Array payload = stored_array(stored_payload(shard));
  return std::make_unique<const Check>(
      payload,
      Checksums::of_digest(shard.path_of(record_file), payload.spec(), *shard.payload_digest),
      payload.impl().all());
}

/// Neighbours are joined, so that whole blocks can be hashed where they are.
std::vector<Piece> pieces_of(std::span<const ByteRequest> requests) {
  std::vector<Piece> pieces;
  const std::byte* last_end = nullptr;
  for (const auto& [offset, out] : requests) {
    if (out.empty()) continue;
    const std::uint64_t begin = offset / sizeof(Half);
    if (out.data() != last_end || begin != pieces.back().range.end)
      pieces.push_back({{begin, begin}, out.data()});
    pieces.back().range.end += out.size() / sizeof(Half);
    last_end = out.data() + out.size();
  }
  return pieces;
}

class DenormalisedRows final : public Array::Impl {
 public:
  using Reader = std::function<void(std::span<const Window>, std::span<float>, const Task&)>;

  DenormalisedRows(Corpus corpus, Reader reader, std::uint64_t length, const Latency& latency)
      : Impl({Scalar::float32, {corpus.size(), length}}),
        corpus_(std::move(corpus)),
        reader_(std::move(reader)),
        latency_(latency) {}

  void read(std::span<const Piece> pieces, const Task& task) const override {
    const std::uint64_t length = row_elements();
    const std::uint64_t most = task_values(latency_);
    // Small pieces are read together, since each call of the reader opens the shards' files.
    std::vector<Window> windows;
    std::vector<std::byte*> targets;
    std::uint64_t total = 0;
    const auto flush = [&] {
      const os::Scratch block(total * sizeof(float));
      auto* values = reinterpret_cast<float*>(block.data());
      reader_(windows, {values, std::exchange(total, 0)}, task);
      for (std::size_t i = 0; i < windows.size(); values += windows[i++].width)
        std::memcpy(targets[i], values, windows[i].width * sizeof(float));
      windows.clear();
      targets.clear();
    };
    for (const auto& [range, out] : pieces) {
      for (std::uint64_t at = range.begin; at < range.end;) {
        const std::uint64_t width = std::min({range.end - at, length - at % length, most - total});
        windows.push_back({at / length, at % length, width});
        targets.push_back(out + (at - range.begin) * sizeof(float));
        at += width;
        total += width;
        if (total == most) flush();
      }
    }
    if (total > 0) flush();
  }

  [[nodiscard]] std::string name() const override { return corpus_.shards().front().name; }
  [[nodiscard]] std::vector<ShardInfo> shards() const override { return corpus_.shards(); }
  [[nodiscard]] Access access(ElementRange /*range*/) const override {
    return {.latency = latency_};
  }

 private:
  Corpus corpus_;
  Reader reader_;
  Latency latency_;
};

}  // namespace

struct Corpus::State {
  struct Place {
    const StoredShard& shard;
    std::uint64_t row;
  };

  std::vector<StoredShard> shards;
  std::map<const StoredShard*, std::unique_ptr<const Check>> checks;
  std::vector<std::uint64_t> starts{0};
  std::vector<std::int32_t> lengths;
  std::vector<float> scale_factors;
  Latency latency;
  /// Parsed on first use, since a recipe takes time to set up and most readers never need one.
  mutable std::map<const StoredShard*, std::optional<ShardRecord>> records;

  [[nodiscard]] const std::optional<ShardRecord>& record_of(const StoredShard& shard) const {
    std::unique_lock lock(os::fork_safe_mutex<State>());
    if (const auto known = records.find(&shard); known != records.end()) return known->second;
    lock.unlock();
    auto record = usable_record(shard);
    lock.lock();
    return records.try_emplace(&shard, std::move(record)).first->second;
  }

  [[nodiscard]] Place find(std::uint64_t row) const {
    if (row >= starts.back())
      fail("row {} is out of range for a corpus of {}.", row, starts.back());
    const auto index =
        static_cast<std::size_t>(std::ranges::upper_bound(starts, row) - starts.begin()) - 1;
    return {shards[index], row - starts[index]};
  }

  void read(std::span<const Window> windows, std::span<float> out, const Task& task) const {
    std::vector<Half> halves(out.size());
    // One batch a shard, however the windows are shuffled.
    std::map<const StoredShard*, std::vector<ByteRequest>> requests;
    std::uint64_t at = 0;
    for (std::size_t i = 0; i < windows.size(); at += windows[i++].width) {
      const auto [shard, row] = find(windows[i].row);
      requests[&shard].push_back(
          {static_cast<std::uint64_t>(shard.offsets[row]) + windows[i].start * sizeof(Half),
           std::as_writable_bytes(std::span(halves).subspan(at, windows[i].width))});
    }
    for (const auto& [shard, batch] : requests) {
      shard->payload->read(batch, task);
      if (const auto& check = checks.at(shard)) check->account_for(pieces_of(batch), task);
    }
    std::ignore = simd::cast(Scalar::float16, reinterpret_cast<const std::byte*>(halves.data()),
                             Scalar::float32, std::as_writable_bytes(out).data(), out.size());
    for (const Window& window : windows) {
      const auto [shard, row] = find(window.row);
      const float deviation = shard.deviations[row];
      const float mean = shard.means[row];
      for (float& value : out.first(window.width)) value = value * deviation + mean;
      out = out.subspan(window.width);
    }
  }
};

Corpus::Corpus(const std::vector<std::string>& sources, const CorpusOptions& options) {
  if (sources.empty()) fail("the list of sources is empty.");
  auto state = std::make_shared<State>();
  const Places places;
  std::vector<std::string> folders;
  for (const std::string& source : sources) {
    state->latency = state->latency.with(places.of(source).latency());
    for (const Location& location : resolve_all(places, source))
      std::ranges::move(find_corpus_shards(places, location), std::back_inserter(folders));
  }
  state->shards.resize(folders.size());
  os::for_each_file(folders.size(), {std::max(1U, state->latency.waiting_reads)}, "reading indices",
                    [&](std::size_t i, const Task& /*task*/) {
                      state->shards[i] = open_shard(places, folders[i], options.verify);
                    });
  for (const StoredShard& shard : state->shards) {
    state->checks.emplace(&shard, check_of(shard));
    state->starts.push_back(state->starts.back() + shard.rows());
    std::ranges::copy(shard.lengths, std::back_inserter(state->lengths));
    std::ranges::copy(shard.scale_factors, std::back_inserter(state->scale_factors));
  }
  state_ = std::move(state);
}

std::uint64_t Corpus::size() const { return state_->starts.back(); }
std::span<const std::int32_t> Corpus::lengths() const { return state_->lengths; }
std::span<const float> Corpus::scale_factors() const { return state_->scale_factors; }

std::vector<ShardInfo> Corpus::shards() const {
  std::vector<ShardInfo> shards;
  shards.reserve(state_->shards.size());
  for (const StoredShard& shard : state_->shards) shards.push_back({shard.folder, shard.rows()});
  return shards;
}

std::string Corpus::family(std::uint64_t row) const {
  const auto [shard, local] = state_->find(row);
  if (shard.label_ids.empty()) return {};
  const std::string& label = shard.labels[shard.label_ids[local]];
  for (std::size_t i = 0; i < family_count; ++i) {
    const auto family = static_cast<Family>(i);
    if (label == label_of(family, static_cast<std::uint64_t>(shard.lengths[local]))) {
      return std::string(family_name(family));
    }
  }
  return label;
}

std::string Corpus::formula(std::uint64_t row) const {
  const auto [shard, local] = state_->find(row);
  const auto& record = state_->record_of(shard);
  if (!record) return {};
  const Recipe recipe(record->generator);
  if (record->dropped_rows) return recipe.formula(planned_row(local, *record->dropped_rows));
  // Rows may have been lost, and then those after them have moved.
  return shard.rows() == recipe.series() ? recipe.formula(local) : std::string();
}

void Corpus::read(std::span<const Window> windows, std::span<float> out,
                  const Execution& execution) const {
  struct Cut {
    std::size_t window;
    std::uint64_t value;
  };
  std::vector<Cut> cuts{{0, 0}};
  std::uint64_t total = 0;
  for (std::size_t i = 0; i < windows.size(); ++i) {
    const auto [row, start, width] = windows[i];
    const auto [shard, local] = state_->find(row);
    const auto length = static_cast<std::uint64_t>(shard.lengths[local]);
    if (start > length || width > length - start) {
      fail("row {} has {} values, so it has no window of {} from {} on.", row, length, width,
           start);
    }
    total += width;
    if (total - cuts.back().value >= task_values(state_->latency) || i + 1 == windows.size())
      cuts.push_back({i + 1, total});
  }
  if (total != out.size())
    fail("the buffer has {} values, but the windows have {}.", out.size(), total);
  os::parallel_for(
      cuts.size() - 1, state_->latency.with_threads(execution),
      {"reading", Progress::Unit::rows, 0, windows.size()}, [&](std::size_t i, const Task& task) {
        const std::size_t count = cuts[i + 1].window - cuts[i].window;
        state_->read(windows.subspan(cuts[i].window, count),
                     out.subspan(cuts[i].value, cuts[i + 1].value - cuts[i].value), task);
        task.checkpoint(count);
      });
}

Array Corpus::array() const {
  const auto& all = state_->lengths;
  if (const auto odd = std::ranges::adjacent_find(all, std::not_equal_to()); odd != all.end()) {
    const auto row = static_cast<std::uint64_t>(odd - all.begin()) + 1;
    fail_on(state_->find(row).shard.folder,
            "is ragged, so it is not one array: row {} of the corpus has {} values, and the one "
            "before has {}.",
            row, odd[1], odd[0]);
  }
  return make_array<DenormalisedRows>(*this, std::bind_front(&State::read, state_),
                                      all.empty() ? 0 : static_cast<std::uint64_t>(all.front()),
                                      state_->latency);
}

Array rows_to_export(const std::string& source, const std::string& folder,
                     const CorpusOptions& options) {
  if (os::status(os::join(folder, payload_file)))
    fail_on(folder, "is a corpus shard.\nExport into a folder of its own.");
  return Corpus({source}, options).array();
}

}  // namespace shardwise::corpus
