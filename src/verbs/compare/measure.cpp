// Floats of up to 32 bits are screened in float32, which gives a block's sums and counts. Only a
// block that may hold a record, or an element too near the tolerance, then takes a pass in float64.
// That depends on what the thread has seen, so the sums are never taken from that pass.
//
// Other types, and blocks that the screen declines, take the vector passes in float64. One that
// holds NaN or infinity takes them again with those pairs set aside. What float64 cannot hold goes
// one by one in long double: long doubles, integers past 2**52, and values whose squares overflow
// or vanish.

#include "verbs/compare/measure.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "array/descr.hpp"
#include "base/arithmetic.hpp"
#include "base/scalars.hpp"
#include "simd/cast.hpp"

namespace shardwise {
namespace {

using simd::error_block;

constexpr std::size_t buffer_bytes = error_block * 2 * sizeof(long double);
/// Each side in the common type, then each in the less precise one.
constexpr std::size_t buffers = 4;

std::size_t padded(std::size_t count) { return round_up(count, simd::error_padding); }

Scalar with_parts(Scalar real, std::size_t parts) {
  if (parts == 1) return real;
  return real == Scalar::float32   ? Scalar::complex64
         : real == Scalar::float64 ? Scalar::complex128
                                   : Scalar::complex_long_double;
}

template <class Real>
const Real* as(const std::byte* bytes) {
  return reinterpret_cast<const Real*>(bytes);
}

long double modulus(long double x, long double y) {
  return y == 0 ? std::abs(x) : std::hypot(x, y);
}

double rounded_up(long double value) {
  const auto nearest = static_cast<double>(value);
  return nearest < value ? std::nextafter(nearest, HUGE_VAL) : nearest;
}

/// Whether a sum of float64 squares has lost nothing that matters to its range.
bool is_trusty(double squares, const std::byte* values, std::size_t count) {
  if (squares != 0) return squares > 0x1p-900 && squares < 0x1p1000;
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < count; ++i) {
    std::uint64_t word = 0;
    std::memcpy(&word, values + i * sizeof(word), sizeof(word));
    bits |= word;
  }
  return bits << 1 == 0;
}

long double sum_of_squares(std::span<const double> values) {
  long double squares = 0;
  for (const long double value : values) squares += value * value;
  return squares;
}

}  // namespace

Measurer::Measurer(const Rule& rule, Tally& tally, bool is_for_map)
    : rule_(rule),
      tally_(tally),
      scratch_(buffers * buffer_bytes + error_block * sizeof(double)),
      is_for_map_(is_for_map) {}

std::byte* Measurer::buffer(std::size_t which) const {
  return scratch_.data() + which * buffer_bytes;
}

std::span<double> Measurer::errors(std::size_t count) const {
  return {reinterpret_cast<double*>(buffer(buffers)), count};
}

Measured Measurer::measure(const Block& block) {
  set_aside_.clear();
  Measured measured{errors(block.count)};
  if (rule_.is_numeric()) {
    measured = measure_numbers(block);
  } else {
    std::ranges::fill(measured.errors, 0);
  }
  if (rule_.tolerance.exact || !rule_.is_numeric()) compare_bits(block, measured);
  if (!rule_.is_numeric()) tally_.counts.equal += block.count - measured.mismatches;
  tally_.counts.mismatches += measured.mismatches;
  return measured;
}

Measured Measurer::measure_numbers(const Block& block) {
  if (rule_.steps && rule_.real == Scalar::float32 && rule_.parts == 1) {
    if (const auto narrow = measure_narrow_floats(block)) return *narrow;
  }
  const auto quick = rule_.real == Scalar::long_double ? std::nullopt : measure_in_vectors(block);
  Measured measured = quick ? *quick : measure_one_by_one(block);

  Tally::Counts& counts = tally_.counts;
  const std::size_t finite = block.count - set_aside_.size();
  const auto all = errors(padded(block.count));
  counts.finite += finite;
  counts.equal +=
      simd::count_exponents(all, measured.largest, tally_.exponents) - (all.size() - finite);
  counts.max_abs = std::max(counts.max_abs, measured.largest);
  if (set_aside_.empty()) return measured;

  for (std::size_t side = 0; side < 2; ++side) {
    counts.nan[side] += nan_[side];
    counts.inf[side] += inf_[side];
  }
  for (const auto [position, matches] : set_aside_) {
    if (matches) continue;
    measured.errors[position] = -HUGE_VAL;
    measured.largest = HUGE_VAL;
    ++measured.mismatches;
    ++counts.nonfinite_mismatches;
  }
  return measured;
}

