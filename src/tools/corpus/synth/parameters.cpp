#include "tools/corpus/synth/parameters.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "base/toml.hpp"
#include "tools/corpus/synth/gp.hpp"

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

// The `list_` functions name each key once, with its limits, for a `Reader` or a `Writer`. The
// limits keep every row finite, in float32 and through its normalisation.

constexpr Range probability{0, 1};
constexpr Range level{-1e6, 1e6};
constexpr Range magnitude{0, 1e6};
constexpr Range positive{1e-6, 1e6};
constexpr Range period{2, 1e9};

/// By `Family`.
constexpr std::array<std::string_view, 3> family_keys{"gp", "spikes", "tsi"};
using BankLists = std::array<std::vector<double>, kernel_names.size()>;

template <class Table>
void list_bank(Table& table, BankLists& lists) {
  for (std::size_t index = 0; index < lists.size(); ++index) {
    const auto kind = static_cast<KernelKind>(index);
    Range limits = positive;
    if (kind == KernelKind::linear) limits = magnitude;
    if (kind == KernelKind::periodic) limits = period;
    table.key(kernel_names.at(index), lists.at(index), limits);
  }
}

template <class Table>
void list_gp(Table& table, GpParameters& gp, BankLists& bank) {
  table.key("kernels", gp.kernels, Counts{1, 12});
  table.key("product_probability", gp.product_probability, probability);
  table.key("jitter", gp.jitter, magnitude);
  table.key("trend_probability", gp.trend_probability, probability);
  table.key("trend_slope", gp.trend_slope, level);
  table.key("trend_intercept", gp.trend_intercept, level);
  table.whole_table("bank", bank, list_bank<Table>);
}

template <class Table>
void list_spikes(Table& table, SpikesParameters& spikes) {
  table.key("baseline", spikes.baseline, level);
  table.key("period", spikes.period, Counts{2, Parameters::max_length});
  table.key("width", spikes.width, Counts{1, Parameters::max_length});
  table.key("height", spikes.height, magnitude);
  table.key("noise", spikes.noise, magnitude);
}

template <class Table>
void list_tsi(Table& table, TsiParameters& tsi) {
  table.key("trend_probability", tsi.trend_probability, probability);
  table.key("trend_slope", tsi.trend_slope, level);
  table.key("trend_growth", tsi.trend_growth, Range{-20, 20});
  table.key("season_probability", tsi.season_probability, probability);
  table.key("seasons", tsi.seasons, Counts{1, 100});
  table.key("season_amplitude", tsi.season_amplitude, magnitude);
  table.key("noise_probability", tsi.noise_probability, probability);
  table.key("noise", tsi.noise, magnitude);
  table.key("outlier_probability", tsi.outlier_probability, probability);
  table.key("outliers", tsi.outliers, Counts{1, Parameters::max_length});
  table.key("outlier_size", tsi.outlier_size, Range{0, 1000});
  table.key("shift_probability", tsi.shift_probability, probability);
  table.key("shifts", tsi.shifts, Counts{1, 1000});
  table.key("shift_size", tsi.shift_size, magnitude);
}

template <class Table>
void list_mix(Table& table, std::array<double, 3>& mix) {
  for (std::size_t index = 0; index < mix.size(); ++index) {
    table.key(family_keys.at(index), mix.at(index), Range{0, 1e12});
  }
}

template <class Table>
void list_recipe(Table& table, Parameters& parameters, BankLists& bank) {
  table.key("family", parameters.family);
  // Periods that are given replace the inherited bank's too. A bank that is given comes later.
  if (table.key("periods", parameters.periods, period)) bank.back() = parameters.periods;
  table.key("scale_factor", parameters.scale_factor, positive);
  table.whole_table("mix", parameters.mix, list_mix<Table>);
  table.table("gp", [&](Table& gp) { list_gp(gp, parameters.gp, bank); });
  table.table("spikes", [&](Table& spikes) { list_spikes(spikes, parameters.spikes); });
  table.table("tsi", [&](Table& tsi) { list_tsi(tsi, parameters.tsi); });
}

BankLists lists_of(const std::vector<Kernel>& bank) {
  BankLists lists;
  for (const Kernel& kernel : bank) {
    lists.at(static_cast<std::size_t>(kernel.kind)).push_back(kernel.parameter);
  }
  return lists;
}

