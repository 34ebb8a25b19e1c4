#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "tools/corpus/synth/draws.hpp"

namespace shardwise::test {

/// Draws from the standard library, which share no code with either recipe's.
class StandardDraws : public corpus::Draws {
 public:
  explicit StandardDraws(std::uint64_t seed = 0) : bits_(seed) {}

  double uniform(double low, double high) override {
    return low + (high - low) * std::uniform_real_distribution()(bits_);
  }
  std::uint64_t integer(std::uint64_t low, std::uint64_t high) override {
    return std::uniform_int_distribution(low, high - 1)(bits_);
  }
  std::vector<std::uint64_t> choose(std::uint64_t limit, std::uint64_t count) override {
    std::vector<std::uint64_t> all(limit);
    std::iota(all.begin(), all.end(), 0);
    std::shuffle(all.begin(), all.end(), bits_);
    all.resize(count);
    return all;
  }
  void normal(double scale, std::span<double> out) override {
    for (double& value : out) value = scale * std::normal_distribution()(bits_);
  }
  void laplace(double scale, std::span<double> out) override {
    for (double& value : out) {
      value = std::exponential_distribution()(bits_) * (integer(0, 2) == 0 ? -scale : scale);
    }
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
  std::mt19937_64 bits_;
};

}  // namespace shardwise::test
