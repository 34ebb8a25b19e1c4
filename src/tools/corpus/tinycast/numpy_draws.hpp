#pragma once

#include <cmath>

#include "random/numpy_generator.hpp"
#include "tools/corpus/synth/draws.hpp"

namespace shardwise::corpus {

/// NumPy's stream and the C library's functions, as TinyCast used.
class NumpyDraws final : public Draws {
 public:
  explicit NumpyDraws(const NumpyGenerator& stream) : stream_(stream) {}

  [[nodiscard]] const NumpyGenerator& stream() const { return stream_; }

  double uniform(double low, double high) override { return stream_.uniform(low, high); }
  std::uint64_t integer(std::uint64_t low, std::uint64_t high) override {
    return stream_.integer(low, high);
  }
  std::vector<std::uint64_t> choose(std::uint64_t limit, std::uint64_t count) override {
    return stream_.choice_without_replacement(limit, count);
  }
  void normal(double scale, std::span<double> out) override {
    stream_.fill_normal(out);
    for (double& value : out) value *= scale;
  }
  void laplace(double scale, std::span<double> out) override {
    for (double& value : out) value = stream_.laplace(scale);
  }

  void exp(std::span<double> values) const override {
    for (double& value : values) value = std::exp(value);
  }
  void log(std::span<double> values) const override {
    for (double& value : values) value = std::log(value);
  }
  void sin(std::span<double> values) const override {
    for (double& value : values) value = std::sin(value);
  }

 private:
  NumpyGenerator stream_;
};

}  // namespace shardwise::corpus
