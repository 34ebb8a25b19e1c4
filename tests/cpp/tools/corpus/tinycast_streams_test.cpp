// The streams that the tinycast recipe draws from.

#include <gmock/gmock.h>

#include <cstdint>
#include <vector>

#include "random/cuda_normals.hpp"
#include "random/numpy_generator.hpp"

namespace shardwise {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

constexpr GpuGeometry h100{132, 2048};
constexpr std::uint64_t batch = std::uint64_t{32} * 4096;

double element(const CudaNormals& call, std::uint64_t index) {
  double value = 0;
  call.fill(index, {&value, 1});
  return value;
}

TEST(NumpyGenerator, GivesNumpysUniformDraws) {
  NumpyGenerator generator(0);
  EXPECT_EQ(generator.uniform(0, 1), 0.6369616873214543);
  EXPECT_EQ(generator.uniform(0, 1), 0.2697867137638703);
  EXPECT_EQ(generator.uniform(-2, 2), -2 + 4 * 0.04097352393619469);
}

TEST(NumpyGenerator, KeepsHalfADrawForTheNextIntegerAcrossOtherCalls) {
  NumpyGenerator generator(0);
  EXPECT_EQ(generator.integer(0, 38), 32U);
  EXPECT_EQ(generator.uniform(0, 1), 0.2697867137638703);
  EXPECT_EQ(generator.integer(7, 8), 7U);  // This draws nothing.
  EXPECT_EQ(generator.integer(0, 38), 24U);
  EXPECT_EQ(generator.integer(100, 138), 111U);
}

TEST(NumpyGenerator, GivesNumpysLaplaceDraws) {
  NumpyGenerator generator(0);
  EXPECT_DOUBLE_EQ(generator.laplace(1), 0.3200997251577807);
  EXPECT_DOUBLE_EQ(generator.laplace(1), -0.6169764006206607);
  EXPECT_DOUBLE_EQ(generator.laplace(2), 2 * -2.50168199796295);
}

TEST(CudaNormals, MatchValuesPrintedFromARealGpu) {
  const CudaNormals first(rtx_3090, 0, 64);
  std::vector<double> values(4);
  first.fill(0, values);
  EXPECT_THAT(values, Pointwise(DoubleNear(5e-5), {-0.3104, -0.0343, 0.1756, -2.2804}));
  EXPECT_NEAR(element(first, 63), -0.0069, 5e-5);

  const CudaNormals second = first.next_call(16);
  second.fill(0, values);
  EXPECT_THAT(values, Pointwise(DoubleNear(5e-5), {0.3292, 0.2507, 0.9055, -0.4100}));
  EXPECT_NEAR(element(second, 15), -0.3034, 5e-5);
}

TEST(CudaNormals, DependOnTheGpuOnlyOnceItsThreadsRunOut) {
  struct Case {
    bool second_call;
    std::uint64_t index;
    double on_3090;
    double on_h100;
  };
  for (const Case& expected : std::vector<Case>{
           {false, 0, -1.1766250450490832, -1.1766250450490832},
           {false, 1, -0.0489948235559049, -0.0489948235559049},
           {false, 4096, 0.9662992148707084, 0.9662992148707084},
           {false, 125'951, -1.9203589609349412, -1.9203589609349412},
           {false, 125'952, -0.14606369741163572, 0.530615763846399},
           {false, 131'071, 1.607462683870776, -0.6476124176339059},
           {true, 0, 0.08522225725070424, 0.08522225725070424},
           {true, 125'952, 0.23766990275689986, 1.1954872936550753},
       }) {
    const auto on = [&](GpuGeometry gpu) {
      const CudaNormals first(gpu, 724, batch);
      return element(expected.second_call ? first.next_call(batch) : first, expected.index);
    };
    EXPECT_NEAR(on(rtx_3090), expected.on_3090, 1e-14) << expected.index;
    EXPECT_NEAR(on(h100), expected.on_h100, 1e-14) << expected.index;
  }
}

TEST(CudaNormals, ALongCallUsesTheRoundsOfSeveralShortOnes) {
  constexpr std::uint64_t round = std::uint64_t{2} * 125'952;
  const CudaNormals long_call(rtx_3090, 9, round + 100);
  const CudaNormals second = CudaNormals(rtx_3090, 9, 100).next_call(100);
  EXPECT_EQ(element(long_call, round + 7), element(second, 7));
  EXPECT_EQ(element(long_call.next_call(100), 7), element(second.next_call(100), 7));
}

}  // namespace
}  // namespace shardwise