std::vector<Kernel> bank_of(const BankLists& lists) {
  std::vector<Kernel> bank;
  for (std::size_t kind = 0; kind < lists.size(); ++kind) {
    for (const double value : lists.at(kind)) {
      bank.push_back({static_cast<KernelKind>(kind), value});
    }
  }
  return bank;
}

double read_number(const Json& value, std::string_view key, Range limits) {
  double number = std::nan("");
  if (const auto* real = value.get_if<double>()) number = *real;
  if (const auto* integer = value.get_if<Json::Integer>()) {
    const std::string& digits = integer->digits;
    std::from_chars(digits.data(), digits.data() + digits.size(), number);
  }
  if (std::isnan(number) || number < limits.low || number > limits.high) {
    fail("'{}' takes numbers from {} to {}, not {}.", key, limits.low, limits.high,
         shown_value(value));
  }
  return number + 0.0;  // Some JSON tools drop the sign of a zero, so it must not matter.
}

/// [low, high], or one number for both.
template <class Ends, class Read>
Ends read_ends(const Json& value, std::string_view key, Ends limits, const Read& read) {
  const auto* ends = value.get_if<Json::List>();
  if (ends != nullptr && ends->size() != 2) {
    fail("'{}' takes [low, high] or one number, not {}.", key, shown_value(value));
  }
  const auto low = read(ends != nullptr ? ends->front() : value, key, limits);
  const auto high = read(ends != nullptr ? ends->back() : value, key, limits);
  if (low > high) fail("'{}' is {}, but the low end must come first.", key, shown_value(value));
  return {low, high};
}

class Reader {
 public:
  explicit Reader(const Json& table) : table_(table) {}

  const Json* find(std::string_view key) {
    known_.push_back(key);
    return table_.find(key);
  }

  /// Returns whether it changed `target`.
  template <class Value, class... Limits>
  bool key(std::string_view key, Value& target, Limits... limits) {
    const Json* value = find(key);
    if (value != nullptr) read(*value, path_ + std::string(key), target, limits...);
    return value != nullptr;
  }

  template <class List>
  void table(std::string_view key, const List& list) {
    const Json* value = find(key);
    if (value == nullptr) return;
    const std::string path = path_ + std::string(key);
    if (value->get_if<Json::Object>() == nullptr) {
      fail("'{0}' must be a table, as under [{0}], not {1}.", path, shown_value(*value));
    }
    Reader inner(*value);
    inner.path_ = path + '.';
    list(inner);
    inner.refuse_other_keys();
  }

  /// A table that inherits nothing: what it leaves out is absent.
  template <class Value>
  void whole_table(std::string_view key, Value& target, void (*list)(Reader&, Value&)) {
    table(key, [&](Reader& inner) {
      target = {};
      list(inner, target);
    });
  }

  void refuse_other_keys() const {
    constexpr std::array<std::string_view, 8> top_keys{
        "base", "name", "seed", "length", "series", "family", "periods", "scale_factor"};
    for (const auto& [key, value] : table_.as_object()) {
      if (std::ranges::count(known_, key) > 0) continue;
      const bool misplaced = std::ranges::count(top_keys, key) > 0;
      fail("the key {} is unknown. {}{}", excerpt(path_ + key), suggest(key, known_),
           misplaced ? " To set it for the whole recipe, move it above the first [table]." : "");
    }
  }

