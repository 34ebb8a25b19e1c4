#include "array/patches.hpp"

#include <cstring>

#include "simd/byte_swap.hpp"

namespace shardwise {
namespace {

void apply_to_words(const Patch& patch, std::byte* words, std::uint64_t count) {
  switch (patch.action) {
    case Patch::Action::swap:
      simd::byte_swap(words, patch.width, count);
      break;
    case Patch::Action::zero:
      std::memset(words, 0, patch.width * count);
      break;
    case Patch::Action::to_bool:
      for (std::uint64_t i = 0; i < count; ++i) {
        words[i] = static_cast<std::byte>(words[i] != std::byte{0});
      }
      break;
    case Patch::Action::nested:
      apply_patches(patch.inner, words, count, patch.width);
      break;
  }
}

}  // namespace

void apply_patches(std::span<const Patch> patches, std::byte* data, std::uint64_t count,
                   std::uint64_t itemsize) {
  if (patches.empty()) return;
  if (patches.size() == 1 && patches[0].width * patches[0].count == itemsize) {
    apply_to_words(patches[0], data, patches[0].count * count);
    return;
  }
  for (std::uint64_t i = 0; i < count; ++i) {
    for (const Patch& patch : patches) {
      apply_to_words(patch, data + i * itemsize + patch.offset, patch.count);
    }
  }
}

}  // namespace shardwise