Measurer::Common Measurer::convert(const Block& block, Scalar real, bool must_copy) {
  const Scalar type = with_parts(real, rule_.parts);
  const auto side = [&](const DType& from, const std::byte* values, std::byte* out) {
    if (from.scalar() == type && block.count == padded(block.count) && !must_copy) return values;
    const std::size_t size = info(type).size;
    std::ignore = simd::cast(from.scalar(), values, type, out, block.count);
    std::memset(out + block.count * size, 0, (padded(block.count) - block.count) * size);
    return static_cast<const std::byte*>(out);
  };
  return {real, side(rule_.actual, block.actual, buffer(0)),
          side(rule_.expected, block.expected, buffer(1))};
}

template <class Real>
void Measurer::set_aside_nonfinite(std::size_t count) {
  const std::size_t last = rule_.parts - 1;
  set_aside_.clear();
  nan_ = inf_ = {};
  for (std::size_t i = 0; i < count; ++i) {
    Real* a = reinterpret_cast<Real*>(buffer(0)) + i * rule_.parts;
    Real* e = reinterpret_cast<Real*>(buffer(1)) + i * rule_.parts;
    const std::array finite{std::isfinite(a[0]) && std::isfinite(a[last]),
                            std::isfinite(e[0]) && std::isfinite(e[last])};
    if (finite[0] && finite[1]) continue;
    const std::array nan{std::isunordered(a[0], a[last]), std::isunordered(e[0], e[last])};
    for (std::size_t side = 0; side < 2; ++side) {
      if (!finite[side]) ++(nan[side] ? nan_ : inf_)[side];
    }
    const bool equal = a[0] == e[0] && a[last] == e[last];
    set_aside_.push_back({i, equal || (nan[0] && nan[1] && rule_.tolerance.equal_nan)});
    a[0] = a[last] = e[0] = e[last] = 0;
  }
}

simd::ErrorSums Measurer::pass_over(const Common& common, std::size_t count) const {
  return simd::measure_errors(with_parts(common.real, rule_.parts), common.actual, common.expected,
                              {rule_.rtol, rule_.atol, is_calm_ ? tally_.counts.max_rel : 0},
                              errors(padded(count)));
}

Measured Measurer::keep_records(const simd::ErrorSums& sums, std::size_t count) {
  // The short pass is tried only if it would have done for this block.
  is_calm_ = sums.mismatches == 0 && sums.max_rel < tally_.counts.max_rel;
  tally_.counts.max_rel = std::max(tally_.counts.max_rel, sums.max_rel);
  tally_.counts.max_excess = std::max(tally_.counts.max_excess, sums.max_excess);
  return {errors(count), sums.mismatches, sums.max_abs};
}

void Measurer::add_sums(const simd::BlockSums& sums) {
  tally_.errors.add(sums.errors);
  tally_.error_squares.add(sums.error_squares);
  tally_.actual_squares.add(sums.actual_squares);
  tally_.expected_squares.add(sums.expected_squares);
  tally_.products.add(sums.products);
}

std::optional<Measured> Measurer::measure_narrow_floats(const Block& block) {
  const Scalar actual = rule_.actual.scalar();
  const Scalar expected = rule_.expected.scalar();
  const bool is_direct = simd::can_screen(actual, expected) && block.count == padded(block.count);
  const Common common = is_direct ? Common{Scalar::float32, block.actual, block.expected}
                                  : convert(block, Scalar::float32, false);
  Tally::Counts& counts = tally_.counts;
  auto screened =
      simd::screen_errors(is_direct ? actual : common.real, is_direct ? expected : common.real,
                          common.actual, common.expected, padded(block.count),
                          {rule_.rtol, rule_.atol, counts.max_rel}, tally_.exponents);
  if (!screened) return std::nullopt;

  add_sums(screened->sums);
  counts.finite += block.count;
  counts.equal += screened->zeros - (padded(block.count) - block.count);
  // Only a pair of float32 leaves its steps uncounted when it is read directly.
  const bool has_steps = screened->most_steps && (is_direct || rule_.steps->scalar == common.real ||
                                                  screened->abs_bound == 0);
  const std::uint64_t steps = has_steps ? *screened->most_steps : count_steps(block, common);
  counts.max_ulp = std::max(counts.max_ulp, steps);
  if (rule_.tolerance.ulps && screened->mismatches != 0) {
    screened->mismatches =
        steps <= *rule_.tolerance.ulps ? std::optional<std::size_t>(0) : std::nullopt;
  }
  if (is_settled(block, *screened)) return Measured{{}, *screened->mismatches};

  Measured measured =
      keep_records(pass_over(convert(block, Scalar::float32, false), block.count), block.count);
  counts.max_abs = std::max(counts.max_abs, measured.largest);
  forgive_steps(block, steps, measured);
  return measured;
}

