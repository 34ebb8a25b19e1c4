#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace shardwise {

/// The PCG XSL RR 128/64 bit generator, seeded as NumPy's `SeedSequence` seeds it.
class Pcg64 {
 public:
  explicit Pcg64(std::span<const std::uint32_t> seed_words);

  std::uint64_t next64() noexcept {
    state_ = state_ * multiplier + increment_;
    const auto high = static_cast<std::uint64_t>(state_ >> 64);
    return std::rotr(high ^ static_cast<std::uint64_t>(state_), static_cast<int>(high >> 58));
  }

  /// The low half of a 64-bit draw, and next time its high half, even if `next64` ran in between.
  std::uint32_t next32() noexcept {
    if (has_spare_) {
      has_spare_ = false;
      return spare_;
    }
    const std::uint64_t draw = next64();
    hold_spare(static_cast<std::uint32_t>(draw >> 32));
    return static_cast<std::uint32_t>(draw);
  }

  /// For a caller that splits 64-bit draws itself, and is left with a high half.
  void hold_spare(std::uint32_t half) noexcept {
    spare_ = half;
    has_spare_ = true;
  }
  [[nodiscard]] bool has_spare() const noexcept { return has_spare_; }

 private:
  static constexpr __uint128_t multiplier =
      __uint128_t{0x2360ed051fc65da4} << 64 | 0x4385df649fccf645;

  __uint128_t state_ = 0;
  __uint128_t increment_ = 0;
  std::uint32_t spare_ = 0;
  bool has_spare_ = false;
};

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
