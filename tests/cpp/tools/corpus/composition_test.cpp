#include "tools/corpus/synth/gp.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "standard_draws.hpp"

namespace shardwise::corpus {
namespace {

using enum KernelKind;
using enum Operation;

constexpr std::size_t folded_length = 23;

double time_of(std::size_t index) { return static_cast<double>(index) / (folded_length - 1); }

double kernel_at(const Kernel& kernel, double t, double u) {
  const double d = std::abs(t - u);
  const double p = kernel.parameter;
  const double r3 = std::sqrt(3.0) * d / p;
  const double r5 = std::sqrt(5.0) * d / p;
  switch (kernel.kind) {
    case constant:
      return p;
    case white:
      return t == u ? p : 0;
    case linear:
      return p * p + t * u;
    case rbf:
      return std::exp(-d * d / (2 * p * p));
    case rational_quadratic:
      return std::pow(1 + d * d / (2 * p), -p);
    case matern12:
      return std::exp(-d / p);
    case matern32:
      return (1 + r3) * std::exp(-r3);
    case matern52:
      return (1 + r5 + r5 * r5 / 3) * std::exp(-r5);
    default:
      return std::exp(-2 * std::pow(std::sin(std::numbers::pi * d / (p / folded_length)), 2));
  }
}

double dense_entry(const Composition& composition, const std::vector<Kernel>& bank, double t,
                   double u) {
  double entry = kernel_at(bank[composition.kernels[0]], t, u);
  for (std::size_t at = 1; at < composition.kernels.size(); ++at) {
    const double next = kernel_at(bank[composition.kernels[at]], t, u);
    entry = composition.operations[at - 1] == sum ? entry + next : entry * next;
  }
  return entry;
}

std::vector<Term> folded(const Composition& composition, const std::vector<Kernel>& bank) {
  const test::StandardDraws functions;
  std::vector<double> table;
  return fold(composition, bank, [&](std::size_t index) {
    table = lag_table(bank[index], folded_length, functions);
    return std::span<const double>(table);
  });
}

/// Folds the kernels in the order given.
std::vector<Term> folded(const std::vector<Kernel>& kernels, std::vector<Operation> operations) {
  Composition composition{std::vector<std::size_t>(kernels.size()), std::move(operations)};
  std::iota(composition.kernels.begin(), composition.kernels.end(), 0);
  return folded(composition, kernels);
}

TEST(Composition, FoldEqualsTheDenseCovariance) {
  const GpParameters gp{.bank = {{constant, 3},
                                 {white, 0.1},
                                 {linear, 0},
                                 {linear, 10},
                                 {rbf, 0.1},
                                 {rational_quadratic, 10},
                                 {matern12, 0.1},
                                 {matern32, 2},
                                 {matern52, 0.5},
                                 {periodic, 7.5}}};
  test::StandardDraws draws;
  for (int trial = 0; trial < 600; ++trial) {
    const Composition composition = draw_composition(gp, draws);
    const std::vector<Term> terms = folded(composition, gp.bank);
    ASSERT_FALSE(terms.back().is_absent());
    for (std::size_t i = 0; i < folded_length; ++i) {
      for (std::size_t j = 0; j <= i; ++j) {
        double entry = 0;
        for (std::size_t m = terms.size(); m-- > 0;) {
          entry = entry * time_of(i) * time_of(j) + terms[m].at(i - j);
        }
        const double expected = dense_entry(composition, gp.bank, time_of(i), time_of(j));
        ASSERT_NEAR(entry, expected, 1e-12 * expected) << describe(composition, gp.bank);
      }
    }
  }
}

TEST(Composition, OnlyTermsWithATableNeedARecursion) {
  const auto shifted = folded({{rbf, 1}, {linear, 0}}, {product});
  ASSERT_EQ(shifted.size(), 2);
  EXPECT_TRUE(shifted[0].is_absent());
  EXPECT_TRUE(shifted[1].needs_recursion());

  const auto noise = folded({{periodic, 7}, {white, 0.5}, {linear, 2}}, {product, sum});
  ASSERT_EQ(noise.size(), 2);
  EXPECT_FALSE(noise[0].needs_recursion());
  EXPECT_EQ(noise[0].white, 0.5);
  EXPECT_EQ(noise[0].constant, 4);
  EXPECT_EQ(noise[1].constant, 1);
}

TEST(Composition, APeriodicTableLosesNoAccuracyAtFarLags) {
  // Any sinusoid s obeys s(a + b) s(a - b) = s(a)^2 - s(b)^2, and -log(k) / 2 is its square.
  const auto table = lag_table({periodic, 4.3}, Parameters::max_length, test::StandardDraws());
  const auto square = [&](std::size_t lag) { return -std::log(table[lag]) / 2; };
  for (std::size_t lag = table.size() - 100; lag + 1 < table.size(); ++lag) {
    EXPECT_NEAR(square(lag + 1) * square(lag - 1), std::pow(square(lag) - square(1), 2), 1e-14);
  }
}

TEST(Composition, AFormulaHasBracketsWhereASumIsMultiplied) {
  const std::vector<Kernel> bank{{rbf, 0.1}, {periodic, 24}, {linear, 1}};
  EXPECT_EQ(describe({{0, 1, 2}, {sum, product}, Trend{}}, bank),
            "(rbf(0.1) + periodic(24)) * linear(1), with a trend");
  EXPECT_EQ(describe({{0, 1, 2}, {product, sum}}, bank), "rbf(0.1) * periodic(24) + linear(1)");
  EXPECT_EQ(describe({{2, 2, 0, 0}, {sum, product, product}}, bank),
            "(linear(1) + linear(1)) * rbf(0.1) * rbf(0.1)");
}

TEST(Composition, FollowsTheProductProbability) {
  const GpParameters gp{.kernels = {11, 11}, .product_probability = 0.2};
  test::StandardDraws draws;
  std::ptrdiff_t products = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    products += std::ranges::count(draw_composition(gp, draws).operations, product);
  }
  EXPECT_NEAR(products, 2000, 200);
}

}  // namespace
}  // namespace shardwise::corpus
