#include "shardwise/load.hpp"

#include "verbs/tiles.hpp"

namespace shardwise {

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
  require_method_applies(source, execution.settings);
  const auto read_tile = [&](ElementRange tile, const Task& task) {
    source.read_one(tile, &out[tile.begin * source.itemsize()], task);
  };
  for_each_tile(source.spec(), source.access(source.all()), direct_tiles, execution, "reading",
                read_tile, execution.settings);
}

void load_into(const Array& array, std::span<std::byte> out, const LoadSettings& settings,
               const Execution& execution) {
  load_into(array, out, with_settings(execution, settings));
}

}  // namespace shardwise
