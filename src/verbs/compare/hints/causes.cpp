#include "verbs/compare/hints/causes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <mutex>
#include <span>

#include "base/text.hpp"
#include "shardwise/load.hpp"
#include "shardwise/views.hpp"
#include "verbs/compare/arrays.hpp"
#include "verbs/compare/hints/glimpse.hpp"
#include "verbs/compare/hints/permutation.hpp"
#include "verbs/compare/rule.hpp"
#include "verbs/tiles.hpp"

namespace shardwise {
namespace {

using Values = std::span<const double>;

/// Two arrays that differ, and the figures of their comparison, which has pairs of finite values.
class Suspect {
 public:
  Suspect(const Array& actual, const Array& expected, const ArrayComparison& found,
          const Execution& execution)
      : actual_(actual),
        expected_(expected),
        found_(found),
        execution_(execution),
        rule_(actual.spec().dtype, expected.spec().dtype, {}),
        rtol_(std::max(found.tolerance.rtol.value_or(0), rule_.rtol)),
        atol_(found.tolerance.atol.value_or(0)),
        actual_rms_(found.actual_rms.value_or(0)),
        expected_rms_(found.expected_rms.value_or(0)),
        rms_error_(found.rms_error.value_or(0)) {}

  /// `max_ulp` is counted after rounding to the less precise type, so it is the test.
  [[nodiscard]] std::optional<Cause> rounding() const {
    if (!rule_.steps || found_.max_ulp != 0 || rms_error_ == 0) return std::nullopt;
    const DType& type = actual_.spec().dtype;
    if (type.scalar() == rule_.steps->scalar)
      return Cause{fmt::format("the expected values rounded to {}", type.name())};
    return Cause{fmt::format("the expected values before they were rounded to {}",
                             expected_.spec().dtype.name())};
  }

