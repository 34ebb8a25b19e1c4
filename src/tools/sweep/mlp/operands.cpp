#include "tools/sweep/mlp/operands.hpp"

#include <array>
#include <span>

#include "base/arithmetic.hpp"
#include "base/os/workers.hpp"
#include "random/normal.hpp"
#include "simd/cast.hpp"

namespace shardwise::mlp {
namespace {

/// Each run of this many elements has a stream of its own, so threads can share the work.
constexpr std::size_t run_length = 16384;

void round_to_float16(std::span<float> values) {
  std::array<std::byte, 2 * run_length> halves;
  std::byte* const floats = std::as_writable_bytes(values).data();
  (void)simd::cast(Scalar::float32, floats, Scalar::float16, halves.data(), values.size());
  (void)simd::cast(Scalar::float16, halves.data(), Scalar::float32, floats, values.size());
}

std::vector<float> gaussians(Index count, float scale, std::uint64_t seed, std::uint32_t stream,
                             const Execution& execution) {
  std::vector<float> values(static_cast<std::size_t>(count));
  os::parallel_for(divide_up(values.size(), run_length), execution, {},
                   [&](std::size_t run, const Task& /*task*/) {
                     const std::size_t begin = run * run_length;
                     const auto part = std::span(values).subspan(
                         begin, std::min(run_length, values.size() - begin));
                     Pcg64 bits(std::array{static_cast<std::uint32_t>(seed),
                                           static_cast<std::uint32_t>(seed >> 32), stream,
                                           static_cast<std::uint32_t>(run)});
                     ziggurat::fill(bits, part);
                     for (float& value : part) value *= scale;
                     round_to_float16(part);
                   });
  return values;
}

}  // namespace

Operands make_operands(const Sizes& sizes, std::uint64_t seed, const Execution& execution) {
  check_sizes(sizes);
  return {sizes, gaussians(sizes.rows * sizes.inner, activation_scale, seed, 0, execution),
          gaussians(sizes.inner * sizes.hidden, weight_scale, seed, 1, execution),
          gaussians(sizes.hidden * sizes.inner, weight_scale, seed, 2, execution)};
}

}  // namespace shardwise::mlp
