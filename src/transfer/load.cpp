#include "shardwise/load.hpp"

#include "transfer/tiles.hpp"

namespace shardwise {
namespace {

/// Whole huge pages, so that no two threads wait on one page fault, and enough of them for the
/// kernel's read-ahead to get up to speed. The destination is the only buffer, so an array that
/// wants larger reads may have them.
constexpr TileLimits load_tiles{16 * os::huge_page_size, max_size};

}  // namespace

LoadedArray load(const Array& array, const Execution& execution) {
  LoadedArray loaded{array.spec(), os::allocate(array.spec().bytes(), array.impl().name())};
  load_into(array, loaded.bytes(), execution);
  return loaded;
}

void load_into(const Array& array, std::span<std::byte> out, const Execution& execution) {
  const Array::Impl& source = array.impl();
  if (out.size() != source.spec().bytes()) {
    fail("the destination has {} bytes, but the array has {}.", out.size(), source.spec().bytes());
  }
  for_each_tile(
      source.spec(), source.access(source.all()), load_tiles, execution, "reading",
      [&](ElementRange tile) { source.read_one(tile, &out[tile.begin * source.itemsize()]); });
}

}  // namespace shardwise
