// The figures are checked against NumPy in tests/python. Here every instruction set must give them.

#include "shardwise/compare.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <complex>
#include <map>
#include <random>

#include "shardwise/load.hpp"
#include "shardwise/views.hpp"
#include "simd_targets.hpp"
#include "verbs/compare/arrays.hpp"
#include "verbs/compare/tally.hpp"

namespace shardwise::test {
namespace {

using ComplexPair = std::complex<double>;

constexpr double rtol = 1e-3;
constexpr double atol = 1e-4;

struct Sample {
  LoadedArray stored;
  std::vector<ComplexPair> values;
};

/// The values as `scalar` holds them.
Sample round_to(Scalar scalar, const std::vector<ComplexPair>& values, bool is_complex) {
  const Shape shape{values.size()};
  std::vector<double> reals;
  reals.reserve(values.size());
  for (const ComplexPair& value : values) reals.push_back(value.real());
  const Array wide = is_complex ? view(values.data(), {Scalar::complex128, shape})
                                : view(reals.data(), {Scalar::float64, shape});
  Sample sample{load(cast(wide, scalar)), values};
  load_into(cast(view(sample.stored.data.get(), sample.stored.spec), Scalar::complex128),
            std::as_writable_bytes(std::span(sample.values)));
  return sample;
}

void expect_plain_figures(const Sample& actual, const Sample& expected) {
  std::uint64_t mismatches = 0;
  std::uint64_t equal = 0;
  std::uint64_t finite = 0;
  double sum = 0;
  double max_abs = 0;
  std::map<int, std::uint64_t> histogram;
  for (std::size_t i = 0; i < actual.values.size(); ++i) {
    const double error = std::abs(actual.values[i] - expected.values[i]);
    mismatches += error <= atol + rtol * std::abs(expected.values[i]) ? 0 : 1;
    if (!std::isfinite(error)) continue;
    ++finite;
    sum += error;
    max_abs = std::max(max_abs, error);
    ++(error == 0 ? equal : histogram[std::ilogb(error)]);
  }

  // Narrow floats are summed in float32, except on the scalar target.
  const bool is_narrow = expected.stored.spec.dtype.itemsize() <= 4;
  const double mean = sum / static_cast<double>(finite);
  std::optional<ArrayComparison> first;
  for_each_simd_target([&] {
    const ArrayComparison found =
        compare_arrays(view(actual.stored.data.get(), actual.stored.spec),
                       view(expected.stored.data.get(), expected.stored.spec), {{rtol, atol}});
    EXPECT_EQ(found.mismatches, mismatches);
    EXPECT_EQ(found.equal, equal);
    EXPECT_EQ(found.actual.nan, actual.values.size() - finite);
    EXPECT_DOUBLE_EQ(found.max_abs.value(), max_abs);
    EXPECT_NEAR(found.mean_abs.value(), mean, is_narrow ? 3e-6 * mean : 1e-14);
    std::map<int, std::uint64_t> bins;
    for (const auto [exponent, count] : found.histogram) bins[exponent] = count;
    EXPECT_EQ(bins, histogram);
    if (!first) first = found;
    EXPECT_EQ(found.max_ulp, first->max_ulp);
    EXPECT_EQ(found.max_rel, first->max_rel);
    EXPECT_EQ(found.min_atol, first->min_atol);
    EXPECT_NEAR(found.cosine.value(), first->cosine.value(), is_narrow ? 1e-6 : 1e-14);
    EXPECT_NEAR(found.rms_error.value(), first->rms_error.value(), 3e-6 * *first->rms_error);
  });
}

TEST(Compare, GivesThePlainFiguresOnEveryInstructionSet) {
  std::mt19937_64 random(5);
  std::normal_distribution<double> normal;
  for (const std::size_t count : {63, 2048, 5001}) {
    std::vector<ComplexPair> actual(count);
    std::vector<ComplexPair> expected(count);
    for (std::size_t i = 0; i < count; ++i) {
      // Errors of every size, so that the histogram takes both of its routes.
      const double scale = std::ldexp(1, -static_cast<int>(random() % 70));
      expected[i] = ComplexPair(normal(random), normal(random)) * (i % 3 == 0 ? scale : 1);
      actual[i] = expected[i] + ComplexPair(normal(random), normal(random)) * scale;
    }
    if (count > 4000) actual[4000] = NAN;
    for (const Scalar scalar : {Scalar::float8_e4m3fn, Scalar::bfloat16, Scalar::float32,
                                Scalar::float64, Scalar::complex64, Scalar::complex128}) {
      SCOPED_TRACE(DType(scalar).name() + " x " + std::to_string(count));
      const bool is_complex = scalar >= Scalar::complex64;
      const Sample left = round_to(scalar, actual, is_complex);
      expect_plain_figures(left, round_to(scalar, expected, is_complex));
      expect_plain_figures(left, round_to(Scalar::float64, expected, false));
    }
  }
}

TEST(Compare, ScreensNarrowFloatsAlikeOnEveryInstructionSet) {
  std::mt19937_64 random(6);
  std::normal_distribution<double> normal;
  // Equal, a few steps apart, and across zero. Most of the blocks hold no record.
  for (const auto& [relative, absolute] : {std::pair{0.0, 0.0}, {2e-3, 0.0}, {0.0, 0.05}}) {
    std::vector<ComplexPair> actual(40 * 2048 + 70);
    std::vector<ComplexPair> expected(actual.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      expected[i] = i % 50 == 0 ? 0 : normal(random);
      actual[i] = expected[i] * (1 + relative * normal(random)) + absolute * normal(random);
    }
    actual[70000] = NAN;
    for (const Scalar scalar : {Scalar::bfloat16, Scalar::float16, Scalar::float32}) {
      SCOPED_TRACE(DType(scalar).name() + " " + std::to_string(relative + absolute));
      const Sample left = round_to(scalar, actual, false);
      expect_plain_figures(left, round_to(scalar, expected, false));
      expect_plain_figures(left, round_to(Scalar::float32, expected, false));
    }
  }
}

TEST(Compare, FindsTheFirstMismatchWhicheverThreadMeetsIt) {
  const std::vector<float> expected(1'000'000, 1);
  std::vector<float> actual = expected;
  actual[999'999] = -1;
  actual[300'001] = 2;
  const ArraySpec spec{Scalar::float32, {500'000, 2}};
  const Comparison found =
      compare(view(actual.data(), spec), view(expected.data(), spec), {.execution = {3}});
  EXPECT_FALSE(found.passed);
  EXPECT_EQ(found.arrays.at(0).first_mismatch, 300'001);
  EXPECT_EQ(found.arrays.at(0).worst.at(0).index, (Shape{499'999, 1}));
}

TEST(Compare, EveryReportSaysWhatWasNotCompared) {
  Comparison found{.not_compared = {{"<optimizer>.pt", "training state"}}};
  using testing::IsSubstring;
  EXPECT_PRED_FORMAT2(IsSubstring, "Not compared\n  <optimizer>.pt  training state\n",
                      to_text(found));
  EXPECT_PRED_FORMAT2(IsSubstring,
                      R"("not_compared": [{"name": "<optimizer>.pt", "reason": "training state"}])",
                      to_json(found));
  EXPECT_PRED_FORMAT2(IsSubstring, "&#60;optimizer&#62;.pt", to_html(found));
  EXPECT_PRED_FORMAT2(IsSubstring, "training state", to_html(found));
  found.not_compared.resize(25, {"adapter.safetensors", "not in the index"});
  EXPECT_PRED_FORMAT2(IsSubstring, "15 more", to_text(found));
}

TEST(ExactSum, LosesNothingToTheOrderOfItsTerms) {
  ExactSum sum;
  ExactSum other;
  sum.add(0x1p80L);
  sum.add(3.0);
  other.add(-0x1p80L);
  sum.add(other);
  EXPECT_EQ(sum.value(), 3);
}

}  // namespace
}  // namespace shardwise::test
