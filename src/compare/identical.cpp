#include "compare/identical.hpp"

#include <cstring>
#include <mutex>

#include "transfer/tiles.hpp"

namespace shardwise {

Differences compare_exactly(const Array& actual, const Array& expected,
                            const Execution& execution) {
  if (actual.spec() != expected.spec()) return {};
  const Array::Impl& left = actual.impl();
  const Array::Impl& right = expected.impl();
  const std::size_t itemsize = left.itemsize();
  Differences result{.comparable = true, .elements = left.all().size()};
  std::mutex mutex;

  const auto compare_tile = [&](ElementRange range) {
    const Tile a(left, range);
    const Tile b(right, range);
    if (std::memcmp(a.bytes().data(), b.bytes().data(), a.bytes().size()) == 0) return;
    std::uint64_t mismatches = 0;
    std::uint64_t first = 0;
    for (std::uint64_t i = 0; i < range.size(); ++i) {
      if (std::memcmp(&a.bytes()[i * itemsize], &b.bytes()[i * itemsize], itemsize) == 0) continue;
      if (mismatches++ == 0) first = range.begin + i;
    }
    const std::lock_guard lock(mutex);
    result.mismatches += mismatches;
    result.first = std::min(first, result.first.value_or(first));
  };
  for_each_tile(left.spec(), combine(left.access(left.all()), right.access(right.all())),
                streaming_tiles, execution, "verifying", compare_tile);
  return result;
}

}  // namespace shardwise
