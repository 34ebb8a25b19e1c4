// The ziggurat method covers the density with 256 layers of equal area. One draw gives a layer
// (bits 0-7), a sign (bit 8) and a magnitude (from bit 9). About 98.5% of draws fall in the part of
// their layer that is wholly under the density, and cost one multiplication. The loops here keep
// the generator in registers for those, and call out of line for the rest.

#include "random/normal.hpp"

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "random/ziggurat_tables.hpp"

namespace shardwise::ziggurat {
namespace {

constexpr std::size_t layer_count = 256;
constexpr double tail_start = 3.6541528853610087963519472518;
constexpr double inverse_tail_start = 0.27366123732975827203338247596;

template <class Real>
class Layers {
 public:
  using Draw = std::conditional_t<std::is_same_v<Real, float>, std::uint32_t, std::uint64_t>;

  /// NumPy's float32 tables equal its float64 tables, rescaled and rounded to nearest.
  constexpr Layers() {
    constexpr std::uint64_t scale = std::uint64_t{1} << (52 - magnitude_bits);
    for (std::size_t i = 0; i < layer_count; ++i) {
      limits_[i] = limits_[i + layer_count] = static_cast<Draw>((limits[i] + scale / 2) / scale);
      widths_[i] = static_cast<Real>(widths[i] * static_cast<double>(scale));
      widths_[i + layer_count] = -widths_[i];
    }
  }

  [[nodiscard]] bool is_certain(Draw draw) const {
    return magnitude(draw) < limits_[draw % limits_.size()];
  }
  [[nodiscard]] Real value(Draw draw) const {
    // x86 converts a signed integer in one instruction, an unsigned one in several.
    const auto steps = static_cast<std::make_signed_t<Draw>>(magnitude(draw));
    return static_cast<Real>(steps) * widths_[draw % widths_.size()];
  }

 private:
  static constexpr int magnitude_bits = std::numeric_limits<Real>::digits - 1;
  static Draw magnitude(Draw draw) { return (draw >> 9) & ((Draw{1} << magnitude_bits) - 1); }

  // Indexed by layer and sign together, which saves a branch that could never be predicted.
  std::array<Draw, 2 * layer_count> limits_{};
  std::array<Real, 2 * layer_count> widths_{};
};

template <class Real>
constexpr Layers<Real> layers;

template <class Real>
auto next_draw(Pcg64& bits) {
  if constexpr (std::is_same_v<Real, float>) {
    return bits.next32();
  } else {
    return bits.next64();
  }
}

/// Uniform on [0, 1), from the top bits of a draw.
template <class Real>
Real next_unit(Pcg64& bits) {
  constexpr int digits = std::numeric_limits<Real>::digits;
  const auto top = next_draw<Real>(bits) >> (8 * sizeof(Real) - digits);
  return static_cast<Real>(top) / static_cast<Real>(std::uint64_t{1} << digits);
}

template <class Real>
Real next_in_tail(Pcg64& bits) {
  while (true) {
    const Real excess = -static_cast<Real>(inverse_tail_start) * std::log1p(-next_unit<Real>(bits));
    const Real bound = -std::log1p(-next_unit<Real>(bits));
    if (bound + bound > excess * excess) return static_cast<Real>(tail_start) + excess;
  }
}

/// The whole method, for a value whose first draw has been made.
template <class Real>
[[gnu::noinline]] Real finish(Pcg64& bits, typename Layers<Real>::Draw draw) {
  for (;; draw = next_draw<Real>(bits)) {
    const Real x = layers<Real>.value(draw);
    if (layers<Real>.is_certain(draw)) return x;

    const std::size_t layer = draw % layer_count;
    if (layer == 0) {
      // NumPy takes this sign from bit 17, not from the usual bit 8.
      const Real far = next_in_tail<Real>(bits);
      return (draw >> 17 & 1) != 0 ? -far : far;
    }
    const auto top = static_cast<Real>(heights[layer - 1]);
    const auto bottom = static_cast<Real>(heights[layer]);
    const Real y = (top - bottom) * next_unit<Real>(bits) + bottom;
    // In double for both precisions, as in NumPy.
    if (y < std::exp(-0.5 * x * x)) return x;
  }
}

/// Writes values, two to a 64-bit draw, up to and including the first that is not certain. Needs
/// room for two, and no spare half in the generator. Returns the end of what it wrote.
float* fill_run(Pcg64& bits, float* out, const float* end) {
  Pcg64 local = bits;  // Its address is never taken, so it can live in registers.
  for (const float* last = end - 1; out < last; out += 2) {
    const std::uint64_t draw = local.next64();
    const auto low = static_cast<std::uint32_t>(draw);
    const auto high = static_cast<std::uint32_t>(draw >> 32);
    if (!layers<float>.is_certain(low)) [[unlikely]] {
      bits = local;
      bits.hold_spare(high);
      out[0] = finish<float>(bits, low);
      return out + 1;
    }
    out[0] = layers<float>.value(low);
    if (!layers<float>.is_certain(high)) [[unlikely]] {
      bits = local;
      out[1] = finish<float>(bits, high);
      return out + 2;
    }
    out[1] = layers<float>.value(high);
  }
  bits = local;
  return out;
}

}  // namespace

void fill(Pcg64& bits, std::span<float> out) {
  const float* end = out.data() + out.size();
  for (float* next = out.data(); next != end;) {
    if (bits.has_spare() || end - next == 1) {
      *next++ = finish<float>(bits, bits.next32());
    } else {
      next = fill_run(bits, next, end);
    }
  }
}

void fill(Pcg64& bits, std::span<double> out) {
  Pcg64 local = bits;
  for (double& value : out) {
    const std::uint64_t draw = local.next64();
    if (layers<double>.is_certain(draw)) [[likely]] {
      value = layers<double>.value(draw);
    } else {
      bits = local;
      value = finish<double>(bits, draw);
      local = bits;
    }
  }
  bits = local;
}

}  // namespace shardwise::ziggurat