  /// Values are often widened again, since NumPy has no bfloat16.
  [[nodiscard]] std::optional<Cause> round_trip() const {
    for (const DType type : {Scalar::bfloat16, Scalar::float16}) {
      const int digits = FloatSteps::of(type.scalar()).value_or(FloatSteps{}).digits;
      const double steps = std::ldexp(found_.relative_rms.value_or(0), digits);
      if (!rule_.steps || rule_.steps->digits <= digits || steps < 0.1 || steps > 1) continue;
      const PairOptions equal{.tolerance = {.atol = 0, .equal_nan = true}, .execution = execution_};
      if (compare_arrays(actual_, cast(expected_, type, Overflow::allow), equal).passed)
        return Cause{fmt::format("the expected values rounded to {}", type.name())};
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<Cause> truncation() const {
    if (!rule_.steps || found_.max_ulp != 1 ||
        actual_.spec().dtype.scalar() != rule_.steps->scalar) {
      return std::nullopt;
    }
    const auto is_truncated = [type = *rule_.steps](double a, double e) {
      if (a == e) return true;
      const int last_digit = std::max(std::ilogb(e), type.min_exponent) - (type.digits - 1);
      return e != 0 && a == std::ldexp(std::trunc(std::ldexp(e, -last_digit)), last_digit);
    };
    const bool are_both_cast = actual_.spec().dtype == expected_.spec().dtype;
    if (are_both_cast ? !is_half_rounded_down() : !holds_everywhere(is_truncated))
      return std::nullopt;
    // Each rounded value is nearer to zero by chance half of the time.
    constexpr double convincing = 24;
    return Cause{fmt::format("truncated to {}, and not rounded to the nearest value: each value "
                             "that differs lies within one step of the expected one, towards zero",
                             actual_.spec().dtype.name()),
                 {},
                 static_cast<double>(found_.elements - found_.equal) / convincing};
  }

  [[nodiscard]] std::optional<Cause> factor() const {
    const double cosine = found_.cosine.value_or(0);
    // A few values are in proportion by chance, and a factor must account for most of the error.
    if (found_.elements - found_.equal < 3 || std::abs(cosine) < 0.99 ||
        3 * std::sqrt(1 - cosine * cosine) * actual_rms_ > rms_error_) {
      return std::nullopt;
    }
    // As few digits as the scatter about the best fit allows.
    const auto [best, scatter] = fit_factor();
    const double slack = std::abs(best) * std::max(scatter / 4, 1e-7);
    double k = 0;
    for (int digits = 1; digits < 9 && std::abs(k - best) > slack; ++digits)
      k = parse_real(fmt::format("{:.{}g}", best, digits)).value_or(0);
    const auto is_scaled = [&](double a, double e) {
      return a == k * e || std::abs(a - k * e) <= std::abs(k) * (atol_ + rtol_ * std::abs(e));
    };
    // A factor within half a step of 1 may be the rounding of a repeated value, such as a mask's.
    const double half_step = rule_.steps ? std::ldexp(1.0, -rule_.steps->digits) : 0;
    if (k == 0 || std::abs(k - 1) <= half_step || !holds_everywhere(is_scaled)) return std::nullopt;
    return Cause{fmt::format("the expected values times {}", k)};
  }

  [[nodiscard]] std::optional<Cause> permutation() const {
    if (!may_be_reordered()) return std::nullopt;
    Shape shape = actual_.spec().shape;
    shape.erase(shape.begin(), std::ranges::find_if(shape, [](auto size) { return size > 1; }));
    if (shape.empty()) return std::nullopt;
    const Array ours = reshape(actual_, shape);
    const Array theirs = reshape(expected_, shape);
    // Rows out of order are cheap to read only from memory or from a plain local file.
    if (std::max(ours.spec().bytes(), theirs.spec().bytes()) > most_bytes_held) {
      const Access access = theirs.impl().access(theirs.impl().all());
      if (!access.sequential.empty() || access.latency.waiting_reads > 0) return std::nullopt;
      return reordering(ours, theirs, "row");
    }
    const Array held = in_memory(theirs);
    if (auto cause = reordering(ours, held, shape.size() == 1 ? "value" : "row")) return cause;
    if (shape.size() == 1) return std::nullopt;
    const Shape matrix{found_.elements / shape.back(), shape.back()};
    return reordering(swap_last_axes(reshape(in_memory(ours), matrix)),
                      swap_last_axes(reshape(held, matrix)), "column");
  }

 private:
  static constexpr std::uint64_t most_bytes_held = 32 * MiB;
  static constexpr std::uint64_t most_rows_sketched = 1U << 19U;

  /// Moving values keeps their scale, and makes errors about as large as they are. Rows that are
  /// much alike make smaller ones, and then the scale must agree as closely as rounding allows.
  [[nodiscard]] bool may_be_reordered() const {
    const auto count = static_cast<double>(found_.elements);
    const double typical_error =
        rms_error_ * std::sqrt(count / static_cast<double>(found_.mismatches));
    const double allowed = atol_ + rtol_ * expected_rms_;
    const double drift = std::abs(actual_rms_ - expected_rms_) - 1e-5 * expected_rms_;
    if (typical_error >= 0.5 * expected_rms_) return drift <= allowed;
    return typical_error >= 0.02 * expected_rms_ && drift <= allowed / std::sqrt(count);
  }

  [[nodiscard]] Array in_memory(const Array& array) const {
    if (array.impl().data() != nullptr) return array;
    const LoadedArray loaded = load(array, execution_);
    return view(loaded.data.get(), loaded.spec, loaded.data);
  }

  [[nodiscard]] std::optional<Cause> reordering(const Array& ours, const Array& theirs,
                                                std::string_view unit) const {
    if (ours.spec().rows() > most_rows_sketched) return std::nullopt;
    const Tolerance tolerance{.rtol = rtol_, .atol = atol_, .equal_nan = true};
    const auto order = guess_row_order(ours, theirs, tolerance, execution_);
    if (!order) return std::nullopt;
    // A wide tolerance lets noisy rows pass for each other, so most of the error must go too.
    const ArrayComparison after = compare_arrays(ours, take(theirs, *order),
                                                 {.tolerance = tolerance, .execution = execution_});
    if (!after.passed || 3 * after.rms_error.value_or(0) > rms_error_) return std::nullopt;
    std::size_t moved = 0;
    while ((*order)[moved] == moved) ++moved;
    return Cause{fmt::format("the expected {}s in another order", unit),
                 fmt::format("{0} {1} is the expected {0} {2}", unit, moved, (*order)[moved])};
  }

  /// Calls `visit` on both sides' tiles as float64, from several threads, until it returns false.
  template <class Visit>
  void read_both(Visit visit) const {
    const Array ours = cast(actual_, Scalar::float64, Overflow::allow);
    const Array theirs = cast(expected_, Scalar::float64, Overflow::allow);
    std::atomic<bool> goes_on = true;
    const auto read_tile = [&](ElementRange range, const Task& task) {
      if (!goes_on) return;
      const Tile a(ours.impl(), range, task);
      const Tile e(theirs.impl(), range, task);
      const auto values = [&](const Tile& tile) {
        return Values(reinterpret_cast<const double*>(tile.bytes().data()), range.size());
      };
      if (!visit(values(a), values(e))) goes_on = false;
    };
    const ElementRange all = ours.impl().all();
    for_each_tile(ours.spec(), combine(ours.impl().access(all), theirs.impl().access(all)),
                  streaming_tiles, execution_, "looking for causes", read_tile);
  }

  /// Pairs of NaN are passed over, since the comparison has judged them.
  template <class Test>
  [[nodiscard]] bool holds_everywhere(Test test) const {
    std::atomic<bool> holds = true;
    const auto passes = [&](double a, double e) { return test(a, e) || std::isunordered(a, e); };
    read_both([&](Values a, Values e) {
      if (!std::ranges::equal(a, e, passes)) holds = false;
      return holds.load();
    });
    return holds;
  }

  /// Where the expected values were rounded, truncation lowers about half of them, whatever their
  /// digits. A factor near 1 lowers only those whose leading digits are large enough.
  [[nodiscard]] bool is_half_rounded_down() const {
    if (!holds_everywhere([](double a, double e) { return std::abs(a) <= std::abs(e); }))
      return false;
    // For small and for large leading digits: the values that are equal, and those that are not.
    std::array<std::atomic<std::uint64_t>, 4> totals{};
    read_both([&](Values a, Values e) {
      std::array<std::uint64_t, 4> counts{};
      for (std::size_t i = 0; i < a.size(); ++i) {
        if (!std::isnormal(e[i])) continue;
        int exponent = 0;
        const bool is_large = std::abs(std::frexp(e[i], &exponent)) >= 0.7;
        ++counts.at((is_large ? 2 : 0) + (a[i] == e[i] ? 0 : 1));
      }
      for (std::size_t i = 0; i < counts.size(); ++i) totals.at(i) += counts.at(i);
      return true;
    });
    const auto is_about_half = [](std::uint64_t equal, std::uint64_t lowered) {
      const auto all = static_cast<double>(equal + lowered);
      return std::abs(static_cast<double>(lowered) - all / 2) <= all / 8 + 2 * std::sqrt(all);
    };
    return is_about_half(totals[0], totals[1]) && is_about_half(totals[2], totals[3]);
  }

  /// The least-squares factor, and the share of the actual values that it leaves unexplained. The
  /// comparison's own figures have too few digits for a factor that must hold in float32.
  [[nodiscard]] std::pair<double, double> fit_factor() const {
    std::array<double, 3> totals{};
    std::mutex mutex;
    read_both([&](Values a, Values e) {
      std::array<double, 3> sums{};
      for (std::size_t i = 0; i < a.size(); ++i) {
        if (!std::isfinite(a[i] + e[i])) continue;
        sums[0] += a[i] * a[i];
        sums[1] += a[i] * e[i];
        sums[2] += e[i] * e[i];
      }
      const std::lock_guard lock(mutex);
      std::ranges::transform(totals, sums, totals.begin(), std::plus());
      return true;
    });
    const auto [aa, ae, ee] = totals;
    return {ae / ee, std::sqrt(std::max(0.0, 1 - ae / aa * (ae / ee)))};
  }

  const Array& actual_;
  const Array& expected_;
  const ArrayComparison& found_;
  const Execution& execution_;
  Rule rule_;
  /// The tolerance that was applied, with room at least for the types' rounding.
  double rtol_;
  double atol_;
  double actual_rms_;
  double expected_rms_;
  double rms_error_;
};

}  // namespace

std::optional<Cause> find_cause(const Array& actual, const Array& expected, ArrayComparison found,
                                const Execution& execution) {
  if (!holds_reals(actual) || !holds_reals(expected)) return std::nullopt;
  if (found.reason) {
    // An exact comparison of two types has no figures.
    found = compare_arrays(
        actual, expected,
        {.tolerance = {.atol = 0, .equal_nan = found.tolerance.equal_nan}, .execution = execution});
    if (found.passed && !found.reason)
      return Cause{fmt::format("the expected values, held as {}", actual.spec().dtype.name())};
  }
  if (!found.rms_error || found.nonfinite_mismatches > 0) return std::nullopt;
  const Suspect suspect(actual, expected, found, execution);
  for (const auto test : {&Suspect::rounding, &Suspect::round_trip, &Suspect::truncation,
                          &Suspect::factor, &Suspect::permutation}) {
    if (auto cause = (suspect.*test)()) return cause;
  }
  return std::nullopt;
}

}  // namespace shardwise
