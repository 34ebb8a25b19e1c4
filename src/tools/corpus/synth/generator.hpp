#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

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
  /// Whether counts, and a floor at zero, are stored so that they come back exactly.
  bool keeps_counts = false;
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

// The recipes whose bytes are frozen: "pretrain", "default", "kernelsynth" and users' own.

inline constexpr std::string_view synth_version = "shardwise-synth/v1";
inline constexpr std::string_view synth_version_2 = "shardwise-synth/v2";

/// `options.recipe` is a built-in name other than "tinycast", or the path of a TOML file.
std::shared_ptr<const Generator> make_synth(const RecipeOptions& options);

/// From recipe.json: "recipe" (the name), "shard", "seed", "length", "series_planned", and what
/// `Generator::record` gave.
std::shared_ptr<const Generator> synth_from_record(const Json& record);

// TinyCast's four published shards, rebuilt with no GPU.

inline constexpr std::string_view tinycast_name = "tinycast";
inline constexpr std::string_view tinycast_version = "tinycast-synth-4096/v1";

/// Refuses an unknown shard, a family, and a seed, length or count other than the published one.
std::shared_ptr<const Generator> make_tinycast(const RecipeOptions& options);

}  // namespace shardwise::corpus
