// The Schur recursion without normalisation. Frozen bytes depend on every rounding here. Entries of
// the column that are negligible beside the first count as 0. Start from u = 0, v = column, x = 0.
// Step k = 0 .. n-1 takes
//
//   rho = v[k] / u[k-1], or 0 if that is negligible; step 0 takes -1, which copies v into u
//   for every i >= k at once:  u[i], v[i] = u[i-1] - rho * v[i],  v[i] - rho * u[i-1]
//   weight = z[k] / sqrt(u[k])
//   for every i >= k:          x[i] = x[i] + u[i] * weight
//
// and fails unless |rho| < 1 and u[k] > 0. Column k of the factor is u / sqrt(u[k]).
//
// No element's arithmetic depends on the order in which elements are visited. So instead of
// sweeping memory once a step, we hold a tile of consecutive i in registers and take it through
// all the steps before it. The tile's own steps follow, in scalar code.

#include "simd/schur.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "simd/highway_config.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/schur.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shardwise::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<double>;
using Vector = hn::Vec<Tag>;

/// Far below rounding error, but so far above the subnormal numbers, which are slow, that a
/// product of ten such values is still normal.
constexpr double negligible = 0x1p-100;

constexpr std::size_t lanes = hn::MaxLanes(Tag());
/// Vectors in each of u, v and x: enough to hide a step's latency, and few enough for the
/// registers.
constexpr std::size_t depth = 4;
constexpr std::size_t tile_size = lanes * depth;
constexpr auto each_vector = std::make_index_sequence<depth>();

struct Step {
  double rho;
  double weight;
  double edge;  ///< u[i-1] before this step, for the first i of the next tile.
};

struct Tile {
  std::array<double, tile_size> u{}, v{}, x{};
};

/// Consecutive elements lie in consecutive vectors, so the shift of u is a renaming of all but one
/// of them. The last element is in lane 0, the cheapest to store.
constexpr std::size_t place_of(std::size_t element) {
  return element % depth * lanes + (lanes - 1 - element / depth);
}

/// Drops lane 0, moves the others down, and fills the top lane from `top`, whose lanes are equal.
HWY_INLINE Vector slide_down([[maybe_unused]] Vector vector, Vector top) {
  [[maybe_unused]] const Tag d;
#if HWY_TARGET == HWY_SCALAR
  return top;
#elif HWY_TARGET == HWY_AVX2
  return hn::CombineShiftRightLanes<1>(d, hn::ConcatLowerUpper(d, top, vector), vector);
#elif HWY_MAX_BYTES == 16
  return hn::CombineShiftRightLanes<1>(d, top, vector);
#else
  const hn::RebindToSigned<Tag> di;
  const auto next = hn::And(hn::Iota(di, 1), hn::Set(di, lanes - 1));
  return hn::TableLookupLanes(hn::IfThenElse(hn::FirstN(d, 1), top, vector),
                              hn::IndicesFromVec(d, next));
#endif
}

struct Registers {
  std::array<Vector, depth> u, v, x;
};

/// Makes the compiler compute a value here. GCC otherwise puts off the sums of x for several steps,
/// and runs out of registers.
HWY_INLINE void pin([[maybe_unused]] Vector& vector) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("" : "+x"(vector.raw));
#endif
}

HWY_INLINE void rotate(Vector& u, Vector& v, Vector rho) {
  const Vector from_u = hn::Mul(rho, u);
  u = hn::Sub(u, hn::Mul(rho, v));
  v = hn::Sub(v, from_u);
  pin(v);
  pin(u);
}

HWY_INLINE void add_product(Vector& x, Vector u, Vector weight) {
  x = hn::Add(x, hn::Mul(u, weight));
  pin(x);
}

