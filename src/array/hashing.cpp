#include "array/hashing.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cstring>

#include "array/descr.hpp"

namespace shardwise {

Uint128 leaf(std::uint64_t block, std::span<const std::byte> bytes) {
  // Hashing the block's number with it is what makes a sum depend on the order.
  const Uint128 inner = simd::xxh3(bytes.data(), bytes.size());
  const std::array words{block, static_cast<std::uint64_t>(inner),
                         static_cast<std::uint64_t>(inner >> 64)};
  return simd::xxh3(words.data(), sizeof words);
}

std::string digest_from_sum(const ArraySpec& spec, Uint128 sum) {
  std::string root = fmt::format("{}\n{}\n", spec.dtype.name(), fmt::join(spec.shape, ","));
  for (int shift = 0; shift < 128; shift += 8) root += static_cast<char>(sum >> shift);
  return "xxh128-sum-v1:" + to_hex(simd::xxh3(root.data(), root.size()));
}

std::string to_hex(Uint128 value) {
  return fmt::format("{:016x}{:016x}", static_cast<std::uint64_t>(value >> 64),
                     static_cast<std::uint64_t>(value));
}

CanonicalBytes::CanonicalBytes(std::span<const Patch> to_canonical,
                               std::span<const std::byte> elements, std::size_t itemsize)
    : copy_(to_canonical.empty() ? 0 : elements.size()), bytes_(elements) {
  if (to_canonical.empty() || elements.empty()) return;
  std::memcpy(copy_.data(), elements.data(), elements.size());
  apply_patches(to_canonical, copy_.data(), elements.size() / itemsize, itemsize);
  bytes_ = {copy_.data(), elements.size()};
}

}  // namespace shardwise
