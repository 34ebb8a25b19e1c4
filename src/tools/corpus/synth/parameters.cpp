#include "tools/corpus/synth/parameters.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "base/toml.hpp"
#include "tools/corpus/synth/recipe_table.hpp"

namespace shardwise::corpus {
namespace {

constexpr std::array<std::string_view, 3> built_in_names{"default", "kernelsynth", "tinycast"};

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

std::optional<Parameters> built_in(std::string_view name) {
  if (name == "default") return Parameters{};
  if (name == "kernelsynth") return kernelsynth();
  return std::nullopt;
}

bool is_reserved(std::string_view name) {
  return std::ranges::count(built_in_names, to_lower(trim(name))) > 0;
}

/// The name is printed in reports, where it must not pass for another.
void check_name(std::string_view name, std::string_view key) {
  if (is_reserved(name)) {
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
    fail(R"('base' takes "default" or "kernelsynth", not {}.)",
         excerpt(name != nullptr ? *name : base->dump()));
  }
  return std::move(*parameters);
}

std::string name_from_path(std::string_view path) {
  const std::string_view file = os::file_name(path);
  const std::string_view stem = file.substr(0, file.rfind('.'));
  if (stem.empty()) return std::string(file);
  return is_reserved(stem) ? fmt::format("{}.toml", stem) : std::string(stem);
}

std::string read_recipe_file(const std::string& path) {
  if (const std::optional<os::Status> status = os::status(path)) {
    if (status->type != os::FileType::regular) {
      fail_on(path, "is not a regular file. A recipe is a TOML file or a built-in name.");
    }
    if (std::optional<std::string> bytes = read_toml_file(path)) return std::move(*bytes);
  }
  if (path.find_first_of("./") != std::string::npos) {
    fail_on(ErrorKind::not_found, path, "does not exist. The built-in recipes are {}, {} and {}.",
            built_in_names[0], built_in_names[1], built_in_names[2]);
  }
  fail("the recipe {} is unknown, and is not the path of a TOML file. {}", excerpt(path),
       suggest(path, built_in_names));
}

Parameters from_file(const std::string& path) {
  std::string bytes = read_recipe_file(path);
  return within(path, "is not a valid recipe", [&] {
    const Json table = parse_toml(std::move(bytes));
    // That is what a failed copy leaves, and the default rows would hide the failure.
    if (table.as_object().empty()) fail("it is empty: it must set at least one key.");
    Parameters parameters = base_of(table);
    parameters.name = name_from_path(path);
    read_table(table, parameters);
    check_name(parameters.name, "name");
    return parameters;
  });
}

}  // namespace

std::vector<double> default_periods() {
  return {24, 48, 96, 168, 336, 672, 7, 14, 30, 60, 365, 730, 4, 26, 52, 6, 12, 40, 10};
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
  std::optional<Parameters> named = built_in(options.recipe);
  Parameters parameters = named ? std::move(*named) : from_file(options.recipe);
  if (options.seed) parameters.seed = *options.seed;
  if (options.length) parameters.length = read_count(*options.length, "length", length_limits);
  if (options.series) parameters.series = read_count(*options.series, "series", series_limits);
  if (options.family) parameters.family = options.family;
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

  if (!built_in(parameters.name)) {
    check_name(parameters.name, "recipe");
  } else if (parameters != resolve_parameters({.recipe = parameters.name,
                                               .seed = parameters.seed,
                                               .length = parameters.length,
                                               .series = parameters.series,
                                               .family = parameters.family})) {
    fail("it names the built-in recipe {}, but its \"parameters\" are not that recipe's.",
         excerpt(parameters.name));
  }
  return parameters;
}

}  // namespace shardwise::corpus