bool Measurer::is_settled(const Block& block, const simd::Screened& screened) const {
  if (rule_.tolerance.exact &&
      std::memcmp(block.actual, block.expected, block.count * rule_.actual.itemsize()) != 0) {
    return false;
  }
  if (screened.abs_bound == 0) return true;
  if (is_for_map_ || !screened.mismatches || screened.may_raise_rel) return false;
  const Tally::Counts& counts = tally_.counts;
  const bool fails = *screened.mismatches > 0;
  return screened.abs_bound <= counts.max_abs && screened.excess_bound <= counts.max_excess &&
         (!fails || block.start > counts.first_mismatch) &&
         !Severity{fails, screened.abs_bound, block.start}.outranks(tally_.bar);
}

std::optional<Measured> Measurer::measure_in_vectors(const Block& block) {
  Common common = convert(block, rule_.real, false);
  simd::ErrorSums sums = pass_over(common, block.count);
  if (!std::isfinite(sums.actual_squares + sums.expected_squares)) {
    common = convert(block, rule_.real, true);
    if (rule_.real == Scalar::float32) {
      set_aside_nonfinite<float>(block.count);
    } else {
      set_aside_nonfinite<double>(block.count);
    }
    sums = pass_over(common, block.count);
  }
  if (rule_.real == Scalar::float64 &&
      !(is_trusty(sums.actual_squares, common.actual, block.count * rule_.parts) &&
        is_trusty(sums.expected_squares, common.expected, block.count * rule_.parts))) {
    return std::nullopt;
  }
  if (rule_.has_long_integers && std::max(sums.actual_squares, sums.expected_squares) >= 0x1p104 &&
      (rule_.actual != rule_.expected ||
       std::memcmp(block.actual, block.expected, block.count * rule_.actual.itemsize()) != 0)) {
    return std::nullopt;
  }

  // The values may be of ordinary size while the only errors are too small to square in float64.
  if (sums.max_abs > 0 && sums.max_abs < 0x1p-450) {
    sums.error_squares = 0;
    tally_.error_squares.add(sum_of_squares(errors(block.count)));
  }
  add_sums(sums);
  Measured measured = keep_records(sums, block.count);
  if (rule_.steps && sums.max_abs > 0) forgive_steps(block, count_steps(block, common), measured);
  return measured;
}

Measured Measurer::measure_one_by_one(const Block& block) {
  const Common common = convert(block, Scalar::long_double, true);
  set_aside_nonfinite<long double>(block.count);
  // Two float64 values differ by what float64 says, here as in the vector pass.
  const bool in_float64 =
      rule_.real == Scalar::float64 && rule_.parts == 1 && !rule_.has_long_integers;
  std::ranges::fill(errors(padded(block.count)), 0);
  Measured measured{errors(block.count)};
  Tally::Counts& counts = tally_.counts;
  long double sum = 0;
  long double error_squares = 0;
  long double actual_squares = 0;
  long double expected_squares = 0;
  long double products = 0;
  for (std::size_t i = 0; i < block.count; ++i) {
    const long double* a = as<long double>(common.actual) + i * rule_.parts;
    const long double* e = as<long double>(common.expected) + i * rule_.parts;
    for (std::size_t part = 0; part < rule_.parts; ++part) {
      actual_squares += a[part] * a[part];
      expected_squares += e[part] * e[part];
      products += a[part] * e[part];
    }
    const bool is_complex = rule_.parts == 2;
    const long double error = in_float64
                                  ? std::abs(static_cast<double>(*a) - static_cast<double>(*e))
                                  : modulus(a[0] - e[0], is_complex ? a[1] - e[1] : 0);
    if (error == 0) continue;
    const long double magnitude = modulus(e[0], is_complex ? e[1] : 0);
    const bool matches = error <= rule_.limit(magnitude) && std::isfinite(error);
    const double narrow = std::max(static_cast<double>(error), DBL_TRUE_MIN);
    measured.errors[i] = matches ? narrow : -narrow;
    measured.mismatches += matches ? 0 : 1;
    measured.largest = std::max(measured.largest, narrow);
    sum += error;
    error_squares += error * error;
    const long double relative =
        in_float64 ? rule_.rtol * static_cast<double>(magnitude) : rule_.rtol * magnitude;
    counts.max_excess =
        std::isfinite(error) ? std::max(counts.max_excess, rounded_up(error - relative)) : HUGE_VAL;
    if (magnitude > 0) {
      counts.max_rel = std::max(counts.max_rel, static_cast<double>(error / magnitude));
    }
  }
  tally_.errors.add(sum);
  tally_.error_squares.add(error_squares);
  tally_.actual_squares.add(actual_squares);
  tally_.expected_squares.add(expected_squares);
  tally_.products.add(products);
  if (rule_.steps) forgive_steps(block, count_steps(block, common), measured);
  return measured;
}