/// After `turn` steps, vector r of u goes by the name r - turn, modulo the depth.
template <std::size_t turn, std::size_t... r>
HWY_INLINE void take_step(Registers& tile, Step& step, std::index_sequence<r...> /*vectors*/) {
  Vector& last = tile.u[depth - 1 - turn];
  Vector entering = hn::Set(Tag(), step.edge);
  pin(entering);
  step.edge = hn::GetLane(last);
  last = slide_down(last, entering);

  // Last to first: the next step starts from the last, and the first waits for the slide.
  const Vector rho = hn::Set(Tag(), step.rho);
  (rotate(tile.u[(2 * depth - 2 - r - turn) % depth], tile.v[depth - 1 - r], rho), ...);
  const Vector weight = hn::Set(Tag(), step.weight);
  (add_product(tile.x[depth - 1 - r], tile.u[(2 * depth - 2 - r - turn) % depth], weight), ...);
}

/// The number of steps is a multiple of the depth, so the names end as they began.
template <std::size_t... r>
HWY_NOINLINE void take_earlier_steps(Tile& tile, std::span<Step> steps,
                                     std::index_sequence<r...> vectors) {
  const Tag d;
  Tile placed;
  for (std::size_t i = 0; i < tile_size; ++i) placed.v[place_of(i)] = tile.v[i];
  Registers held{{hn::LoadU(d, &placed.u[r * lanes])...},
                 {hn::LoadU(d, &placed.v[r * lanes])...},
                 {hn::LoadU(d, &placed.x[r * lanes])...}};

  for (std::size_t k = 0; k < steps.size(); k += depth) {
    (take_step<r>(held, steps[k + r], vectors), ...);
  }

  (hn::StoreU(held.u[r], d, &placed.u[r * lanes]), ...);
  (hn::StoreU(held.v[r], d, &placed.v[r * lanes]), ...);
  (hn::StoreU(held.x[r], d, &placed.x[r * lanes]), ...);
  for (std::size_t i = 0; i < tile_size; ++i) {
    tile.u[i] = placed.u[place_of(i)];
    tile.v[i] = placed.v[place_of(i)];
    tile.x[i] = placed.x[place_of(i)];
  }
}

/// Finds and takes the steps of the tile's own elements. `pivot` is u[k-1], in and out.
bool take_own_steps(Tile& tile, bool is_first, std::span<const double> z, std::span<Step> steps,
                    double& pivot) {
  for (std::size_t k = 0; k < steps.size(); ++k) {
    double rho = -1;
    if (!is_first || k > 0) {
      rho = tile.v[k] / pivot;
      if (!(std::abs(rho) < 1)) return false;
      if (std::abs(rho) < negligible) rho = 0;
    }
    double before = pivot;
    pivot -= rho * tile.v[k];
    if (!(pivot > 0)) return false;

    const double weight = z[k] / std::sqrt(pivot);
    for (std::size_t i = k; i < tile_size; ++i) {
      const double u = before - rho * tile.v[i];
      tile.v[i] -= rho * before;
      tile.x[i] += u * weight;
      before = std::exchange(tile.u[i], u);
    }
    steps[k] = {rho, weight, before};
  }
  return true;
}

bool recurse(std::span<const double> column, std::span<const double> z, std::span<double> x) {
  std::vector<Step> steps(column.size());
  const double smallest = negligible * column[0];
  double pivot = 0;
  for (std::size_t first = 0; first < column.size(); first += tile_size) {
    const std::size_t count = std::min(tile_size, column.size() - first);
    Tile tile;
    for (std::size_t i = 0; i < count; ++i) {
      tile.v[i] = std::abs(column[first + i]) < smallest ? 0 : column[first + i];
    }
    take_earlier_steps(tile, std::span(steps).first(first), each_vector);
    if (!take_own_steps(tile, first == 0, z.subspan(first, count),
                        std::span(steps).subspan(first, count), pivot)) {
      return false;
    }
    std::copy_n(tile.x.begin(), count, &x[first]);
  }
  return true;
}

}  // namespace
}  // namespace shardwise::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise::simd {

HWY_EXPORT(recurse);

bool toeplitz_cholesky_times(std::span<const double> column, std::span<const double> z,
                             std::span<double> x) {
  if (column.empty()) return true;
  return std::isfinite(column[0]) && HWY_DYNAMIC_DISPATCH(recurse)(column, z, x);
}

}  // namespace shardwise::simd
#endif
