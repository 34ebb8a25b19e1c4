#pragma once

#include <cstdint>
#include <span>

namespace shardwise {

/// What of a GPU decides which counter gives which element.
struct GpuGeometry {
  std::uint64_t multiprocessors = 0;
  std::uint64_t threads_per_multiprocessor = 0;
};

inline constexpr GpuGeometry rtx_3090{82, 1536};

/// One call of `torch.randn(count, dtype=float64)` on a CUDA generator. The values are a GPU's to
/// the last few bits: its own `log` and `sincospi` are not modelled.
class CudaNormals {
 public:
  /// The first call after `manual_seed(seed)`. `count` is not zero.
  CudaNormals(GpuGeometry gpu, std::uint64_t seed, std::uint64_t count)
      : CudaNormals(gpu, seed, count, 0) {}

  /// The next call on the same generator.
  [[nodiscard]] CudaNormals next_call(std::uint64_t count) const;

  /// This call's elements from `first` on.
  void fill(std::uint64_t first, std::span<double> out) const;

 private:
  CudaNormals(GpuGeometry gpu, std::uint64_t seed, std::uint64_t count, std::uint64_t first_round);

  GpuGeometry gpu_;
  std::uint64_t seed_;
  std::uint64_t count_;
  std::uint64_t first_round_;  ///< A quarter of PyTorch's offset.
  std::uint64_t threads_;
};

}  // namespace shardwise
