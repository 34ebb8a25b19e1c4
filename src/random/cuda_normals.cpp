// Each GPU thread has a Philox subsequence of its own, and makes one Box-Muller pair a round. The
// pair's halves land a whole launch apart: of T threads, element i comes from thread i mod T, round
// i div 2T, and is the sine if i div T is even.

#include "random/cuda_normals.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/arithmetic.hpp"
#include "random/philox.hpp"

namespace shardwise {
namespace {

constexpr std::uint64_t block_threads = 256;

constexpr std::uint32_t low(std::uint64_t value) { return static_cast<std::uint32_t>(value); }
constexpr std::uint32_t high(std::uint64_t value) { return low(value >> 32); }

/// A uniform draw from (0, 1]. cuRAND's two fields overlap, hence the exclusive or.
double open_unit(std::uint32_t first, std::uint32_t second) {
  return static_cast<double>(first ^ (std::uint64_t{second} << 21)) * 0x1p-53 + 0x1p-54;
}

/// sin(pi v + quarter_turns pi / 2). Like the device, it reduces v before multiplying by pi.
double sin_pi(double v, std::uint64_t quarter_turns) {
  const double nearest = std::nearbyint(2 * v);
  const double angle = std::numbers::pi * (v - nearest / 2);
  const std::uint64_t quadrant = static_cast<std::uint64_t>(nearest) + quarter_turns;
  const double value = quadrant % 2 == 0 ? std::sin(angle) : std::cos(angle);
  return quadrant % 4 < 2 ? value : -value;
}

}  // namespace

CudaNormals::CudaNormals(GpuGeometry gpu, std::uint64_t seed, std::uint64_t count,
                         std::uint64_t first_round)
    : gpu_(gpu),
      seed_(seed),
      count_(count),
      first_round_(first_round),
      threads_(std::min(
          round_up(count, block_threads),
          gpu.multiprocessors * round_down(gpu.threads_per_multiprocessor, block_threads))) {}

CudaNormals CudaNormals::next_call(std::uint64_t count) const {
  return {gpu_, seed_, count, first_round_ + divide_up(count_, 2 * threads_)};
}

void CudaNormals::fill(std::uint64_t first, std::span<double> out) const {
  for (std::size_t i = 0; i < out.size(); ++i) {
    const std::uint64_t thread = (first + i) % threads_;
    const std::uint64_t pass = (first + i) / threads_;
    const std::uint64_t round = first_round_ + pass / 2;
    const auto words =
        philox4x32({low(round), high(round), low(thread), high(thread)}, {low(seed_), high(seed_)});
    const double radius = std::sqrt(-2 * std::log(open_unit(words[0], words[1])));
    out[i] = sin_pi(2 * open_unit(words[2], words[3]), pass % 2) * radius;
  }
}

}  // namespace shardwise
