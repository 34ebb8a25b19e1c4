// A CRC is linear: crc(A B) = crc(A) * x^(8 |B|) + crc(B), as polynomials over GF(2) modulo the
// CRC's own. So the CRC of the whole is the sum, over any division into parts, of each part's CRC
// times x^(8 * the bytes after it).

#include "storage/crc_checked.hpp"

#include <isa-l/crc.h>

#include <array>

#include "base/arithmetic.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/os/memory.hpp"
#include "base/os/workers.hpp"
#include "base/packing.hpp"

namespace shardwise {
namespace {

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

std::uint32_t extend(std::uint32_t crc, std::span<const std::byte> bytes) {
  return crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

std::uint32_t share_of(const ByteRequest& part, std::uint64_t whole_size) {
  std::uint32_t crc = extend(0, part.out);
  std::uint64_t after = whole_size - part.offset - part.out.size();
  for (std::size_t i = 0; after != 0; ++i, after >>= 1) {
    if ((after & 1) != 0) crc = multiply(crc, byte_shifts[i]);
  }
  return crc;
}

std::mutex& guard() { return os::fork_safe_mutex<CrcChecked>(); }

}  // namespace

void CrcChecked::pack(Packer& out) const {
  source_->pack(out.put(SourceTag::crc_checked));
  out.put(expected_);
}

void CrcChecked::read(std::span<const ByteRequest> requests, const Task& task) const {
  source_->read(requests, task);
  for (const ByteRequest& request : requests) account_for(request);

  std::unique_lock lock(guard());
  // Scattered reads would make the list of intervals grow without bound. By now they have cost
  // about as much as one pass, which settles the matter.
  const bool scattered = seen_.size() > 4096 + size() / (64 * KiB);
  lock.unlock();
  if (scattered) check_now(task);
  require_match();
}

void CrcChecked::account_for(const ByteRequest& request) const {
  std::unique_lock lock(guard());
  const auto same = [](const ByteRequest& a, const ByteRequest& b) {
    return a.offset == b.offset && a.out.size() == b.out.size();
  };
  for (auto parts = unseen_parts(request); !parts.empty();) {
    lock.unlock();
    std::uint32_t share = 0;
    for (const ByteRequest& part : parts) share ^= share_of(part, size());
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
  if (complete_) return parts;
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
  constexpr std::uint64_t step = 256 * KiB;
  const os::Scratch buffer(step);
  std::uint32_t crc = 0;
  for (std::uint64_t at = 0; at < size(); at += step) {
    task.checkpoint();
    const std::span bytes(buffer.data(), std::min(step, size() - at));
    source_->read_at(at, bytes, task);
    crc = extend(crc, bytes);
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

}  // namespace shardwise
