#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "random/pcg64.hpp"

namespace shardwise {

/// Splits a non-negative decimal integer of any size into 32-bit words, least significant first.
/// Throws `Error` for any other text.
std::vector<std::uint32_t> seed_words(std::string_view decimal);

/// NumPy's `default_rng(seed)`, bit for bit. A copy continues from the same place in the stream.
class NumpyGenerator {
 public:
  explicit NumpyGenerator(std::uint64_t seed);
  explicit NumpyGenerator(std::span<const std::uint32_t> seed_words);

  /// `standard_normal`. The values do not depend on how an array is split between calls. The two
  /// precisions are different streams, not roundings of each other.
  void fill_normal(std::span<float> out);
  void fill_normal(std::span<double> out);

  double uniform(double low, double high);
  /// `integers(low, high)` of the default type. `low < high`.
  std::uint64_t integer(std::uint64_t low, std::uint64_t high);
  /// `laplace(0, scale)`.
  double laplace(double scale);

  /// `choice(n, k, replace=False)`, in memory proportional to `k`. Throws `Error` if `k > n`.
  std::vector<std::uint64_t> choice_without_replacement(std::uint64_t n, std::uint64_t k);

 private:
  Pcg64 bits_;
};

}  // namespace shardwise
