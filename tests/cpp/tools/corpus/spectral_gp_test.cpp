#include "tools/corpus/synth/spectral_gp.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <thread>
#include <vector>

#include "gp_covariance.hpp"
#include "shardwise/error.hpp"
#include "simd_targets.hpp"
#include "tools/corpus/synth/stationary_sampler.hpp"

namespace shardwise::corpus {
namespace {

/// Rows `wanted` of the covariance of what `sample` draws.
template <class Sample>
std::vector<std::vector<double>> covariance_rows(const std::vector<int>& wanted,
                                                 const Sample& sample) {
  std::vector<std::vector<double>> rows(wanted.size());
  for (int place = 0;; ++place) {
    UnitVector draws(place);
    const std::vector<double> x = sample(draws);
    if (!draws.was_reached()) return rows;
    for (std::size_t at = 0; at < wanted.size(); ++at) {
      rows[at].resize(x.size());
      for (std::size_t j = 0; j < x.size(); ++j) rows[at][j] += x[wanted[at]] * x[j];
    }
  }
}

/// The errors are largest at the ends of the row.
void expect_kernel(const Composition& composition, const GpParameters& gp, int size) {
  const SpectralGp sampler(gp, size);
  const std::vector<int> wanted{0, size / 3, size / 2, size - 1};
  const auto rows =
      covariance_rows(wanted, [&](Draws& draws) { return sampler.draw(composition, draws); });
  const double variance = dense_covariance(composition, gp, size, size - 1, size - 1);
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    ASSERT_EQ(rows[at].size(), size);
    for (int j = 0; j < size; ++j) {
      ASSERT_NEAR(rows[at][j], dense_covariance(composition, gp, size, wanted[at], j),
                  2e-8 * variance)
          << describe(composition, gp.bank) << " at " << wanted[at] << ", " << j << " of " << size;
    }
  }
}

GpParameters with_unusual_kernels() {
  GpParameters gp{.jitter = 0, .trend_probability = 0};
  gp.bank.push_back({KernelKind::white, 0.1});
  for (const double period : {2.0, 2.5, 30.4, 365.25, 1e9}) {
    gp.bank.push_back({KernelKind::periodic, period});
  }
  for (const double scale : {1e-6, 1e-2, 1e6}) {
    gp.bank.push_back({KernelKind::rbf, scale});
    gp.bank.push_back({KernelKind::matern12, scale});
  }
  return gp;
}

TEST(SpectralGp, HasTheCovarianceOfEachKernel) {
  const GpParameters gp = with_unusual_kernels();
  // A row that fills half of its circle has the largest errors: 63 to 96 here.
  for (const int size : {16, 17, 63, 64, 79, 96, 101}) {
    for (std::size_t index = 0; index < gp.bank.size(); ++index) {
      expect_kernel({.kernels = {index}}, gp, size);
    }
  }
}

TEST(SpectralGp, HasTheCovarianceOfRandomCompositions) {
  GpParameters gp = with_unusual_kernels();
  PhiloxDraws draws(0, 0, 0, Purpose::gp);
  for (int i = 0; i < 100; ++i) {
    gp.jitter = i % 3 == 0 ? 1e-6 : 0;
    expect_kernel(draw_composition(gp, draws), gp, static_cast<int>(draws.integer(16, 130)));
  }
}

TEST(SpectralGp, HasTheCovarianceOfLinearAndWhiteKernelsOverSeveralBlocksOfLags) {
  GpParameters gp{.kernels = {3, 5}, .trend_probability = 0};
  gp.bank = {{KernelKind::constant, 2}, {KernelKind::white, 0.1}, {KernelKind::linear, 0},
             {KernelKind::linear, 1},   {KernelKind::rbf, 1},     {KernelKind::periodic, 30.4}};
  PhiloxDraws draws(0, 0, 1, Purpose::gp);
  for (int i = 0; i < 12; ++i) expect_kernel(draw_composition(gp, draws), gp, 383 + i % 2);
}

TEST(SpectralGp, AddsTheTrend) {
  UnitVector zeros(-1);
  const auto row = SpectralGp({}, 17).draw({.kernels = {4}, .trend = Trend{0.25, 3}}, zeros);
  for (int i = 0; i < 17; ++i) EXPECT_EQ(row.at(i), 3 + 0.25 * i);
}

// The covariance would take 131,072 rows to find. But this kernel's rows repeat, up to the floor,
// and their steps have a known variance.
TEST(SpectralGp, DrawsTheGreatestLength) {
  constexpr int size = Parameters::max_length;
  const GpParameters gp{
      .bank = {{KernelKind::periodic, 24.0 * size / (size - 1)}, {KernelKind::matern12, 0.1}},
      .jitter = 0};
  const SpectralGp sampler(gp, size);
  PhiloxDraws draws(0, 0, 0, Purpose::gp);
  const std::vector<double> cycles = sampler.draw({.kernels = {0}}, draws);
  ASSERT_EQ(cycles.size(), size);
  EXPECT_GT(std::abs(cycles[0] - cycles[12]), 0.01);
  for (int i = 0; i < size; ++i) ASSERT_NEAR(cycles[i], cycles[size / 2 + (i + 16) % 24], 1e-3);

  const std::vector<double> walk = sampler.draw({.kernels = {1}}, draws);
  const double expected = 2 - 2 * dense_covariance({.kernels = {1}}, gp, size, 0, 1);
  constexpr int part = size / 8;
  for (int first = 0; first < size; first += part) {
    double sum = 0;
    for (int i = first + 1; i < first + part; ++i) sum += std::pow(walk[i] - walk[i - 1], 2);
    // Four standard deviations.
    EXPECT_NEAR(sum / (part - 1) / expected, 1, 4 * std::sqrt(2.0 / part)) << first;
  }
}

/// A constant kernel whose variance falls short by `deficit`, so that it is indefinite.
std::vector<double> draw_indefinite(double deficit, Draws& draws) {
  static const StationarySampler sampler(64);
  std::vector<double> lags(sampler.lag_count(), 1);
  lags[0] -= deficit;
  return sampler.draw(lags, draws);
}

TEST(SpectralGp, RaisesTheFloorTenfoldUntilTheFactorisationSucceeds) {
  // The window scales the deficit by at most 1, so 1e-6 is the first floor that covers 5e-7. In the
  // middle of the row, the floor is white noise of its own size.
  const auto rows =
      covariance_rows({32}, [](Draws& draws) { return draw_indefinite(5e-7, draws); });
  EXPECT_NEAR(rows[0][32], 1 - 5e-7 + 1e-6, 1e-8);
  EXPECT_NEAR(rows[0][31], 1, 1e-8);

  // A retry takes no more normals, so what is drawn next is unchanged.
  PhiloxDraws retried(0, 0, 0, Purpose::gp);
  PhiloxDraws plain(0, 0, 0, Purpose::gp);
  draw_indefinite(5e-7, retried);
  draw_indefinite(0, plain);
  EXPECT_EQ(draw_indefinite(0, retried), draw_indefinite(0, plain));
}

TEST(SpectralGp, RefusesAKernelThatOnlyALargeFloorWouldSave) {
  PhiloxDraws draws(0, 0, 0, Purpose::gp);
  EXPECT_THROW(draw_indefinite(5e-6, draws), Error);
  EXPECT_THROW(draw_indefinite(std::nan(""), draws), Error);
}

/// A hash of every bit of the first rows, before any rounding to float32.
std::uint64_t hash_of_rows(const SpectralGp& sampler, const GpParameters& gp, int rows) {
  std::uint64_t hash = 0;
  for (int row = 0; row < rows; ++row) {
    PhiloxDraws draws(1, 2, row, Purpose::gp);
    for (const double value : sampler.draw(draw_composition(gp, draws), draws)) {
      hash = std::rotl(hash ^ std::bit_cast<std::uint64_t>(value), 29) * 0x9E3779B97F4A7C15;
    }
  }
  return hash;
}

// If this fails, the change is wrong, or it belongs in a new version.
TEST(Frozen, SpectralGpRows) {
  struct Case {
    std::size_t size;
    int rows;
    std::uint64_t hash;
  };
  const GpParameters gp;
  for (const Case& frozen : {Case{16, 200, 0x7BA46EF0AA84CA1E}, Case{203, 100, 0xB1FE1DCFF1150767},
                             Case{1439, 40, 0x11341D20316B66DD}, Case{4096, 20, 0xE9ACFA9D7581D5BB},
                             Case{65'536, 2, 0xA34C79B4AC712644}}) {
    // Each target computes its own tables.
    test::for_each_simd_target([&] {
      EXPECT_EQ(hash_of_rows(SpectralGp(gp, frozen.size), gp, frozen.rows), frozen.hash)
          << frozen.size;
    });
  }
}

TEST(SpectralGp, GivesTheSameRowsToThreadsThatRaceForItsTables) {
  const GpParameters gp;
  const std::uint64_t expected = hash_of_rows(SpectralGp(gp, 1000), gp, 30);
  const SpectralGp shared(gp, 1000);
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] { EXPECT_EQ(hash_of_rows(shared, gp, 30), expected); });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace shardwise::corpus
