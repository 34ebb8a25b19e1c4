#include "tools/sweep/mlp/executor.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "simd_targets.hpp"
#include "support.hpp"
#include "tools/sweep/mlp/cases.hpp"
#include "tools/sweep/mlp/model.hpp"

namespace shardwise::mlp {
namespace {

using test::fails_with;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool sanitized = true;
#else
constexpr bool sanitized = false;
#endif

// Every axis is padded, the down product's further than the up's, and shards straddle blocks.
constexpr Sizes small{.rows = 37, .inner = 90, .hidden = 200, .tiles = 32};

Layout small_layout() {
  return {.up = {Operation::up, 2, 4, 3, 1, 3}, .down = {Operation::down, 3, 2, 5, 2, 2}};
}

Run run_mlp(const Operands& operands, const Layout& layout, unsigned threads = 2) {
  return Executor(operands, layout, {.threads = threads}).run();
}

bool same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  return std::ranges::equal(std::as_bytes(std::span(a)), std::as_bytes(std::span(b)));
}

Index draw(std::mt19937& random, Index most) { return 1 + static_cast<Index>(random() % most); }

Mapping random_mapping(Index tiles, std::mt19937& random) {
  Mapping mapping(tiles);
  std::iota(mapping.begin(), mapping.end(), 0);
  std::shuffle(mapping.begin(), mapping.end(), random);
  return mapping;
}

Plan random_plan(Operation operation, const Product& product, Index tiles, std::mt19937& random) {
  while (true) {
    Plan plan{operation,       draw(random, 4), draw(random, 4),
              draw(random, 7), draw(random, 5), draw(random, 3)};
    if (random() % 3 != 0) plan.batch = draw(random, 4);
    if (!broken_rule(plan, product, tiles)) return plan;
  }
}

void expect_counts_as_modelled(const Run& result, const Layout& layout, const Sizes& sizes) {
  const Model model = model_of(layout, sizes);
  for (const auto& [counted, modelled] :
       {std::pair{result.up, model.up}, std::pair{result.down, model.down}}) {
    EXPECT_EQ(counted.reduction.elements, modelled.moved);
    EXPECT_EQ(counted.epochs, modelled.epochs);
    EXPECT_EQ(counted.peak_scratch, modelled.scratch);
  }
}

TEST(MlpOperands, DependOnTheSeedAndNotOnTheThreads) {
  const Operands one = make_operands(small, 7, {.threads = 1});
  EXPECT_EQ(make_operands(small, 7, {.threads = 3}).w1, one.w1);
  EXPECT_NE(one.w1, one.w2);
  EXPECT_NE(make_operands(small, 8).x, one.x);
  EXPECT_NE(make_operands(small, 7 + (std::uint64_t{1} << 32)).x, one.x);
}

TEST(MlpOperands, AreScaledGaussiansThatFloat16Holds) {
  const Operands operands = make_operands({200, 200, 200, 1}, 0);
  for (const auto& [values, scale] : {std::pair{&operands.x, 0.25}, std::pair{&operands.w1, 0.0625},
                                      std::pair{&operands.w2, 0.0625}}) {
    std::array<double, 5> moments{};
    for (const float value : *values) {
      const int last_bit = value == 0 ? 0 : std::max(std::ilogb(value), -14) - 10;
      ASSERT_EQ(std::fmod(value, std::ldexp(1.0, last_bit)), 0) << value;
      for (const int n : {1, 2, 4}) moments[n] += std::pow(value / scale, n) / 40000;
    }
    EXPECT_NEAR(moments[1], 0, 0.02);
    EXPECT_NEAR(moments[2], 1, 0.03);
    EXPECT_NEAR(moments[4], 3, 0.2);
  }
}

TEST(MlpReference, IsTheFormula) {
  const Operands operands{{1, 2, 3, 1}, {1, 2}, {1, 0, 2, 0, -1, -1}, {1, 0, 0, 1, 5, 7}};
  // The hidden values are 1, -2 and 0, and these are PyTorch's float64 GELUs of them.
  EXPECT_THAT(
      reference_output(operands),
      testing::Pointwise(testing::DoubleNear(1e-15), {0.8411919906082768, -0.04540230591222494}));
}

TEST(MlpCheck, FailsOnOneBadElement) {
  const Operands operands = make_operands(small, 1);
  const auto reference = reference_output(operands);
  const auto good = run_mlp(operands, small_layout()).output;
  for (const float bad : {std::numeric_limits<float>::quiet_NaN(),
                          std::numeric_limits<float>::infinity(), good.back() + 1e-4F}) {
    auto output = good;
    output.back() = bad;
    const Check check = check_output(small, output, reference);
    EXPECT_EQ(check.wrong, 1) << bad;
    EXPECT_GT(check.max_error, check.tolerance) << bad;
  }
  EXPECT_THAT([&] { check_output(small, good, std::span(reference).first(5)); },
              fails_with("the reference 5"));
}

// Scaling a block of weights scales the partials made from it. The block is the smallest that any
// plan has, and the sums are as long as those of the default sizes.
TEST(MlpCheck, FailsOnADroppedOrDoubledPartialAndPassesTheLongestSums) {
  for (const bool in_up : {true, false}) {
    const Sizes sizes = in_up ? Sizes{2, 1152, 64, 1} : Sizes{2, 64, 4304, 1};
    const Layout untiled{.up = {Operation::up}, .down = {Operation::down}};
    const Operands operands = make_operands(sizes, 2);
    const auto reference = reference_output(operands);
    const Check sound = check_output(sizes, run_mlp(operands, untiled).output, reference);
    EXPECT_LT(sound.max_error, sound.tolerance / 4);

    for (const float factor : {0.0F, 2.0F}) {
      Operands faulty = operands;
      std::vector<float>& weights = in_up ? faulty.w1 : faulty.w2;
      for (Index i = 0; i < 256; ++i) weights[i / 16 * 64 + i % 16] *= factor;
      const Check check = check_output(sizes, run_mlp(faulty, untiled).output, reference);
      EXPECT_FALSE(check.passed());
      EXPECT_GT(check.max_error, 10 * check.tolerance);
    }
  }
}

TEST(MlpExecutor, MatchesTheReferenceWithEveryInstructionSet) {
  const Operands operands = make_operands(small, 3);
  const auto reference = reference_output(operands);
  test::for_each_simd_target([&] {
    EXPECT_EQ(check_output(small, run_mlp(operands, small_layout()).output, reference).wrong, 0);
  });
}

TEST(MlpExecutor, GivesTheSameBitsForAnyMappingBatchOrThreads) {
  const Operands operands = make_operands(small, 4);
  const auto expected = run_mlp(operands, small_layout(), 1).output;
  std::mt19937 random(4);
  for (const unsigned threads : {1, 2, 3, 5, 40}) {
    Layout layout = small_layout();
    layout.mapping = random_mapping(small.tiles, random);
    layout.up.batch = 1 + threads % 2;
    layout.down.batch = threads;
    EXPECT_TRUE(same_bits(run_mlp(operands, layout, threads).output, expected)) << threads;
  }
}

TEST(MlpExecutor, RepeatsARunExactly) {
  Executor executor(make_operands(small, 5), small_layout(), {.threads = 3});
  const mlp::Run first = executor.run();
  const mlp::Run second = executor.run();
  EXPECT_TRUE(same_bits(first.output, second.output));
  EXPECT_EQ(first.up, second.up);
  EXPECT_EQ(first.down, second.down);
}

// Tile 2r + k multiplies 2 rows by half k of the inner axis, and tile r owns those rows' sums. Each
// block of weights, 16 x 32, is stored half on tile k and half on tile 2 + k.
TEST(MlpExecutor, CountsWhatCrossesWorkersByExecutionTile) {
  const Operands operands = make_operands({4, 32, 32, 4}, 6);
  Layout layout{.up = {Operation::up, 2, 1, 2}, .down = {Operation::down, 2, 1, 2}};
  constexpr Index weights = 4 * 256;
  constexpr Index partial = 2 * 32;
  constexpr Index hidden = 2 * 16;

  const mlp::Run plain = run_mlp(operands, layout);  // Workers have tiles 0, 1 and 2, 3.
  EXPECT_EQ(plain.up.operands, (Moved{weights, weights}));
  EXPECT_EQ(plain.up.reduction, (Moved{3 * partial, 2 * partial}));
  EXPECT_EQ(plain.down.operands, (Moved{weights + 3 * hidden, weights + 2 * hidden}));

  layout.mapping = {0, 2, 1, 3};  // Now they have 0, 2 and 1, 3.
  const mlp::Run mapped = run_mlp(operands, layout);
  EXPECT_EQ(mapped.up.operands, (Moved{weights, 0}));
  EXPECT_EQ(mapped.down.operands, (Moved{weights + 3 * hidden, 2 * hidden}));
  EXPECT_EQ(run_mlp(operands, layout, 1).up.reduction, (Moved{3 * partial, 0}));
}

TEST(MlpExecutor, RefusesWhatItCannotRun) {
  Operands operands = make_operands(small, 0);
  Layout layout = small_layout();
  layout.mapping.assign(small.tiles, 0);
  EXPECT_THAT([&] { run_mlp(operands, layout); }, fails_with("the layout cannot be run"));
  operands.w2.pop_back();
  EXPECT_THAT([&] { run_mlp(operands, small_layout()); }, fails_with("200 by 90"));
}

TEST(MlpExecutor, IsRightAndMovesWhatTheModelSaysForRandomLayouts) {
  std::mt19937 random(9);
  for (int trial = 0; trial < 60; ++trial) {
    const Index most = trial < 10 ? 3 : 130;
    const Sizes sizes{draw(random, std::min<Index>(most, 30)), draw(random, most),
                      draw(random, most), draw(random, 64)};
    const Layout layout{random_plan(Operation::up, sizes.up(), sizes.tiles, random),
                        random_plan(Operation::down, sizes.down(), sizes.tiles, random),
                        random_mapping(sizes.tiles, random)};
    SCOPED_TRACE(trial);
    const Operands operands = make_operands(sizes, trial);
    Executor executor(operands, layout, {.threads = static_cast<unsigned>(draw(random, 4))});
    const mlp::Run result = executor.run();
    EXPECT_EQ(check_output(sizes, result.output, reference_output(operands)).wrong, 0);
    expect_counts_as_modelled(result, layout, sizes);
  }
}

// With 121 rows, the same cases are valid as with all 729.
TEST(MlpExecutor, IsRightAndMovesWhatTheModelSaysForEveryListedCase) {
  if (sanitized) GTEST_SKIP() << "it takes minutes, and the random layouts reach the same code";
  const Sizes sizes{.rows = 121};
  const Operands operands = make_operands(sizes, 0);
  const auto reference = reference_output(operands);
  int valid = 0;
  for (const CaseList list : {CaseList::base, CaseList::followup, CaseList::confirm}) {
    for (const Variant& variant : list_cases(list, default_control(sizes), sizes.tiles)) {
      if (broken_rule(variant, sizes)) continue;
      SCOPED_TRACE(variant.name);
      ++valid;
      const mlp::Run result = run_mlp(operands, variant.layout());
      EXPECT_EQ(check_output(sizes, result.output, reference).wrong, 0);
      expect_counts_as_modelled(result, variant.layout(), sizes);
    }
  }
  EXPECT_EQ(valid, 44);
}

}  // namespace
}  // namespace shardwise::mlp
