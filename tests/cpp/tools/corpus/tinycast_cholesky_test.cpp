#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <functional>
#include <thread>
#include <vector>

#include "base/os/library.hpp"
#include "base/os/workers.hpp"
#include "random/numpy_generator.hpp"
#include "tools/corpus/synth/generator.hpp"
#include "tools/corpus/tinycast/cholesky.hpp"

namespace shardwise::corpus {
namespace {

using Entry = std::function<double(double, double)>;

/// Not a multiple of any panel's width.
constexpr std::size_t size = 523;

ColumnFiller filler_of(const Entry& entry) {
  return [entry](std::size_t column, std::span<double> out) {
    for (std::size_t i = 0; i < out.size(); ++i) {
      out[i] = entry(static_cast<double>(column + i) / size, static_cast<double>(column) / size);
    }
    out[0] += 1e-6;
  };
}

std::vector<double> some_normals() {
  std::vector<double> z(size);
  NumpyGenerator(1).fill_normal(z);
  return z;
}

std::vector<double> by_the_textbook(const ColumnFiller& fill, const std::vector<double>& z) {
  std::vector<std::vector<double>> factor(size, std::vector<double>(size));
  std::vector<double> x(size);
  for (std::size_t j = 0; j < size; ++j) {
    double* column = factor[j].data();
    fill(j, std::span(factor[j]).subspan(j));
    for (std::size_t k = 0; k < j; ++k) {
      const double* earlier = factor[k].data();
      for (std::size_t i = j; i < size; ++i) column[i] -= earlier[i] * earlier[j];
    }
    const double root = std::sqrt(column[j]);
    for (std::size_t i = j; i < size; ++i) {
      column[i] /= root;
      x[i] += column[i] * z[j];
    }
  }
  return x;
}

TEST(PanelCholesky, AgreesWithTheTextbookAtEveryRank) {
  const std::vector<Entry> kernels{
      [](double s, double t) { return s == t ? 1 + t : 0; },
      [](double s, double t) { return s * t * std::exp(t - s); },
      [](double s, double t) { return (1 + s * t) * std::exp(-50 * (s - t) * (s - t)); },
      [](double s, double t) { return s * t * std::exp(std::cos(100 * (s - t))); },
      [](double s, double t) { return std::max(0.0, 0.3 - (s - t)); },
  };
  const std::vector<double> z = some_normals();
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const ColumnFiller fill = filler_of(kernels[i]);
    const std::vector<double> expected = by_the_textbook(fill, z);
    for (const Compression compression : {Compression::off, Compression::on}) {
      std::vector<double> x(size, 7.0);
      ASSERT_TRUE(panel_cholesky_times(fill, z, x, compression)) << i;
      EXPECT_THAT(x, testing::Pointwise(testing::DoubleNear(1e-6), expected)) << i;
    }
  }
}

TEST(PanelCholesky, FailsOnANegativePivotFarDown) {
  const ColumnFiller fill =
      filler_of([](double s, double t) { return s == t && t > 0.9 ? 0.9 : 1; });
  std::vector<double> x(size);
  EXPECT_FALSE(panel_cholesky_times(fill, some_normals(), x, Compression::on));
  EXPECT_FALSE(panel_cholesky_times(fill, some_normals(), x, Compression::off));
}

TEST(Covariance, FailsWhenNoMethodCanFactoriseIt) {
  std::vector<double> lags(size);
  lags[0] = 1;
  lags[1] = 0.6;  // Its eigenvalues reach down to 1 - 2 * 0.6.
  std::vector<double> x(size);
  EXPECT_FALSE(Covariance(std::vector{Term{lags}}, size, 1e-6).cholesky_times(some_normals(), x));
  EXPECT_TRUE(Covariance(std::vector{Term{lags}}, size, 0.3).cholesky_times(some_normals(), x));
}

TEST(Tinycast, CallsARowIllConditionedOnlyIfItsCovarianceIsHuge) {
  const auto shard = make_tinycast({.recipe = "tinycast", .shard = 1});
  ASSERT_EQ(shard->formula(364), "linear(10) * linear(10) + matern32(0.1)");
  for (std::uint64_t row = 0; row <= 364; ++row) {
    EXPECT_EQ(shard->is_ill_conditioned(row), row == 364) << row;
  }
  EXPECT_FALSE(shard->is_ill_conditioned(62'499));
}

TEST(Tinycast, CanBeCancelledWhileItSkipsRows) {
  const auto shard = make_tinycast({.recipe = "tinycast"});
  constexpr std::uint64_t last_of_a_chunk = 43'750 + 2047;
  std::vector<float> row(4096);
  bool cancel = false;
  bool finished = false;
  const auto on_progress = [&](const Progress& /*progress*/) {
    if (cancel) fail("cancelled");
  };
  const auto generate = [&](const Task& task) {
    cancel = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));  // Until progress is due.
    finished = shard->generate(last_of_a_chunk, row, task);
  };
  EXPECT_THROW(os::as_task({1, on_progress}, "generating", generate), Error);
  EXPECT_FALSE(finished);
}

TEST(Blas, GivesBackTheThreadCountWhenTheLastTurnEnds) {
  const os::Library library("libopenblas.so.0", "");
  int (*get_threads)() = nullptr;
  void (*set_threads)(int) = nullptr;
  library.bind(get_threads, "openblas_get_num_threads");
  library.bind(set_threads, "openblas_set_num_threads");
  set_threads(3);
  const int before = get_threads();
  {
    const Blas turn(1);
    EXPECT_EQ(get_threads(), 1);
  }
  EXPECT_EQ(get_threads(), before);
}

TEST(Blas, AdmitsOneCallerAtATimeIfMemoryIsShort) {
  std::atomic<int> inside = 0;
  os::parallel_for(16, {4}, {}, [&](std::size_t, const Task& /*task*/) {
    const Blas turn(UINT64_MAX);
    EXPECT_EQ(++inside, 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    --inside;
  });
}

}  // namespace
}  // namespace shardwise::corpus
