#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardwise/array.hpp"
#include "shardwise/device.hpp"

namespace shardwise::corpus {

/// Those from `calendar` on need a recipe of version 2.
enum class Family : std::uint8_t { gp, spikes, tsi, calendar, ets, sarima, ou };
inline constexpr std::size_t family_count = 7;

std::string_view family_name(Family family);
Family parse_family(std::string_view name);

struct RecipeOptions {
  /// "pretrain", "default", "kernelsynth", "tinycast", or the path of a TOML file.
  std::string recipe = "default";
  std::uint64_t shard = 0;
  /// These replace the recipe's own values. "tinycast" refuses any but its own.
  std::optional<std::uint64_t> seed{};
  std::optional<std::uint64_t> length{};
  std::optional<std::uint64_t> series{};
  /// Draw every row from this family.
  std::optional<Family> family{};
  /// In place of `recipe`: the keys of a TOML file, as a JSON object.
  std::optional<std::string> table{};
};

class DeviceSolver;
class Generator;

/// One shard of a synthetic corpus, whose rows are generated on demand. It is immutable, cheap to
/// copy, and safe to use from any thread and after a fork.
class Recipe {
 public:
  explicit Recipe(const RecipeOptions& options = {});
  explicit Recipe(std::shared_ptr<const Generator> generator) : generator_(std::move(generator)) {}

  /// The same recipe, with the recursions of its gp rows run on `device`, to the same bits. A
  /// device without float64 is refused, and so are "tinycast" and version 2.
  [[nodiscard]] Recipe on(const Device& device) const;
  [[nodiscard]] Device device() const;
  /// Of the memory in which those recursions are run.
  [[nodiscard]] Owner owner() const;

  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::uint64_t length() const;
  /// How many rows a shard is planned to have. Except in "tinycast", row numbers may go past it.
  [[nodiscard]] std::uint64_t series() const;

  /// float32 of shape (rows, length), not normalised. A row that fails to factorise is NaN, which
  /// happens only in "tinycast".
  [[nodiscard]] Array rows(RowRange rows) const;
  [[nodiscard]] Array rows(std::vector<std::uint64_t> rows) const;

  [[nodiscard]] Family family(std::uint64_t row) const;
  /// How the row is made, such as "(rbf(0.1) + periodic(24)) * linear(1), with a trend".
  [[nodiscard]] std::string formula(std::uint64_t row) const;
  [[nodiscard]] float scale_factor(std::uint64_t row) const;

  /// The recipe as JSON text, from which `from_record` makes it again anywhere.
  [[nodiscard]] std::string record() const;
  static Recipe from_record(const std::string& record);

  /// For the library's own use.
  [[nodiscard]] const Generator& generator() const { return *generator_; }

 private:
  std::shared_ptr<const Generator> generator_;
  std::shared_ptr<const DeviceSolver> solver_;  ///< Null on the CPU.
};

}  // namespace shardwise::corpus
