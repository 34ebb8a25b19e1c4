#pragma once

#include <bit>
#include <cstdint>
#include <span>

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

}  // namespace shardwise
