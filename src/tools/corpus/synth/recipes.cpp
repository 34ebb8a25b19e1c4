// The built-in recipes and the defaults, and how a name, a file or a record becomes parameters.

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "base/toml.hpp"
#include "tools/corpus/synth/families/families.hpp"
#include "tools/corpus/synth/families/parts.hpp"
#include "tools/corpus/synth/parameters.hpp"
#include "tools/corpus/synth/stages.hpp"

namespace shardwise::corpus {
namespace {

constexpr std::array<std::string_view, 4> built_in_names{"default", "kernelsynth", "tinycast",
                                                         "pretrain"};

void add_kernels(std::vector<Kernel>& bank, KernelKind kind, const std::vector<double>& values) {
  for (const double value : values) bank.push_back({kind, value});
}

/// The distribution of Chronos's KernelSynth, whose bank has the period 4 three times.
Parameters kernelsynth() {
  std::vector<Kernel> bank;
  add_kernels(bank, KernelKind::constant, {1});
  add_kernels(bank, KernelKind::white, {0.1, 1});
  add_kernels(bank, KernelKind::linear, {0, 1, 10});
  add_kernels(bank, KernelKind::rbf, {0.1, 1, 10});
  add_kernels(bank, KernelKind::rational_quadratic, {0.1, 1, 10});
  add_kernels(bank, KernelKind::periodic,
              {24, 48, 96, 168, 336, 672, 7, 14, 30, 60, 365, 730, 4, 26, 52, 4, 6, 12, 4, 40, 10});
  return {.name = "kernelsynth",
          .length = 1024,
          .mix = {1, 0, 0},
          .gp = {.bank = std::move(bank), .jitter = 0, .trend_probability = 0}};
}

Parameters pretrain() {
  Parameters parameters;
  read_table(parse_toml(R"(
    version = 2
    name = "pretrain"
    mix = {calendar = 35, ets = 30, gp = 14, sarima = 10, ou = 5, tsi = 3, spikes = 3}
    gp.trend_probability = 0
    tsi.noise_probability = 1  # Or a few rows would be all zeros.
    [stages]
    modulation_probability = 0.15
    positive_probability = 0.1
    outlier_probability = 0.15
    count_probability = 0.1
    censoring_probability = 0.05
    hold_probability = 0.015
    rounding_probability = 0.015
    lift_probability = 0.15
  )"),
             parameters);
  return parameters;
}

std::optional<Parameters> built_in(std::string_view name) {
  if (name == "default") return std::make_optional<Parameters>();
  if (name == "kernelsynth") return kernelsynth();
  if (name == "pretrain") return pretrain();
  return std::nullopt;
}

/// Users' recipes of version 1 may have had the name "pretrain" before it was built in.
bool is_reserved(std::string_view name, std::uint64_t version) {
  const std::string plain = to_lower(trim(name));
  return std::ranges::count(built_in_names, plain) > 0 && (version > 1 || plain != "pretrain");
}

/// The name is printed in reports, where it must not pass for another.
void check_name(const Parameters& parameters, std::string_view key) {
  const std::string& name = parameters.name;
  if (is_reserved(name, parameters.version)) {
    fail("'{}' cannot be {}, which is a built-in recipe. Choose another.", key, excerpt(name));
  }
  const auto is_control = [](unsigned char c) { return c < 0x20 || c == 0x7F; };
  if (trim(name).empty() || std::ranges::any_of(name, is_control)) {
    fail("'{}' takes one line of text, not {}.", key, excerpt(name));
  }
}

Parameters base_of(const Json& table) {
  const Json* base = table.find("base");
  if (base == nullptr) return {};
  const auto* name = base->get_if<std::string>();
  std::optional<Parameters> parameters = name != nullptr ? built_in(*name) : std::nullopt;
  if (!parameters) {
    fail(R"('base' takes "default", "kernelsynth" or "pretrain", not {}.)",
         excerpt(name != nullptr ? *name : base->dump()));
  }
  return std::move(*parameters);
}

std::string name_from_path(std::string_view path, std::uint64_t version) {
  const std::string_view file = os::file_name(path);
  const std::string_view stem = file.substr(0, file.rfind('.'));
  if (stem.empty()) return std::string(file);
  return is_reserved(stem, version) ? fmt::format("{}.toml", stem) : std::string(stem);
}

std::string read_recipe_file(const std::string& path) {
  if (const std::optional<os::Status> status = os::status(path)) {
    if (status->type != os::FileType::regular) {
      fail_on(path, "is not a regular file. A recipe is a TOML file or a built-in name.");
    }
    if (std::optional<std::string> bytes = read_toml_file(path)) return std::move(*bytes);
  }
  if (path.find_first_of("./") != std::string::npos) {
    fail_on(ErrorKind::not_found, path,
            "does not exist. The built-in recipes are {}, {}, {} and {}.", built_in_names[0],
            built_in_names[1], built_in_names[2], built_in_names[3]);
  }
  fail("the recipe {} is unknown, and is not the path of a TOML file. {}", excerpt(path),
       suggest(path, built_in_names));
}

/// `path` gives the name, unless the table has one.
Parameters from_table(const Json& table, std::string_view path) {
  // That is what a failed copy leaves, and the default rows would hide the failure.
  if (table.as_object().empty()) fail("it is empty: it must set at least one key.");
  Parameters parameters = base_of(table);
  read_table(table, parameters);
  if (table.find("name") == nullptr) parameters.name = name_from_path(path, parameters.version);
  check_name(parameters, "name");
  return parameters;
}

Parameters from_options(const RecipeOptions& options) {
  if (options.table) {
    return within("the dict", "is not a valid recipe",
                  [&] { return from_table(Json::parse(*options.table), "custom"); });
  }
  const std::string& path = options.recipe;
  if (std::optional<Parameters> named = built_in(path)) {
    const auto file = named->version > 1 ? os::status(path) : std::nullopt;
    if (!file || file->type != os::FileType::regular) return std::move(*named);
    fail(
        "'{0}' is a built-in recipe, and also a file here.\nFor the file, write ./{0}. For the "
        "built-in recipe, rename the file.",
        path);
  }
  std::string bytes = read_recipe_file(path);
  return within(path, "is not a valid recipe",
                [&] { return from_table(parse_toml(std::move(bytes)), path); });
}

}  // namespace

std::vector<double> default_periods() {
  return {24, 48, 96, 168, 336, 672, 7, 14, 30, 60, 365, 730, 4, 26, 52, 6, 12, 40, 10};
}

std::vector<double> default_season_periods() {
  std::vector<double> periods = default_periods();
  for (const double common : {4, 7, 12, 24, 48, 52, 96, 168, 365})
    periods.insert(periods.end(), 3, common);
  std::ranges::sort(periods);
  return periods;
}

std::vector<Settings> default_tables() {
  std::vector<Settings> tables{{"shared", shared_settings()}};
  for (const FamilyInfo& family : families().subspan(families_of_version_1))
    tables.push_back({family.name, family.settings()});
  tables.push_back({"stages", stage_settings()});
  return tables;
}

std::vector<Kernel> default_bank() {
  using enum KernelKind;
  std::vector<Kernel> bank;
  add_kernels(bank, constant, {1});
  add_kernels(bank, linear, {0, 1, 10});
  for (const KernelKind kind : {rbf, rational_quadratic, matern12, matern32, matern52}) {
    add_kernels(bank, kind, {0.1, 1, 10});
  }
  add_kernels(bank, periodic, default_periods());
  return bank;
}

Parameters resolve_parameters(const RecipeOptions& options) {
  Parameters parameters = from_options(options);
  if (options.seed) parameters.seed = *options.seed;
  if (options.length) parameters.length = read_count(*options.length, "length", length_limits);
  if (options.series) parameters.series = read_count(*options.series, "series", series_limits);
  if (options.family) {
    require_family(parameters, *options.family);
    parameters.family = options.family;
  }
  return parameters;
}

Json::Object parameters_record(const Parameters& parameters) {
  return {{"parameters", write_table(parameters)}};
}

Parameters parameters_from_record(const Json& record) {
  Parameters parameters;
  read_table(record.at("parameters"), parameters);
  parameters.name = record.at("recipe").as_string();
  parameters.seed = read_count(record.at("seed"), "seed", {0, UINT64_MAX});
  parameters.length = read_count(record.at("length"), "length", length_limits);
  parameters.series = read_count(record.at("series_planned"), "series_planned", series_limits);

  std::optional<Parameters> named = built_in(parameters.name);
  if (!named || !is_reserved(parameters.name, parameters.version)) {
    check_name(parameters, "recipe");
    return parameters;
  }
  named->seed = parameters.seed;
  named->length = parameters.length;
  named->series = parameters.series;
  named->family = parameters.family;
  if (parameters != named) {
    fail("it names the built-in recipe {}, but its \"parameters\" are not that recipe's.",
         excerpt(parameters.name));
  }
  return parameters;
}

}  // namespace shardwise::corpus
