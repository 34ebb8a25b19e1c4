#include "storage/mapped_copy.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/os/stall.hpp"
#include "storage/announce.hpp"

namespace shardwise {
namespace {

constexpr std::size_t copies_ahead = 8;
constexpr std::size_t copies_between_looks = 32;

/// The processor fetches the rest by itself. Asking for more measures slower.
void prefetch_start(const MappedCopy& copy) {
  constexpr std::size_t line = 64;
  for (std::size_t at = 0; at < std::min(copy.out.size(), 4 * line); at += line)
    __builtin_prefetch(copy.in + at, 0, 2);
}

void announce_copies(std::span<const MappedCopy> copies) {
  std::vector<ByteRange> addresses;
  addresses.reserve(copies.size());
  for (const auto& [in, out] : copies) {
    const auto address = reinterpret_cast<std::uintptr_t>(in);
    addresses.push_back({address, address + out.size()});
  }
  for (const ByteRange run : worth_announcing(addresses)) os::announce_pages(run.begin, run.size());
}

}  // namespace

void copy_mapped(std::span<const MappedCopy> copies) {
  std::ranges::for_each(copies.first(std::min(copies.size(), copies_ahead)), prefetch_start);
  os::StallWatch watch;
  for (std::size_t i = 0; i < copies.size(); ++i) {
    // A look at the clock holds up the copies, so looks become rarer.
    const bool looks = i > 0 && (std::has_single_bit(i) || i % copies_between_looks == 0);
    if (looks && watch.notices_stall()) announce_copies(copies.subspan(i));
    if (i + copies_ahead < copies.size()) prefetch_start(copies[i + copies_ahead]);
    std::memcpy(copies[i].out.data(), copies[i].in, copies[i].out.size());
  }
}

}  // namespace shardwise
