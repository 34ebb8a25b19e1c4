// Saves an array as shards, and reads it back in three ways.

#include <cstring>
#include <iostream>
#include <numeric>
#include <shardwise/shardwise.hpp>
#include <vector>

namespace sw = shardwise;

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : "example_shards";
  std::vector<float> values(100'000 * 16);
  std::iota(values.begin(), values.end(), 0.0F);
  const sw::Array in_memory = sw::view(values.data(), {sw::Scalar::float32, {100'000, 16}});
  sw::save(in_memory, folder, {.num_shards = 8});

  const sw::Array stored = sw::open(folder);  // Reads the headers alone.
  const sw::LoadedArray all = sw::load(stored);
  const sw::MappedArray mapped = sw::map(stored);
  const sw::LoadedArray head = sw::load(sw::cast(sw::slice(stored, {0, 100}), sw::Scalar::float16));

  std::cout << all.spec.rows() << " rows; the first 100 take " << head.bytes().size()
            << " bytes as float16\n"
            << sw::digest(stored) << '\n';
  const bool same = sw::digest(stored) == sw::digest(in_memory) &&
                    std::memcmp(all.data.get(), mapped.data.get(), all.spec.bytes()) == 0;
  sw::clean(folder, /*force=*/true);
  return same ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
