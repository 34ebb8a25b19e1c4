#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"
#include "shardwise/recipe.hpp"

namespace shardwise::corpus {

// Everything that a recipe can set. The defaults are the "default" recipe, whose distribution is
// also TinyCast's. docs/recipes.md says what each value means.

/// The ends of a uniform draw.
struct Range {
  double low = 0;
  double high = 0;
  bool operator==(const Range&) const = default;
};

/// The ends of an integer draw, both included.
struct Counts {
  std::uint64_t least = 0;
  std::uint64_t most = 0;
  bool operator==(const Counts&) const = default;
};

/// What recipes may ask for. They keep every row finite, in float32 and through its normalisation.
namespace limits {
inline constexpr Range probability{0, 1};
inline constexpr Range level{-1e6, 1e6};
inline constexpr Range magnitude{0, 1e6};
inline constexpr Range positive{1e-6, 1e6};
inline constexpr Range period{2, 1e9};
inline constexpr Range share{0, 10};
inline constexpr Range rate{1e-6, 1};
inline constexpr Range steps{1, 1e6};
/// For the factor of an autoregression.
inline constexpr Range stable{-0.999, 0.999};
}  // namespace limits

/// A key of version 2, which the family or stage that reads it declares.
struct Setting {
  std::string_view key;
  Range value;
  Range allowed;
  /// Otherwise it is one number, which both ends of `value` hold.
  bool is_range;
  bool operator==(const Setting&) const = default;
};

constexpr Setting ranged(std::string_view key, double low, double high, Range allowed) {
  return {key, {low, high}, allowed, true};
}
constexpr Setting chance(std::string_view key, double value) {
  return {key, {value, value}, limits::probability, false};
}

struct Settings {
  std::string_view table;
  std::vector<Setting> keys;
  bool operator==(const Settings&) const = default;
};

/// Every table of version 2, with its defaults.
std::vector<Settings> default_tables();

enum class KernelKind : std::uint8_t {
  constant,            ///< c
  white,               ///< v where t = t', and 0 elsewhere
  linear,              ///< s^2 + t t'
  rbf,                 ///< exp(-d^2 / (2 l^2)), with d = |t - t'|
  rational_quadratic,  ///< (1 + d^2 / (2 a))^-a
  matern12,            ///< exp(-d / l)
  matern32,            ///< (1 + r) exp(-r), with r = sqrt(3) d / l
  matern52,            ///< (1 + r + r^2 / 3) exp(-r), with r = sqrt(5) d / l
  periodic,            ///< exp(-2 sin^2(pi d / (p / length)))
};

/// By `KernelKind`: the keys of a recipe's bank, and the names in a formula.
inline constexpr std::array<std::string_view, 9> kernel_names{
    "constant", "white",    "linear",   "rbf",     "rational_quadratic",
    "matern12", "matern32", "matern52", "periodic"};

struct Kernel {
  KernelKind kind = KernelKind::constant;
  double parameter = 1;
  bool operator==(const Kernel&) const = default;
};

std::vector<double> default_periods();
/// The same, with the commonest in real data four times.
std::vector<double> default_season_periods();
/// TinyCast's 38 kernels, in its order.
std::vector<Kernel> default_bank();

struct GpParameters {
  /// Always in the order of `KernelKind`.
  std::vector<Kernel> bank = default_bank();
  Counts kernels{1, 5};
  double product_probability = 0.5;
  /// May be 0, which leaves only the floor that a recursion needs.
  double jitter = 1e-6;
  double trend_probability = 0.5;
  Range trend_slope{-0.01, 0.01};
  Range trend_intercept{-0.1, 0.1};
  bool operator==(const GpParameters&) const = default;
};

struct SpikesParameters {
  Range baseline{-1, 1};
  /// By default from 16 to max(17, length / 8).
  std::optional<Counts> period{};
  /// By default from 4 to the period. A pulse is never wider than the period.
  std::optional<Counts> width{};
  Range height{0.5, 3};
  Range noise{0.01, 0.3};
  bool operator==(const SpikesParameters&) const = default;
};

struct TsiParameters {
  double trend_probability = 0.5;
  Range trend_slope{-2, 2};
  Range trend_growth{0.5, 2};
  double season_probability = 0.8;
  Counts seasons{1, 3};
  Range season_amplitude{0.5, 2};
  double noise_probability = 0.8;
  Range noise{0.05, 0.5};
  double outlier_probability = 0.2;
  /// By default from 1 to max(1, length / 100 - 1).
  std::optional<Counts> outliers{};
  Range outlier_size{3, 8};
  double shift_probability = 0.2;
  Counts shifts{1, 3};
  Range shift_size{0.5, 3};
  bool operator==(const TsiParameters&) const = default;
};

inline constexpr std::size_t families_of_version_1 = 3;

struct Parameters {
  static constexpr std::uint64_t min_length = 16;
  static constexpr std::uint64_t max_length = 65'536;

  std::string name = "default";
  std::uint64_t version = 1;
  std::uint64_t seed = 0;
  std::uint64_t length = 4096;
  std::uint64_t series = 62'500;
  /// Weights by `Family`. Their sum is positive, but need not be 1.
  std::array<double, family_count> mix{0.7, 0.15, 0.15};
  /// If given, every row is of this family, whatever the mix.
  std::optional<Family> family{};
  /// Of tsi's seasons, in steps. The bank has its own.
  std::vector<double> periods = default_periods();
  /// Drawn as exp(U(log low, log high)).
  Range scale_factor{0.05, 6};
  GpParameters gp{};
  SpikesParameters spikes{};
  TsiParameters tsi{};
  // Version 1 has none of these.
  std::vector<double> season_periods = default_season_periods();
  std::vector<Settings> tables = default_tables();
  bool operator==(const Parameters&) const = default;
};

/// A built-in recipe other than "tinycast", a TOML file or a table, with the options' overrides.
/// Validated.
Parameters resolve_parameters(const RecipeOptions& options);

/// Throws if the family is newer than the recipe.
void require_family(const Parameters& parameters, Family family);

/// The key "parameters" of recipe.json: all but the name, seed, length and number of series.
Json::Object parameters_record(const Parameters& parameters);

/// From the whole of recipe.json: "recipe", "seed", "length", "series_planned" and "parameters".
Parameters parameters_from_record(const Json& record);

// Parameters as a table of keys. A TOML file and recipe.json have the same keys and the same
// limits.

inline constexpr Counts length_limits{Parameters::min_length, Parameters::max_length};
inline constexpr Counts series_limits{1, 1'000'000'000'000};

/// Replaces the values that the table names. An error names the key, and leaves the file to the
/// caller, as it does the meaning of the key "base".
void read_table(const Json& table, Parameters& parameters);

/// Every key but "base", "name", "seed", "length" and "series".
Json::Object write_table(Parameters parameters);

/// Throws unless `value`, which `key` names, is a whole number within the limits.
std::uint64_t read_count(const Json& value, std::string_view key, Counts allowed);

}  // namespace shardwise::corpus