 private:
  static void read(const Json& value, std::string_view key, std::uint64_t& out, Counts limits) {
    out = read_count(value, key, limits);
  }
  static void read(const Json& value, std::string_view key, double& out, Range limits) {
    out = read_number(value, key, limits);
  }
  static void read(const Json& value, std::string_view key, Range& out, Range limits) {
    out = read_ends(value, key, limits, read_number);
  }
  static void read(const Json& value, std::string_view key, Counts& out, Counts limits) {
    out = read_ends(value, key, limits, read_count);
  }
  static void read(const Json& value, std::string_view key, std::optional<Counts>& out,
                   Counts limits) {
    read(value, key, out.emplace(), limits);
  }
  static void read(const Json& value, std::string_view key, std::vector<double>& out,
                   Range limits) {
    const auto* list = value.get_if<Json::List>();
    out.clear();
    for (const Json& item : list != nullptr ? std::span(*list) : std::span(&value, 1)) {
      out.push_back(read_number(item, key, limits));
    }
  }
  static void read(const Json& value, std::string_view key, std::string& out) {
    const auto* text = value.get_if<std::string>();
    if (text == nullptr) fail("'{}' takes text in quotes, not {}.", key, shown_value(value));
    out = *text;
  }
  static void read(const Json& value, std::string_view key, std::optional<Family>& out) {
    std::string name;
    read(value, key, name);
    const auto* found = std::ranges::find(family_keys, name);
    if (found == family_keys.end()) {
      fail("'{}' cannot be {}. {}", key, excerpt(name), suggest(name, family_keys));
    }
    out = static_cast<Family>(found - family_keys.begin());
  }

  const Json& table_;
  std::string path_;
  std::vector<std::string_view> known_;
};

class Writer {
 public:
  template <class Value, class... Limits>
  bool key(std::string_view key, const Value& value, Limits... /*limits*/) {
    write(key, value);
    return false;
  }

  template <class List>
  void table(std::string_view key, const List& list) {
    Writer inner;
    list(inner);
    write(key, inner.take());
  }

  template <class Value>
  void whole_table(std::string_view key, Value& value, void (*list)(Writer&, Value&)) {
    table(key, [&](Writer& inner) { list(inner, value); });
  }

  Json::Object take() { return std::move(members_); }

 private:
  void write(std::string_view key, Json value) { members_.emplace_back(key, std::move(value)); }
  void write(std::string_view key, Range ends) { write(key, Json::List{ends.low, ends.high}); }
  void write(std::string_view key, Counts ends) { write(key, Json::List{ends.least, ends.most}); }
  void write(std::string_view key, Family family) {
    write(key, family_keys.at(static_cast<std::size_t>(family)));
  }
  template <class Value>
  void write(std::string_view key, const std::optional<Value>& value) {
    if (value) write(key, *value);
  }

  Json::Object members_;
};

/// A product of many large or many small kernels can leave the range of float32.
void check_variance(const GpParameters& gp) {
  double largest = 2;  // From there on, a product is at least as large as a sum.
  double smallest = 1;
  for (const auto& [kind, parameter] : gp.bank) {
    if (has_lag_table(kind)) continue;
    const double variance = kind == KernelKind::linear ? parameter * parameter + 1 : parameter;
    largest = std::max(largest, variance);
    smallest = std::min(smallest, variance);
  }
  double high = 1;
  double low = 1;
  for (std::uint64_t count = 0; count < gp.kernels.most; ++count) {
    high *= largest;
    low *= smallest;
  }
  if (high > 1e30 || low + gp.jitter < 1e-30) {
    fail(
        "'gp.bank' with up to {} 'gp.kernels' can make a variance of {:.0e}, outside the limits "
        "of 1e-30 and 1e30. Use fewer kernels, or values nearer to 1.",
        gp.kernels.most, high > 1e30 ? high : low);
  }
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

std::uint64_t read_count(const Json& value, std::string_view key, Counts limits) {
  return read_whole(value, key, limits.least, limits.most);
}

void read_table(const Json& table, Parameters& parameters) {
  Reader reader(table);
  reader.find("base");
  reader.key("name", parameters.name);
  reader.key("seed", parameters.seed, Counts{0, UINT64_MAX});
  reader.key("length", parameters.length, length_limits);
  reader.key("series", parameters.series, series_limits);
  BankLists bank = lists_of(parameters.gp.bank);
  list_recipe(reader, parameters, bank);
  reader.refuse_other_keys();
  parameters.gp.bank = bank_of(bank);

  if (std::ranges::max(parameters.mix) == 0) fail("'mix' gives no family a weight above 0.");
  if (parameters.gp.bank.empty()) fail("'gp.bank' has no kernels.");
  check_variance(parameters.gp);
}

Json::Object write_table(Parameters parameters) {
  Writer writer;
  BankLists bank = lists_of(parameters.gp.bank);
  list_recipe(writer, parameters, bank);
  return writer.take();
}

}  // namespace shardwise::corpus
