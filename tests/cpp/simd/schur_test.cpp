#include "simd/schur.hpp"

#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>
#include <cstddef>
#include <limits>
#include <vector>

#include "simd_targets.hpp"

namespace shardwise::simd {
namespace {

using Values = std::vector<double>;

/// A smooth kernel times a periodic one: close to singular, like most of the bank.
Values make_column(std::size_t size) {
  Values column(size);
  for (std::size_t i = 0; i < size; ++i) {
    const auto lag = static_cast<double>(i);
    column[i] = std::exp(-lag * lag / 5000) * (2 + std::cos(lag / 3)) + (i == 0 ? 1e-6 : 0);
  }
  return column;
}

Values make_z(std::size_t size) {
  Values z(size);
  for (std::size_t i = 0; i < size; ++i) z[i] = std::sin(static_cast<double>(i * i + 1));
  return z;
}

Values times(const Values& column, const Values& z) {
  Values x(z.size() + 1, 7);
  EXPECT_TRUE(toeplitz_cholesky_times(column, z, {x.data(), z.size()}));
  EXPECT_EQ(x.back(), 7);
  x.pop_back();
  return x;
}

Values dense_cholesky_times(const Values& column, const Values& z) {
  std::vector<std::vector<long double>> factor(z.size(), std::vector<long double>(z.size()));
  Values x(z.size());
  for (std::size_t i = 0; i < z.size(); ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      long double rest = column[i - j];
      for (std::size_t k = 0; k < j; ++k) rest -= factor[i][k] * factor[j][k];
      factor[i][j] = i == j ? std::sqrt(rest) : rest / factor[j][j];
      x[i] += static_cast<double>(factor[i][j] * z[j]);
    }
  }
  return x;
}

/// The recursion as it is defined, one whole step at a time.
Values plain_recursion(const Values& column, const Values& z) {
  Values u = column;
  Values v = column;
  Values x(z.size());
  for (std::size_t k = 0; k < z.size(); ++k) {
    if (k > 0) {
      const double rho = v[k] / u[k - 1];
      for (std::size_t i = z.size() - 1; i >= k; --i) {
        u[i] = u[i - 1] - rho * v[i];
        v[i] = v[i] - rho * u[i - 1];
      }
    }
    const double weight = z[k] / std::sqrt(u[k]);
    for (std::size_t i = k; i < z.size(); ++i) x[i] += u[i] * weight;
  }
  return x;
}

TEST(Schur, AgreesWithADenseFactorisation) {
  const Values x = times(make_column(300), make_z(300));
  const Values expected = dense_cholesky_times(make_column(300), make_z(300));
  for (std::size_t i = 0; i < x.size(); ++i) ASSERT_NEAR(x[i], expected[i], 1e-7) << i;
}

TEST(Schur, GivesTheBitsOfThePlainRecursionAtEverySize) {
  const Values expected = plain_recursion(make_column(500), make_z(500));
  test::for_each_simd_target([&] {
    for (std::ptrdiff_t size = 0; size <= 500; ++size) {
      ASSERT_EQ(times(make_column(size), make_z(size)),
                Values(expected.begin(), expected.begin() + size));
    }
  });
}

TEST(Schur, RefusesWhatIsNotPositiveDefinite) {
  using DoubleLimits = std::numeric_limits<double>;
  test::for_each_simd_target([] {
    Values x(70);
    for (std::size_t at = 0; at < x.size(); ++at) {
      for (const double bad : {-4.0, DoubleLimits::infinity(), DoubleLimits::quiet_NaN()}) {
        Values column = make_column(x.size());
        column[at] = bad;
        EXPECT_FALSE(toeplitz_cholesky_times(column, make_z(x.size()), x)) << bad << " at " << at;
      }
    }
    EXPECT_FALSE(toeplitz_cholesky_times(Values(x.size(), 0), make_z(x.size()), x));
    EXPECT_FALSE(toeplitz_cholesky_times(Values(x.size(), 1), make_z(x.size()), x));
  });
}

TEST(Schur, MakesNoSubnormalNumbersFromAKernelThatDiesOut) {
  Values column(1000);
  for (std::size_t i = 0; i < column.size(); ++i) {
    column[i] = std::exp(-static_cast<double>(i * i) / 4);
  }
  const Values z = make_z(column.size());
  test::for_each_simd_target([&] {
    std::feclearexcept(FE_UNDERFLOW);
    times(column, z);
    EXPECT_EQ(std::fetestexcept(FE_UNDERFLOW), 0);
  });
}

}  // namespace
}  // namespace shardwise::simd
