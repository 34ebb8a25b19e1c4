#include <cstdint>
#include <vector>

#include "array/array_impl.hpp"
#include "shardwise/load.hpp"
#include "shardwise/views.hpp"
#include "support.hpp"

namespace shardwise::test {
namespace {

std::vector<std::uint16_t> shorts_of(const Array& array) {
  std::vector<std::uint16_t> values(array.spec().elements());
  load_into(array, std::as_writable_bytes(std::span(values)));
  return values;
}

TEST(CastView, RefusesAnOverflowUnlessItIsAllowed) {
  const std::vector<std::int32_t> values{1, 2, 3, 70000};
  const Array array = view(values.data(), {Scalar::int32, {2, 2}});
  EXPECT_THAT([&] { load(cast(array, Scalar::uint16)); },
              fails_with("has the value 70000 in row 1, which uint16 cannot hold"));
  EXPECT_THAT(shorts_of(cast(array, Scalar::uint16, Overflow::allow)),
              testing::ElementsAre(1, 2, 3, 4464));
  EXPECT_THAT(shorts_of(cast(array, Scalar::float16, Overflow::allow)),
              testing::ElementsAre(0x3c00, 0x4000, 0x4200, 0x7c00));
}

TEST(CastView, AllowsNoFloatThatHasNoDefinedResult) {
  const std::vector<float> values{70000, -1, 1e30F};
  const Array array =
      cast(view(values.data(), {Scalar::float32, {3}}), Scalar::uint16, Overflow::allow);
  EXPECT_THAT(shorts_of(slice(array, {0, 2})), testing::ElementsAre(4464, 65535));
  EXPECT_THAT([&] { load(array); }, fails_with("has the value 1e+30 in row 2"));
}

TEST(CastView, LeavesGapsToAGatherOnlyIfItCannotFail) {
  const std::vector<float> values{1, 2};
  const Array array = view(values.data(), {Scalar::float32, {2}});
  EXPECT_TRUE(cast(array, Scalar::float16).impl().access({0, 2}).computed);
  EXPECT_FALSE(cast(array, Scalar::float64).impl().access({0, 2}).computed);
}

TEST(CastView, ReadsThroughNoGapOfAnotherCastThatCanFail) {
  const std::vector<std::int64_t> values{1, std::int64_t{1} << 40, 3, 70000, 5};
  const Array twice =
      cast(cast(view(values.data(), {Scalar::int64, {5}}), Scalar::int32), Scalar::uint16);
  EXPECT_THAT(shorts_of(take(twice, {4, 0, 2})), testing::ElementsAre(5, 1, 3));
  EXPECT_THAT([&] { load(take(twice, {2, 3})); }, fails_with("70000 in row 3"));
}

}  // namespace
}  // namespace shardwise::test
