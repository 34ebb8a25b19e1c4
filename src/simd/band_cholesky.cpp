// Each matrix is factorised from both ends at once. That makes four independent recurrences, or
// fronts, which fill the lanes: C+ from the top, C+ from the bottom, and then the same for C-. Seen
// from the bottom, a matrix has the same form, with S reversed and the other sign.
//
// The fronts stop `band_width` rows apart, where neither has touched the other's rows. Each then
// takes from that middle block what the other has explained of it, and runs on through it. Only
// those from the top get normals there.
//
// The factor is not kept: the last columns give the next, and one value of the result. Frozen bytes
// depend on every rounding here.

#include "simd/band_cholesky.hpp"

#include <array>
#include <cstddef>
#include <utility>

#include "simd/highway_config.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/band_cholesky.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr std::size_t fronts = 4;
using Tag = hn::CappedTag<double, fronts>;
using Vector = hn::Vec<Tag>;
constexpr std::size_t lanes = hn::MaxLanes(Tag());

/// A value for each front.
struct alignas(fronts * sizeof(double)) Quad : std::array<double, fronts> {};
/// Entry i of column k is in row k + i.
using Column = std::array<Quad, band_width>;

struct Factor {
  Column g;
  Quad floor;
  /// The diagonal is not needed again, so entry 0 holds the column's normal instead.
  std::array<Column, band_width> last_columns;
  std::array<Quad, band_width> last_results;

  /// The columns before the first are 0.
  Column& column(std::size_t k) { return last_columns[k % band_width]; }
  Quad& result(std::size_t k) { return last_results[k % band_width]; }
};

HWY_INLINE Vector load(const Quad& quad, std::size_t front) {
  return hn::Load(Tag(), quad.data() + front);
}

HWY_INLINE void store(Vector value, Quad& quad, std::size_t front) {
  hn::Store(value, Tag(), quad.data() + front);
}

/// Makes the compiler compute a value here. GCC otherwise loads far ahead, and runs out of
/// registers.
HWY_INLINE void pin([[maybe_unused]] Vector& vector) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("" : "+x"(vector.raw));
#endif
}

/// A whole column would not fit in the registers. Its first entries are found apart, and the rest
/// while the diagonal's square root and reciprocal are on their way.
constexpr std::size_t early = 8;

/// Entries `first` up to `end` of the matrix's column, less what the factor's earlier columns
/// explain. The pass that finds the diagonal also adds those columns' shares to `result`.
template <std::size_t first, std::size_t end, bool has_extra>
HWY_INLINE std::array<Vector, end - first> remainder(Factor& factor, std::size_t k,
                                                     const double* spectrum, const Column* extra,
                                                     std::size_t front, Vector& result) {
  std::array<Vector, end - first> sums;
#pragma GCC unroll 16
  for (std::size_t i = first; i < end; ++i) {
    Vector& sum = sums[i - first];
    sum = hn::LoadDup128(Tag(), spectrum + 2 * i + front % 2) * load(factor.g[i], front);
    if (i == 0) sum = sum + load(factor.floor, front);
    if constexpr (has_extra) sum = sum + load((*extra)[i], front);
    pin(sum);
  }
  // The newest column comes last, when it has had time to be finished.
#pragma GCC unroll 16
  for (std::size_t back = band_width - 1 - first; back > 0; --back) {
    const Column& earlier = factor.column(k - back);
    Vector weight = load(earlier[back], front);
    pin(weight);
#pragma GCC unroll 16
    for (std::size_t i = first; i < end; ++i) {
      if (back + i >= band_width) continue;
      sums[i - first] =
          sums[i - first] - weight * (i == 0 ? weight : load(earlier[back + i], front));
      pin(sums[i - first]);
    }
    if (first == 0) {
      result = result + weight * load(earlier[0], front);
      pin(result);
    }
  }
  return sums;
}

