#include "simd/elementary.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numbers>
#include <span>
#include <vector>

#include "simd_targets.hpp"

namespace shardwise::simd {
namespace {

using Values = std::vector<double>;
using Function = void (*)(std::span<double>);
using Limits = std::numeric_limits<double>;

/// An odd number of points, so that some are left over after the whole vectors.
Values spread(double low, double high) {
  Values points(20'001);
  for (std::size_t i = 0; i < points.size(); ++i) {
    points[i] = low + (high - low) * std::fmod(static_cast<double>(i) * std::numbers::phi, 1);
  }
  return points;
}

void expect_close_and_portable(Function function, long double (*exact)(long double),
                               const Values& points) {
  Values results = points;
  function(results);
  for (std::size_t i = 0; i < points.size(); ++i) {
    const long double expected = exact(points[i]);
    const double unit = std::ldexp(Limits::epsilon(), std::ilogb(results[i]));
    ASSERT_LE(std::abs(results[i] - expected), 2 * unit) << "at " << points[i];
  }
  test::for_each_simd_target([&] {
    Values again = points;
    function(again);
    EXPECT_TRUE(again == results);
  });
}

double at(Function function, double x) {
  function({&x, 1});
  return x;
}

TEST(Elementary, ExpIsWithinTwoUnitsInTheLastPlace) {
  for (const Values& points : {spread(-708, 709.78), spread(-2, 2), spread(-1e-9, 1e-9)}) {
    expect_close_and_portable(exp, expl, points);
  }
}

TEST(Elementary, LogIsWithinTwoUnitsInTheLastPlace) {
  Values every_size = spread(-744, 709);
  for (double& x : every_size) x = std::exp(x);
  for (const Values& points : {every_size, spread(0.25, 4), spread(1 - 1e-9, 1 + 1e-9)}) {
    expect_close_and_portable(log, logl, points);
  }
}

TEST(Elementary, SinIsWithinTwoUnitsInTheLastPlace) {
  Values near_zeros = spread(1, 4e7);
  for (double& x : near_zeros) x = std::floor(x) * std::numbers::pi;
  for (const Values& points : {spread(-7, 7), spread(-0x1p27, 0x1p27), near_zeros}) {
    expect_close_and_portable(sin, sinl, points);
  }
}

TEST(Elementary, HandlesTheEndsOfEachDomain) {
  test::for_each_simd_target([] {
    EXPECT_EQ(at(exp, 0), 1);
    EXPECT_EQ(at(log, 1), 0);
    EXPECT_EQ(at(sin, 0), 0);
    for (const double x : {709.79, 1e300, Limits::infinity()}) {
      EXPECT_EQ(at(exp, x), Limits::infinity());
      EXPECT_EQ(at(exp, -x), 0);
      EXPECT_TRUE(std::isnan(at(log, -x)));
      EXPECT_TRUE(std::isnan(at(sin, x * 1e6)));
    }
    EXPECT_EQ(at(log, 0), -Limits::infinity());
    EXPECT_EQ(at(log, Limits::infinity()), Limits::infinity());
    for (const Function function : {exp, log, sin}) {
      EXPECT_TRUE(std::isnan(at(function, Limits::quiet_NaN())));
    }
  });
}

}  // namespace
}  // namespace shardwise::simd
