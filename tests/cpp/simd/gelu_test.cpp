#include "simd/gelu.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "simd_targets.hpp"

namespace shardwise::simd {
namespace {

TEST(Gelu, FollowsTheTanhFormAtEveryMagnitude) {
  std::vector<float> inputs;
  for (int i = -12000; i < 12000; ++i) inputs.push_back(static_cast<float>(i) / 1000);
  for (int exponent = -112; exponent < 128; ++exponent) {
    for (const float sign : {-1.3F, 1.3F}) inputs.push_back(std::ldexp(sign, exponent));
  }
  test::for_each_simd_target([&] {
    std::vector<float> values = inputs;
    gelu(values);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const double x = inputs[i];
      const double u = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * std::pow(x, 3));
      ASSERT_NEAR(values[i], x / 2 * (1 + std::tanh(u)), 0x1p-22 * std::abs(x)) << x;
    }
  });
}

TEST(Gelu, KeepsNanSoThatAMissingValueShows) {
  test::for_each_simd_target([] {
    std::vector<float> values(16);
    values[5] = std::numeric_limits<float>::quiet_NaN();
    gelu(values);
    for (std::size_t i = 0; i < values.size(); ++i) EXPECT_EQ(std::isnan(values[i]), i == 5);
  });
}

}  // namespace
}  // namespace shardwise::simd