std::uint64_t Measurer::count_steps(const Block& block, const Common& common) {
  const FloatSteps& steps = *rule_.steps;
  if (common.real != Scalar::long_double) {
    const std::size_t count = padded(block.count) * rule_.parts;
    const bool is_whole = set_aside_.empty() && block.count == padded(block.count);
    const auto narrowed = [&](const DType& type, const std::byte* own, const std::byte* wide,
                              std::byte* out) {
      if (common.real == steps.scalar) return wide;
      if (type.scalar() == steps.scalar && rule_.parts == 1 && is_whole) return own;
      std::ignore = simd::cast(common.real, wide, steps.scalar, out, count);
      return static_cast<const std::byte*>(out);
    };
    const simd::Steps found = simd::count_steps(
        info(steps.scalar).size, narrowed(rule_.actual, block.actual, common.actual, buffer(2)),
        narrowed(rule_.expected, block.expected, common.expected, buffer(3)), count);
    if (found.largest_magnitude <= steps.largest) return found.most;
    // A value overflowed the less precise type.
    convert(block, Scalar::long_double, true);
    set_aside_nonfinite<long double>(block.count);
  }
  std::uint64_t most = 0;
  for (std::size_t i = 0; i < block.count * rule_.parts; ++i) {
    most =
        std::max(most, steps.between(as<long double>(buffer(0))[i], as<long double>(buffer(1))[i]));
  }
  return most;
}

void Measurer::forgive_steps(const Block& block, std::uint64_t most_steps, Measured& measured) {
  tally_.counts.max_ulp = std::max(tally_.counts.max_ulp, most_steps);
  const auto allowed = rule_.tolerance.ulps;
  if (!allowed || measured.mismatches == 0) return;
  if (most_steps <= *allowed && most_steps != UINT64_MAX) {
    for (double& error : measured.errors) error = std::abs(error);
    measured.mismatches = 0;
    return;
  }
  const Common common = convert(block, Scalar::long_double, true);
  for (std::size_t i = 0; i < block.count; ++i) {
    if (!std::signbit(measured.errors[i])) continue;
    const long double* a = as<long double>(common.actual) + i * rule_.parts;
    const long double* e = as<long double>(common.expected) + i * rule_.parts;
    const bool is_complex = rule_.parts == 2;
    const long double left =
        modulus(rule_.steps->left_after(*allowed, a[0], e[0]),
                is_complex ? rule_.steps->left_after(*allowed, a[1], e[1]) : 0);
    if (left > rule_.limit(modulus(e[0], is_complex ? e[1] : 0))) continue;
    measured.errors[i] = -measured.errors[i];
    --measured.mismatches;
  }
}

void Measurer::compare_bits(const Block& block, Measured& measured) const {
  const std::size_t size = rule_.actual.itemsize();
  if (size == 0 || std::memcmp(block.actual, block.expected, block.count * size) == 0) return;
  std::vector<std::byte> both(2 * size);
  for (std::size_t i = 0; i < block.count; ++i) {
    const std::byte* a = block.actual + i * size;
    const std::byte* e = block.expected + i * size;
    if (std::signbit(measured.errors[i]) || std::memcmp(a, e, size) == 0) continue;
    std::memcpy(both.data(), a, size);
    std::memcpy(&both[size], e, size);
    apply_patches(rule_.to_canonical, both.data(), 2, size);
    if (std::memcmp(both.data(), &both[size], size) == 0) continue;

    // What is left are zeros of two signs, NaNs of two kinds, and things that are not numbers.
    const bool is_nan = std::ranges::binary_search(set_aside_, i, {}, &SetAside::position);
    measured.errors[i] = is_nan || !rule_.is_numeric() ? -HUGE_VAL : -0.0;
    measured.largest = std::max(measured.largest, -measured.errors[i]);
    ++measured.mismatches;
    if (is_nan) ++tally_.counts.nonfinite_mismatches;
  }
}

}  // namespace shardwise
