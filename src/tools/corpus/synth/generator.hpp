#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/fail.hpp"
#include "base/json.hpp"
#include "base/task.hpp"
#include "shardwise/recipe.hpp"

namespace shardwise::corpus {

struct Blueprint {
  std::string name;  ///< "default", "kernelsynth", "tinycast", or what the user's file says.
  std::string version;
  std::uint64_t shard = 0;
  std::uint64_t seed = 0;
  std::uint64_t length = 0;
  std::uint64_t series = 0;
  /// The highest row number that may be asked for.
  std::uint64_t last_row = 0;
  /// Whether every bit is promised on every machine.
  bool exact = true;
  bool has_gp_rows = true;
};

/// What makes a recipe's rows. Every function is thread-safe, and is given only valid row numbers.
class Generator {
 public:
  explicit Generator(Blueprint blueprint) : blueprint_(std::move(blueprint)) {}
  Generator(const Generator&) = delete;
  Generator& operator=(const Generator&) = delete;
  virtual ~Generator() = default;

  [[nodiscard]] const Blueprint& blueprint() const { return blueprint_; }

  /// Fills `out`, of the recipe's length, on the calling thread. False if the row fails to
  /// factorise.
  [[nodiscard]] virtual bool generate(std::uint64_t row, std::span<float> out,
                                      const Task& task) const = 0;
  /// Fills `out` with several rows, whose recursions `solver` runs together. Only an exact recipe
  /// can.
  virtual void generate_with(const DeviceSolver& /*solver*/,
                             std::span<const std::uint64_t> /*rows*/,
                             std::span<float> /*out*/) const {
    fail("the {} recipe runs on the cpu back end alone.", blueprint_.name);
  }
  [[nodiscard]] virtual Family family(std::uint64_t row) const = 0;
  [[nodiscard]] virtual std::string formula(std::uint64_t row) const = 0;
  /// Of the row that is written at `position`, which is its number unless rows were dropped.
  [[nodiscard]] virtual float scale_factor(std::uint64_t position) const = 0;
  /// Whether two sound factorisations of the row may differ by much more than usual.
  [[nodiscard]] virtual bool is_ill_conditioned(std::uint64_t /*row*/) const { return false; }
  /// The keys of recipe.json that are needed beyond those of the blueprint.
  [[nodiscard]] virtual Json::Object record() const = 0;

 private:
  Blueprint blueprint_;
};

}  // namespace shardwise::corpus
