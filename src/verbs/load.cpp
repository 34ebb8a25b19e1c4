#include "shardwise/load.hpp"

#include "verbs/tiles.hpp"

namespace shardwise {

void read_all(std::span<const Array> arrays, std::span<const std::span<std::byte>> out,
              const Execution& execution) {
  require_room(arrays, out);
  for (const Array& array : arrays) require_method_applies(array.impl(), execution.settings);
  const auto read_tile = [&](std::size_t i, ElementRange tile, const Task& task) {
    const Array::Impl& source = arrays[i].impl();
    source.read_one(tile, &out[i][tile.begin * source.itemsize()], task);
  };
  for_each_tile(costs_of(arrays), direct_tiles, execution, "reading", read_tile,
                execution.settings);
}

LoadedArray load(const Array& array, const Execution& execution) {
  LoadedArray loaded{array.spec(), os::allocate(array.spec().bytes(), array.impl().name())};
  load_into(array, loaded.bytes(), execution);
  return loaded;
}

void load_into(const Array& array, std::span<std::byte> out, const Execution& execution) {
  read_all({&array, 1}, {&out, 1}, execution);
}

void load_into(const Array& array, std::span<std::byte> out, const LoadSettings& settings,
               const Execution& execution) {
  load_into(array, out, with_settings(execution, settings));
}

std::vector<LoadedArray> load(const ArraySet& set, const Execution& execution) {
  const std::vector<Array> arrays = set.arrays(execution);
  std::vector<std::uint64_t> sizes;
  sizes.reserve(arrays.size());
  for (const Array& array : arrays) sizes.push_back(array.spec().bytes());
  auto memory = os::allocate_together(sizes, set.label());
  std::vector<LoadedArray> loaded;
  std::vector<std::span<std::byte>> out;
  loaded.reserve(arrays.size());
  out.reserve(arrays.size());
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    out.emplace_back(memory[i].get(), sizes[i]);
    loaded.push_back({arrays[i].spec(), std::move(memory[i])});
  }
  read_all(arrays, out, execution);
  return loaded;
}

void load_into(const ArraySet& set, std::span<const std::span<std::byte>> out,
               const Execution& execution) {
  read_all(set.arrays(execution), out, execution);
}

}  // namespace shardwise