/// Finds column k of the factor, and value k of the result. `extra` is added to the matrix's
/// column.
template <bool has_extra>
HWY_INLINE bool take_step(Factor& factor, std::size_t k, const double* spectrum, const double* z,
                          const Column* extra) {
  const Tag d;
  Column& column = factor.column(k);
  spectrum += 2 * (2 * k + 1);
  for (std::size_t front = 0; front < fronts; front += lanes) {
    Vector result = hn::Zero(d);
    const auto near = remainder<0, early, has_extra>(factor, k, spectrum, extra, front, result);
    if (!hn::AllTrue(d, hn::Gt(near[0], hn::Zero(d)))) return false;
    const Vector diagonal = hn::Sqrt(near[0]);
    Vector inverse = hn::Set(d, 1) / diagonal;
    pin(inverse);
    const Vector normal = hn::LoadU(d, z + front);
    store(result + diagonal * normal, factor.result(k), front);
    store(normal, column[0], front);

    const auto far =
        remainder<early, band_width, has_extra>(factor, k, spectrum, extra, front, result);
#pragma GCC unroll 16
    for (std::size_t i = 1; i < band_width; ++i) {
      store((i < early ? near[i] : far[i - early]) * inverse, column[i], front);
    }
  }
  return true;
}

HWY_NOINLINE bool take_step_with(const Column& extra, Factor& factor, std::size_t k,
                                 const double* spectrum, const double* z) {
  return take_step<true>(factor, k, spectrum, z, &extra);
}

/// The terms of column k that reach only the corners.
Column corner(const BandPair& matrices, std::size_t k) {
  Column extra{};
  for (std::size_t i = 0; 2 * k + 1 + i < band_width; ++i) {
    const double top = matrices.g[2 * k + 1 + i] * matrices.spectrum[2 * i];
    const double bottom = matrices.g[2 * k + 1 + i] * matrices.spectrum[2 * i + 1];
    extra[i] = {{top, -bottom, -top, bottom}};
  }
  return extra;
}

/// For each front, minus what the opposite one has explained of the middle block, which starts at
/// `next`. Entries below that block are left at 0: nothing in it depends on them.
std::array<Column, band_width> explained_by_opposite(Factor& factor, std::size_t next) {
  std::array<Column, band_width> extras{};
  for (std::size_t row = 0; row < band_width; ++row) {
    for (std::size_t k = 0; k <= row; ++k) {
      Quad sum{};
      for (std::size_t back = 1; row + back < band_width; ++back) {
        const Column& earlier = factor.column(next - back);
        for (std::size_t front = 0; front < fronts; front += lanes) {
          const Vector product = load(earlier[row + back], front) * load(earlier[k + back], front);
          store(load(sum, front) - product, sum, front);
        }
      }
      extras[band_width - 1 - row][row - k] = {{sum[1], sum[0], sum[3], sum[2]}};
    }
  }
  return extras;
}

bool factorise(const BandPair& matrices, std::span<const double> z, std::span<double> plus,
               std::span<double> minus) {
  const double* spectrum = matrices.spectrum.data();
  const std::size_t last = plus.size() - 1;
  const std::size_t middle = (plus.size() - band_width) / 2;
  Factor factor{};
  for (std::size_t i = 0; i < band_width; ++i) factor.g[i].fill(matrices.g[i]);
  factor.floor.fill(matrices.floor);

  for (std::size_t k = 0; k < middle; ++k) {
    const double* normals = &z[fronts * k];
    if (!(k < band_width / 2 ? take_step_with(corner(matrices, k), factor, k, spectrum, normals)
                             : take_step<false>(factor, k, spectrum, normals, nullptr))) {
      return false;
    }
    const Quad& result = factor.result(k);
    plus[k] = result[0];
    plus[last - k] = result[1];
    minus[k] = result[2];
    minus[last - k] = result[3];
  }

  const auto extras = explained_by_opposite(factor, middle);
  for (std::size_t i = 0; i < band_width; ++i) {
    const std::size_t at = fronts * middle + 2 * i;
    const Quad normals{{z[at], 0, z[at + 1], 0}};
    if (!take_step_with(extras[i], factor, middle + i, spectrum, normals.data())) return false;
  }
  for (std::size_t k = middle; k < middle + band_width; ++k) {
    const Quad& result = factor.result(k);
    const Quad& opposite = factor.result(last - k);
    plus[k] = result[0] + opposite[1];
    minus[k] = result[2] + opposite[3];
  }
  return true;
}

}  // namespace
}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise::simd {

HWY_EXPORT(factorise);

bool band_cholesky_times(const BandPair& matrices, std::span<const double> z,
                         std::span<double> plus, std::span<double> minus) {
  return HWY_DYNAMIC_DISPATCH(factorise)(matrices, z, plus, minus);
}

}  // namespace shardwise::simd
#endif
