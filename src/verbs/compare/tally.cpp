#include "verbs/compare/tally.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace shardwise {
namespace {

constexpr int exponent_bias = 1023;

Shape index_of(std::uint64_t position, const Shape& shape) {
  Shape index(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return index;
}

std::optional<double> cosine_of(const Tally& tally) {
  const long double norms =
      std::sqrt(tally.actual_squares.value()) * std::sqrt(tally.expected_squares.value());
  if (norms == 0 || !std::isfinite(norms)) return std::nullopt;
  return std::clamp(static_cast<double>(tally.products.value() / norms), -1.0, 1.0);
}

double rms_of(const ExactSum& squares, std::uint64_t count) {
  return static_cast<double>(std::sqrt(squares.value() / static_cast<long double>(count)));
}

/// From the sums, whose range is wider than that of the two roots in float64.
std::optional<double> relative_rms_of(const Tally& tally) {
  const long double norm = std::sqrt(tally.expected_squares.value());
  if (norm == 0 || !std::isfinite(norm)) return std::nullopt;
  return static_cast<double>(std::sqrt(tally.error_squares.value()) / norm);
}

std::optional<double> min_atol_of(const Tally::Counts& counts, const Rule& rule) {
  if (counts.nonfinite_mismatches > 0 || !std::isfinite(counts.max_excess)) return std::nullopt;
  if (rule.tolerance.exact && counts.mismatches > 0 && counts.max_excess == 0) return std::nullopt;
  // The excess was rounded, and adding rtol |expected| back may round down.
  return rule.rtol > 0 && counts.max_excess > 0 ? std::nextafter(counts.max_excess, HUGE_VAL)
                                                : counts.max_excess;
}

std::vector<ErrorBin> histogram_of(const simd::ExponentCounts& counts) {
  std::vector<ErrorBin> bins;
  for (std::size_t field = 0; field < counts.size(); ++field) {
    if (counts[field] > 0) bins.push_back({static_cast<int>(field) - exponent_bias, counts[field]});
  }
  return bins;
}

void pack_value(Packer& out, const Difference::Value& value) {
  std::visit([&](const auto& held) { out.put(value.index(), held); }, value);
}

template <std::size_t candidate = 0>
Difference::Value unpack_value(Unpacker& in, std::size_t index) {
  if constexpr (candidate + 1 < std::variant_size_v<Difference::Value>) {
    if (index != candidate) return unpack_value<candidate + 1>(in, index);
  }
  return in.get<std::variant_alternative_t<candidate, Difference::Value>>();
}

}  // namespace

// A term keeps 53 bits, and is shifted by up to 15 so that nearby exponents share a part. That
// leaves room for 2**59 terms.
void ExactSum::add(long double term) {
  if (term == 0) return;
  if (!std::isfinite(term)) {
    overflowed_ = true;
    return;
  }
  int exponent = 0;
  const auto narrow = static_cast<double>(term);
  const double fraction = std::isnormal(narrow) ? std::frexp(narrow, &exponent)
                                                : static_cast<double>(std::frexp(term, &exponent));
  const auto digits = static_cast<std::int64_t>(fraction * 0x1p53);
  exponent -= 53;
  const int shift = exponent & 15;
  add(Wide{digits} << shift, exponent - shift);
}

// The same without `frexp`, since every block adds five.
void ExactSum::add(double term) {
  if (!std::isnormal(term)) {
    add(static_cast<long double>(term));
    return;
  }
  constexpr std::int64_t unit = std::int64_t{1} << 52;
  const auto bits = std::bit_cast<std::int64_t>(std::abs(term));
  const std::int64_t digits = unit + bits % unit;
  const int exponent = static_cast<int>(bits / unit) - exponent_bias - 52;
  const int shift = exponent & 15;
  add(Wide{term < 0 ? -digits : digits} << shift, exponent - shift);
}

void ExactSum::add(const ExactSum& other) {
  for (const Part& part : other.parts_) add(part.multiple, part.exponent);
  overflowed_ = overflowed_ || other.overflowed_;
}

void ExactSum::add(Wide multiple, int exponent) {
  auto place = parts_.begin();  // There are seldom more than two.
  while (place != parts_.end() && place->exponent < exponent) ++place;
  if (place != parts_.end() && place->exponent == exponent) {
    place->multiple += multiple;
  } else {
    parts_.insert(place, {multiple, exponent});
  }
}

long double ExactSum::value() const {
  if (overflowed_) return HUGE_VALL;
  long double total = 0;
  for (const Part& part : parts_) {
    total += std::ldexp(static_cast<long double>(part.multiple), part.exponent);
  }
  return total;
}

void Tally::consider(RankedError ranked) {
  if (!ranked.severity.outranks(bar)) return;
  const auto place = std::ranges::find_if(
      worst, [&](const RankedError& other) { return ranked.severity.outranks(other.severity); });
  worst.insert(place, std::move(ranked));
  if (worst.size() > most_kept) worst.pop_back();
  if (worst.size() == most_kept) bar = worst.back().severity;
}

void Tally::take_records(const Tally& other) {
  bar = other.bar;
  counts.first_mismatch = other.counts.first_mismatch;
  counts.max_abs = other.counts.max_abs;
  counts.max_rel = other.counts.max_rel;
  counts.max_excess = other.counts.max_excess;
}

void Tally::merge(const Tally& other) {
  const Counts& more = other.counts;
  counts.finite += more.finite;
  counts.equal += more.equal;
  counts.mismatches += more.mismatches;
  counts.nonfinite_mismatches += more.nonfinite_mismatches;
  for (std::size_t side = 0; side < 2; ++side) {
    counts.nan[side] += more.nan[side];
    counts.inf[side] += more.inf[side];
  }
  counts.first_mismatch = std::min(counts.first_mismatch, more.first_mismatch);
  counts.max_ulp = std::max(counts.max_ulp, more.max_ulp);
  counts.max_abs = std::max(counts.max_abs, more.max_abs);
  counts.max_rel = std::max(counts.max_rel, more.max_rel);
  counts.max_excess = std::max(counts.max_excess, more.max_excess);
  std::ranges::transform(exponents, other.exponents, exponents.begin(), std::plus());

  errors.add(other.errors);
  error_squares.add(other.error_squares);
  actual_squares.add(other.actual_squares);
  expected_squares.add(other.expected_squares);
  products.add(other.products);
  for (const RankedError& ranked : other.worst) consider(ranked);
  cells.resize(std::max(cells.size(), other.cells.size()));
  for (std::size_t i = 0; i < other.cells.size(); ++i) {
    cells[i].max_abs = std::max(cells[i].max_abs, other.cells[i].max_abs);
    cells[i].mismatches += other.cells[i].mismatches;
  }
}

void Tally::pack(Packer& out) const {
  out.put(counts, histogram_of(exponents), cells, worst.size());
  for (const auto& [severity, actual, expected] : worst) {
    pack_value(out.put(severity), actual);
    pack_value(out, expected);
  }
  for (const ExactSum* sum :
       {&errors, &error_squares, &actual_squares, &expected_squares, &products}) {
    sum->pack(out);
  }
}

Tally Tally::unpack(Unpacker& in) {
  Tally tally{in.get<Counts>()};
  for (const ErrorBin& bin : in.get<std::vector<ErrorBin>>()) {
    tally.exponents.at(bin.exponent + exponent_bias) = bin.count;
  }
  in.get_into(tally.cells);
  for (auto left = in.get<std::size_t>(); left > 0; --left) {
    tally.worst.push_back({in.get<Severity>(), unpack_value(in, in.get<std::size_t>()),
                           unpack_value(in, in.get<std::size_t>())});
  }
  for (ExactSum* sum : {&tally.errors, &tally.error_squares, &tally.actual_squares,
                        &tally.expected_squares, &tally.products}) {
    sum->unpack(in);
  }
  return tally;
}

std::optional<double> Tally::expected_rms() const {
  // The squares of the smallest long doubles vanish, but their relative errors do not.
  if (expected_squares.value() == 0 && counts.max_rel == 0) return std::nullopt;
  return rms_of(expected_squares, counts.finite);
}

void Tally::report(const Rule& rule, const Shape& shape, ArrayComparison& result) const {
  result.mismatches = counts.mismatches;
  result.nonfinite_mismatches = counts.nonfinite_mismatches;
  if (counts.mismatches > 0) result.first_mismatch = counts.first_mismatch;
  result.actual.nan = counts.nan[0];
  result.actual.inf = counts.inf[0];
  result.expected.nan = counts.nan[1];
  result.expected.inf = counts.inf[1];
  result.equal = counts.equal;
  result.map.cells = cells;
  for (const auto& [severity, actual, expected] : worst) {
    if (counts.mismatches > 0 && !severity.mismatch) break;
    result.worst.push_back({index_of(severity.position, shape), actual, expected, severity.error});
  }
  if (!rule.is_numeric()) return;

  result.min_atol = min_atol_of(counts, rule);
  if (counts.finite == 0) return;
  result.max_abs = counts.max_abs;
  result.mean_abs = static_cast<double>(errors.value() / static_cast<long double>(counts.finite));
  if (expected_squares.value() > 0) result.max_rel = counts.max_rel;
  if (rule.steps) result.max_ulp = counts.max_ulp;
  result.cosine = cosine_of(*this);
  result.expected_rms = expected_rms().value_or(0);
  result.actual_rms = rms_of(actual_squares, counts.finite);
  result.rms_error = rms_of(error_squares, counts.finite);
  result.relative_rms = relative_rms_of(*this);
  result.histogram = histogram_of(exponents);
}

}  // namespace shardwise
