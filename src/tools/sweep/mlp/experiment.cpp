#include "tools/sweep/mlp/cohort.hpp"

#include <algorithm>
#include <array>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "base/toml.hpp"

namespace shardwise::mlp {
namespace {

constexpr std::array<std::string_view, 8> setting_keys{"m",    "inner", "hidden", "tiles",
                                                       "seed", "up",    "down",   "mapping"};
constexpr std::array<std::string_view, 4> case_keys{"name", "up", "down", "mapping"};
constexpr std::array<std::pair<std::string_view, std::string_view>, 12> other_spellings{{
    {"rows", "m"},
    {"tokens", "m"},
    {"d", "inner"},
    {"dim", "inner"},
    {"d_model", "inner"},
    {"width", "inner"},
    {"h", "hidden"},
    {"n", "hidden"},
    {"d_ff", "hidden"},
    {"columns", "hidden"},
    {"tile_count", "tiles"},
    {"tile_mapping", "mapping"},
}};

struct Given {
  Json value;
  /// Where a path in it starts from.
  std::string folder;
};

/// By the key's own spelling.
using Values = std::map<std::string, Given>;

void add_value(Values& values, std::string_view typed, Given given,
               std::span<const std::string_view> known) {
  std::string key = to_lower(typed);
  std::ranges::replace(key, '-', '_');
  for (const auto& [other, own] : other_spellings) {
    if (key == other) key = own;
  }
  if (std::ranges::find(known, key) == known.end()) {
    fail("the key {} is unknown. {}", excerpt(typed), suggest(typed, known));
  }
  if (!values.emplace(key, std::move(given)).second) fail("{} is set twice.", key);
}

Values values_of(const Settings& settings) {
  Values values;
  for (const auto& [key, text] : settings) add_value(values, key, {text, ""}, setting_keys);
  return values;
}

Index number_or(const Values& values, const std::string& key, Index otherwise) {
  const auto found = values.find(key);
  if (found == values.end()) return otherwise;
  const std::string text = text_of(found->second.value);
  const auto number = parse_typed_number(text);
  if (!number || *number > max_size) {
    fail("{} must be a whole number from 0 to 2**63 - 1, not {}.", key, excerpt(text));
  }
  return static_cast<Index>(*number);
}

Variant amended(Variant variant, const Values& values, const Sizes& sizes) {
  for (const auto& [key, given] : values) {
    if (key == "name") variant.name = text_of(given.value);
    if (key == "up") variant.up = amend_plan(variant.up, text_of(given.value), sizes.up());
    if (key == "down") variant.down = amend_plan(variant.down, text_of(given.value), sizes.down());
    if (key == "mapping") variant.mapping = read_mapping(given.value, given.folder, sizes.tiles);
  }
  return variant;
}

Setup setup_of(const Values& values) {
  const Sizes usual;
  const Sizes sizes{number_or(values, "m", usual.rows), number_or(values, "inner", usual.inner),
                    number_or(values, "hidden", usual.hidden),
                    number_or(values, "tiles", usual.tiles)};
  check_sizes(sizes);
  Variant control = amended(default_control(sizes), values, sizes);
  if (const auto rule = broken_rule(control, sizes)) fail("the control cannot run: {}.", *rule);
  return {sizes, static_cast<std::uint64_t>(number_or(values, "seed", 0)), std::move(control)};
}

struct PlansFile {
  /// With those of a case that is called the control.
  Values settings;
  bool has_control = false;
  std::vector<Values> cases;
};

void add_cases(PlansFile& file, const Json& tables, const std::string& folder) {
  if (tables.get_if<Json::List>() == nullptr) fail("each case must begin with [[case]].");
  for (const Json& table : tables.as_list()) {
    Values values;
    for (const auto& [key, value] : table.as_object()) {
      add_value(values, key, {value, folder}, case_keys);
    }
    if (!values.contains("name")) fail("a case has no name.");
    if (text_of(values.at("name").value) != control_name) {
      file.cases.push_back(std::move(values));
      continue;
    }
    if (std::exchange(file.has_control, true)) fail("two cases are called the control.");
    values.erase("name");
    for (auto& [key, given] : values) add_value(file.settings, key, std::move(given), setting_keys);
  }
}

PlansFile parse_plans(std::string bytes, const std::string& folder) {
  std::vector<std::string_view> known(setting_keys.begin(), setting_keys.end());
  known.emplace_back("case");
  PlansFile file;
  const Json content = parse_toml(std::move(bytes));
  for (const auto& [key, value] : content.as_object()) {
    if (const std::string lower = to_lower(key); lower == "cases" || lower == "case") {
      add_cases(file, value, folder);
    } else {
      add_value(file.settings, key, {value, folder}, known);
    }
  }
  if (file.cases.empty() && !file.has_control) fail("it has no [[case]].");
  return file;
}

}  // namespace

Setup read_setup(const Settings& settings) { return setup_of(values_of(settings)); }

Experiment listed_experiment(CaseList list, const Settings& settings) {
  const Setup setup = read_setup(settings);
  return {setup, list_cases(list, setup.control, setup.sizes.tiles)};
}

Experiment read_experiment(const std::string& path, const Settings& settings) {
  auto bytes = read_toml_file(path);
  if (!bytes) fail_on(ErrorKind::not_found, path, "does not exist.");
  PlansFile file = within(path, "is not a file of plans",
                          [&] { return parse_plans(std::move(*bytes), os::parent(path)); });
  Values values = values_of(settings);
  values.merge(file.settings);
  Experiment experiment{within(path, "cannot be swept", [&] { return setup_of(values); }), {}};
  const Setup& setup = experiment.setup;
  if (file.has_control) experiment.cases.push_back(setup.control);
  for (const Values& one : file.cases) {
    experiment.cases.push_back(within(path,
                                      "has a bad case, " + excerpt(text_of(one.at("name").value)),
                                      [&] { return amended(setup.control, one, setup.sizes); }));
  }
  return experiment;
}

}  // namespace shardwise::mlp
