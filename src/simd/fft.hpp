#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// A Fourier transform with a fixed order of operations and our own sine, so every machine gives the
// same bits. Frozen bytes depend on every rounding in it.

namespace shardwise::simd {

struct Phases {
  std::vector<double> cos;
  std::vector<double> sin;
};

/// Of the angles 2 pi (first + j step) / period, for each j below `count`.
Phases phases(std::int64_t first, std::int64_t step, std::int64_t period, std::size_t count);

struct ComplexSpan {
  std::span<double> real;
  std::span<double> imaginary;
};

class Fft {
 public:
  /// The least size from `least` up that is a multiple of 16 and has no prime factor above 5.
  static std::size_t size_for(std::size_t least);

  /// The size must be one that `size_for` gives.
  explicit Fft(std::size_t size);

  /// X[k] = sum over j of x[j] exp(2 pi i j k / size), for the first `size` values of `data`. Each
  /// pass writes into `spare` and then swaps the two, so `data` may end with the other's memory.
  void transform(ComplexSpan& data, ComplexSpan& spare) const;

  /// Splits each of `stride` interleaved transforms into `radix` of the size `rest`.
  struct Pass {
    std::size_t radix;
    std::size_t stride;
    std::size_t rest;
    std::vector<double> twiddles;
  };

 private:
  std::vector<Pass> passes_;
};

}  // namespace shardwise::simd
