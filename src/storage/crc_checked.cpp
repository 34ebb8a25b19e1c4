// A CRC is linear: crc(A B) = crc(A) * x^(8 |B|) + crc(B), as polynomials over GF(2) modulo the
// CRC's own. So the CRC of the whole is the sum, over any division into parts, of each part's CRC
// times x^(8 * the bytes after it).

#include "storage/crc_checked.hpp"

#include <array>

#include "base/arithmetic.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/os/memory.hpp"
#include "base/os/workers.hpp"
#include "base/packing.hpp"
#include "storage/crc32.hpp"

namespace shardwise {
namespace {

constexpr std::uint64_t crc_step_bytes = 256 * KiB;

/// In the reflected form, in which the top bit stands for 1.
constexpr std::uint32_t multiply(std::uint32_t a, std::uint32_t b) {
  std::uint32_t product = 0;
  for (; a != 0; a <<= 1) {
    product ^= (a >> 31) * b;
    b = (b >> 1) ^ ((b & 1) * 0xEDB88320);
  }
  return product;
}

/// x^(8 * 2^i)
constexpr auto byte_shifts = [] {
  std::array<std::uint32_t, 64> powers{0x00800000};
  for (std::size_t i = 1; i < powers.size(); ++i)
    powers[i] = multiply(powers[i - 1], powers[i - 1]);
  return powers;
}();

std::mutex& guard() { return os::fork_safe_mutex<CrcChecked>(); }

}  // namespace

std::uint32_t crc_share(std::uint64_t offset, std::span<const std::byte> bytes,
                        std::uint64_t whole_size) {
  std::uint32_t crc = extend_crc32(0, bytes);
  std::uint64_t after = whole_size - offset - bytes.size();
  for (std::size_t i = 0; after != 0; ++i, after >>= 1) {
    if ((after & 1) != 0) crc = multiply(crc, byte_shifts[i]);
  }
  return crc;
}

void CrcChecked::pack(Packer& out) const {
  source_->pack(out.put(SourceTag::crc_checked));
  const std::lock_guard lock(guard());
  out.put(expected_, header_bytes_, header_share_);
}

std::shared_ptr<const CrcChecked> CrcChecked::unpack(std::shared_ptr<const Source> source,
                                                     Unpacker& in) {
  const auto checked = std::make_shared<CrcChecked>(std::move(source), in.get<std::uint32_t>());
  in.get_into(checked->header_bytes_, checked->header_share_);
  checked->crc_ = checked->header_share_;
  checked->requested_ = checked->header_bytes_;
  if (checked->header_bytes_ > 0) checked->mark_seen(0, checked->header_bytes_);
  return checked;
}

void CrcChecked::note_header() const {
  const std::lock_guard lock(guard());
  if (seen_.size() != 1 || !seen_.contains(0)) return;
  header_bytes_ = seen_.at(0);
  header_share_ = crc_;
}

void CrcChecked::read(std::span<const ByteRequest> requests, const Task& task) const {
  const bool has_cheap_reads =
      !sequential() && latency().waiting_reads == 0 && task.read_method() == ReadMethod::pread;
  if (source_->latency().wants_order) {
    for (const ByteRequest& request : requests) read_on_to(request, task);
  } else if (requests.size() == 1 && has_cheap_reads) {
    // In steps, so that the bytes are still in the cache when they are hashed.
    for (ByteRequest rest = requests.front(); !rest.out.empty();) {
      const ByteRequest step{rest.offset, rest.out.first(std::min(rest.out.size(), MiB))};
      source_->read({&step, 1}, task);
      account_for(step);
      rest = {step.past(), rest.out.subspan(step.out.size())};
    }
  } else {
    source_->read(requests, task);
    for (const ByteRequest& request : requests) account_for(request);
  }

  std::unique_lock lock(guard());
  for (const ByteRequest& request : requests) requested_ += request.out.size();
  // Scattered reads would make the list of intervals grow without bound. From then on the bytes are
  // only counted, and once they could have covered the source, one more pass settles the matter.
  if (seen_.size() > 4096 + size() / (64 * KiB)) {
    seen_.clear();
    is_scattered_ = true;
  }
  const bool is_due = is_scattered_ && !complete_ && requested_ >= size();
  lock.unlock();
  if (is_due) check_now(task);
  require_match();
}

void CrcChecked::read_on_to(const ByteRequest& request, const Task& task) const {
  const auto pass_over = [&](std::uint64_t end) {
    std::unique_lock lock(guard());
    if (complete_) return;
    std::uint64_t at = seen_.contains(0) ? seen_.at(0) : 0;
    lock.unlock();
    if (at >= end) return;
    const os::Scratch buffer(crc_step_bytes);
    for (; at < end; at += crc_step_bytes) {
      const ByteRequest passed{at, {buffer.data(), std::min(crc_step_bytes, end - at)}};
      source_->read({&passed, 1}, task);
      account_for(passed);
    }
  };
  pass_over(request.offset);
  source_->read({&request, 1}, task);
  account_for(request);
  // A column of short rows stops just before the end.
  if (size() - request.past() <= std::min(Latency().gap_bytes, size() / 1024)) pass_over(size());
}

void CrcChecked::account_for(const ByteRequest& request) const {
  std::unique_lock lock(guard());
  const auto same = [](const ByteRequest& a, const ByteRequest& b) {
    return a.offset == b.offset && a.out.size() == b.out.size();
  };
  for (auto parts = unseen_parts(request); !parts.empty();) {
    lock.unlock();
    std::uint32_t share = 0;
    for (const ByteRequest& part : parts) share ^= crc_share(part.offset, part.out, size());
    lock.lock();
    // Another thread may have read the same bytes meanwhile, and none may count twice.
    if (auto now = unseen_parts(request); !std::ranges::equal(now, parts, same)) {
      parts = std::move(now);
      continue;
    }
    crc_ ^= share;
    mark_seen(request.offset, request.offset + request.out.size());
    return;
  }
}

std::vector<ByteRequest> CrcChecked::unseen_parts(const ByteRequest& request) const {
  std::vector<ByteRequest> parts;
  if (complete_ || is_scattered_) return parts;
  std::uint64_t at = request.offset;
  const std::uint64_t end = at + request.out.size();
  auto next = seen_.upper_bound(at);
  if (next != seen_.begin()) at = std::max(at, std::prev(next)->second);
  for (; at < end; at = next++->second) {
    const std::uint64_t stop = next == seen_.end() ? end : std::min(end, next->first);
    parts.push_back({at, request.out.subspan(at - request.offset, stop - at)});
    if (next == seen_.end()) break;
  }
  return parts;
}

void CrcChecked::mark_seen(std::uint64_t begin, std::uint64_t end) const {
  auto next = seen_.upper_bound(begin);
  if (next != seen_.begin() && std::prev(next)->second >= begin) --next;
  for (; next != seen_.end() && next->first <= end; next = seen_.erase(next)) {
    begin = std::min(begin, next->first);
    end = std::max(end, next->second);
  }
  seen_.emplace(begin, end);
  complete_ = begin == 0 && end == size();
}

void CrcChecked::check_now(const Task& task) const {
  const os::Scratch buffer(crc_step_bytes);
  std::uint32_t crc = 0;
  for (std::uint64_t at = 0; at < size(); at += crc_step_bytes) {
    task.checkpoint();
    const std::span bytes(buffer.data(), std::min(crc_step_bytes, size() - at));
    source_->read_at(at, bytes, task);
    crc = extend_crc32(crc, bytes);
  }
  {
    const std::lock_guard lock(guard());
    seen_.clear();
    crc_ = crc;
    complete_ = true;
  }
  require_match();
}

void CrcChecked::require_match() const {
  const std::lock_guard lock(guard());
  if (complete_ && crc_ != expected_) {
    fail_on(name(), "is damaged: its CRC-32 is {:08x}, but the archive says {:08x}.", crc_,
            expected_);
  }
}

std::shared_ptr<const Source> without_crc(const std::shared_ptr<const Source>& source) {
  const auto plain = source->unchecked();
  return plain ? plain : source;
}

}  // namespace shardwise
