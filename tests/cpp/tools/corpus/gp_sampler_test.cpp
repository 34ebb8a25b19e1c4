#include "tools/corpus/synth/gp.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "gp_covariance.hpp"
#include "shardwise/error.hpp"
#include "simd/schur.hpp"
#include "tools/corpus/synth/draws.hpp"

namespace shardwise::corpus {
namespace {

using Values = std::vector<double>;
constexpr int sampled_length = 37;

Values sampled_covariance(const Composition& composition, const GpParameters& gp) {
  Values table;
  const std::vector<Term> terms = fold(composition, gp.bank, [&](std::size_t index) {
    table = lag_table(gp.bank[index], sampled_length, PhiloxDraws(0, 0, 0, Purpose::gp));
    return std::span<const double>(table);
  });
  Values covariance(sampled_length * sampled_length);
  for (int place = 0;; ++place) {
    UnitVector draws(place);
    std::vector<GpPart> parts = draw_parts(terms, gp.jitter, sampled_length, draws);
    if (!draws.was_reached()) return covariance;
    for (GpPart& part : parts) solve(part);
    const Values row = assemble(std::move(parts), {});
    for (int at = 0; at < sampled_length * sampled_length; ++at) {
      covariance[at] += row[at / sampled_length] * row[at % sampled_length];
    }
  }
}

void expect_exact_covariance(const Composition& composition, const GpParameters& gp) {
  const Values sampled = sampled_covariance(composition, gp);
  const double largest =
      dense_covariance(composition, gp, sampled_length, sampled_length - 1, sampled_length - 1);
  for (int at = 0; at < sampled_length * sampled_length; ++at) {
    const int i = at / sampled_length;
    const int j = at % sampled_length;
    // The floors are white noise, so they may show on the diagonal alone.
    ASSERT_NEAR(sampled[at], dense_covariance(composition, gp, sampled_length, i, j),
                (i == j ? 1.01e-9 : 1e-12) * largest)
        << describe(composition, gp.bank) << " at " << i << ", " << j;
  }
}

TEST(GpSampler, HasTheCovarianceOfEachKernelAndOfRandomCompositions) {
  const GpParameters gp;
  for (std::size_t index = 0; index < gp.bank.size(); ++index) {
    expect_exact_covariance({.kernels = {index}}, gp);
  }
  PhiloxDraws draws(0, 0, 0, Purpose::gp);
  for (int i = 0; i < 200; ++i) expect_exact_covariance(draw_composition(gp, draws), gp);
}

TEST(GpSampler, HasTheCovarianceOfProductsWithLinearAndWhiteKernels) {
  GpParameters gp;
  gp.bank = {{KernelKind::constant, 2}, {KernelKind::white, 0.1}, {KernelKind::linear, 0},
             {KernelKind::linear, 1},   {KernelKind::linear, 10}, {KernelKind::rbf, 1},
             {KernelKind::periodic, 7}};
  gp.kernels = {2, 5};
  PhiloxDraws draws(0, 0, 1, Purpose::gp);
  for (const double jitter : {1e-6, 0.0}) {
    gp.jitter = jitter;
    for (int i = 0; i < 200; ++i) expect_exact_covariance(draw_composition(gp, draws), gp);
  }
}

TEST(GpSampler, AddsTheTrendByPosition) {
  EXPECT_EQ(assemble({{.x = {1, 1, 1}}, {.x = {8, 8, 8}}}, Trend{0.25, 100}),
            (Values{101, 105.25, 109.5}));
}

/// Its least eigenvalue is -excess.
GpPart indefinite_part(double excess) {
  PhiloxDraws draws(0, 0, 0, Purpose::gp);
  return draw_parts({{.lags = {1, 1 + excess}}}, 0, 2, draws).front();
}

TEST(GpSampler, RetriesWithAHigherFloorAndTheSameNormals) {
  GpPart part = indefinite_part(5e-8);
  const Values z = part.z;
  solve(part);
  EXPECT_DOUBLE_EQ(part.floor, 1e-7);
  Values expected(2);
  ASSERT_TRUE(simd::toeplitz_cholesky_times(Values{1 + part.floor, 1 + 5e-8}, z, expected));
  EXPECT_EQ(part.x, expected);
}

TEST(GpSampler, RefusesAKernelThatOnlyALargeFloorWouldSave) {
  GpPart part = indefinite_part(5e-4);
  EXPECT_THROW(solve(part), Error);
}

}  // namespace
}  // namespace shardwise::corpus
