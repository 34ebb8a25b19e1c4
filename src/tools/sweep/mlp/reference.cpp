#include "tools/sweep/mlp/reference.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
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

/// Rows that share one pass over the weights.
constexpr std::size_t band = 8;

/// `left` is [rows, inner], and `right` is [inner, columns].
std::vector<double> multiply(std::span<const double> left, std::span<const float> right,
                             std::size_t inner) {
  const std::size_t rows = left.size() / inner;
  const std::size_t columns = right.size() / inner;
  std::vector<double> out(rows * columns);
  for (std::size_t k = 0; k < inner; ++k) {
    const float* const weights = &right[k * columns];
    for (std::size_t i = 0; i < rows; ++i) {
      const double factor = left[i * inner + k];
      double* const sums = &out[i * columns];
      for (std::size_t j = 0; j < columns; ++j) sums[j] += factor * weights[j];
    }
  }
  return out;
}

double gelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

/// The roundings of a sum of n terms wander like sqrt(n) steps of 2**-24 of the sum's spread. The
/// longest chains, those of a plan with K = 1, stay several times under this. A lost partial of
/// even 16 terms is of the order of sqrt(16 / n) of the spread.
double tolerance_for(const Sizes& sizes) {
  const double up = std::sqrt(static_cast<double>(sizes.inner));
  const double down = std::sqrt(static_cast<double>(sizes.hidden));
  const double spread = activation_scale * weight_scale * up * weight_scale * down;
  constexpr double gelu_and_tails = 16;
  return 8 * 0x1p-24 * (up + down + gelu_and_tails) * spread;
}

}  // namespace

Operands make_operands(const Sizes& sizes, std::uint64_t seed, const Execution& execution) {
  check_sizes(sizes);
  return {sizes, gaussians(sizes.rows * sizes.inner, activation_scale, seed, 0, execution),
          gaussians(sizes.inner * sizes.hidden, weight_scale, seed, 1, execution),
          gaussians(sizes.hidden * sizes.inner, weight_scale, seed, 2, execution)};
}

std::vector<double> reference_output(const Operands& operands, const Execution& execution) {
  const auto inner = static_cast<std::size_t>(operands.sizes.inner);
  const auto hidden = static_cast<std::size_t>(operands.sizes.hidden);
  const auto rows = static_cast<std::size_t>(operands.sizes.rows);
  std::vector<double> output(rows * inner);
  const Progress stage{"computing the reference", Progress::Unit::rows, 0, rows};
  os::parallel_for(divide_up(rows, band), execution, stage,
                   [&](std::size_t number, const Task& task) {
                     const std::size_t first = number * band;
                     const std::size_t count = std::min(band, rows - first);
                     const auto x = std::span(operands.x).subspan(first * inner, count * inner);
                     std::vector<double> h =
                         multiply(std::vector<double>(x.begin(), x.end()), operands.w1, inner);
                     for (double& value : h) value = gelu(value);
                     std::ranges::copy(multiply(h, operands.w2, hidden), &output[first * inner]);
                     task.checkpoint(count);
                   });
  return output;
}

Check check_output(const Sizes& sizes, std::span<const float> output,
                   std::span<const double> reference) {
  const auto count = static_cast<std::size_t>(sizes.rows * sizes.inner);
  if (output.size() != count || reference.size() != count) {
    fail("the output has {} elements and the reference {}, but these sizes give {}.", output.size(),
         reference.size(), count);
  }
  Check check{.tolerance = tolerance_for(sizes)};
  for (std::size_t i = 0; i < count; ++i) {
    double error = std::abs(output[i] - reference[i]);
    if (std::isnan(error)) error = std::numeric_limits<double>::infinity();
    check.max_error = std::max(check.max_error, error);
    if (error > check.tolerance) ++check.wrong;
  }
  return check;
}

}  // namespace shardwise::mlp
