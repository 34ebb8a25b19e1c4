// Parameters as a table of keys, read and written.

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
#include "base/text.hpp"
#include "base/toml.hpp"
#include "tools/corpus/synth/families/families.hpp"
#include "tools/corpus/synth/gp.hpp"

namespace shardwise::corpus {
namespace {

// The `list_` functions name each key once, with its limits, for a `Reader` or a `TableWriter`.

using BankLists = std::array<std::vector<double>, kernel_names.size()>;

template <class Table>
void list_bank(Table& table, BankLists& lists) {
  for (std::size_t index = 0; index < lists.size(); ++index) {
    const auto kind = static_cast<KernelKind>(index);
    Range allowed = limits::positive;
    if (kind == KernelKind::linear) allowed = limits::magnitude;
    if (kind == KernelKind::periodic) allowed = limits::period;
    table.key(kernel_names.at(index), lists.at(index), allowed);
  }
}

template <class Table>
void list_gp(Table& table, GpParameters& gp, BankLists& bank) {
  table.key("kernels", gp.kernels, Counts{1, 12});
  table.key("product_probability", gp.product_probability, limits::probability);
  table.key("jitter", gp.jitter, limits::magnitude);
  table.key("trend_probability", gp.trend_probability, limits::probability);
  table.key("trend_slope", gp.trend_slope, limits::level);
  table.key("trend_intercept", gp.trend_intercept, limits::level);
  table.whole_table("bank", bank, list_bank<Table>);
}

template <class Table>
void list_spikes(Table& table, SpikesParameters& spikes) {
  table.key("baseline", spikes.baseline, limits::level);
  table.key("period", spikes.period, Counts{2, Parameters::max_length});
  table.key("width", spikes.width, Counts{1, Parameters::max_length});
  table.key("height", spikes.height, limits::magnitude);
  table.key("noise", spikes.noise, limits::magnitude);
}

template <class Table>
void list_tsi(Table& table, TsiParameters& tsi) {
  table.key("trend_probability", tsi.trend_probability, limits::probability);
  table.key("trend_slope", tsi.trend_slope, limits::level);
  table.key("trend_growth", tsi.trend_growth, Range{-20, 20});
  table.key("season_probability", tsi.season_probability, limits::probability);
  table.key("seasons", tsi.seasons, Counts{1, 100});
  table.key("season_amplitude", tsi.season_amplitude, limits::magnitude);
  table.key("noise_probability", tsi.noise_probability, limits::probability);
  table.key("noise", tsi.noise, limits::magnitude);
  table.key("outlier_probability", tsi.outlier_probability, limits::probability);
  table.key("outliers", tsi.outliers, Counts{1, Parameters::max_length});
  table.key("outlier_size", tsi.outlier_size, Range{0, 1000});
  table.key("shift_probability", tsi.shift_probability, limits::probability);
  table.key("shifts", tsi.shifts, Counts{1, 1000});
  table.key("shift_size", tsi.shift_size, limits::magnitude);
}

template <class Table>
void list_mix(Table& table, std::array<double, family_count>& mix) {
  for (std::size_t index = 0; index < mix.size(); ++index) {
    const auto list = [&] { table.key(families()[index].name, mix.at(index), Range{0, 1e12}); };
    if (index < families_of_version_1) {
      list();
    } else {
      table.since_version_2(families()[index].name, list);
    }
  }
}

template <class Table>
void list_settings(Table& table, Settings& settings) {
  for (auto& [key, value, allowed, is_range] : settings.keys) {
    if (is_range) {
      table.key(key, value, allowed);
    } else if (table.key(key, value.low, allowed)) {
      value.high = value.low;
    }
  }
}

template <class Table>
void list_recipe(Table& table, Parameters& parameters, BankLists& bank) {
  table.key("family", parameters.family);
  // Periods that are given replace the inherited bank's too. A bank that is given comes later.
  if (table.key("periods", parameters.periods, limits::period)) {
    bank.back() = parameters.periods;
    if (parameters.version > 1) parameters.season_periods = parameters.periods;
  }
  table.key("scale_factor", parameters.scale_factor, limits::positive);
  table.whole_table("mix", parameters.mix, list_mix<Table>);
  table.table("gp", [&](Table& gp) { list_gp(gp, parameters.gp, bank); });
  table.table("spikes", [&](Table& spikes) { list_spikes(spikes, parameters.spikes); });
  table.table("tsi", [&](Table& tsi) { list_tsi(tsi, parameters.tsi); });
  table.since_version_2("season_periods", [&] {
    table.key("season_periods", parameters.season_periods, limits::period);
  });
  for (Settings& settings : parameters.tables) {
    table.since_version_2(settings.table, [&] {
      table.table(settings.table, [&](Table& inner) { list_settings(inner, settings); });
    });
  }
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

double read_number(const Json& value, std::string_view key, Range allowed) {
  double number = std::nan("");
  if (const auto* real = value.get_if<double>()) number = *real;
  if (const auto* integer = value.get_if<Json::Integer>()) {
    const std::string& digits = integer->digits;
    std::from_chars(digits.data(), digits.data() + digits.size(), number);
  }
  if (std::isnan(number) || number < allowed.low || number > allowed.high) {
    fail("'{}' takes numbers from {} to {}, not {}.", key, allowed.low, allowed.high,
         shown_value(value));
  }
  return number + 0.0;  // Some JSON tools drop the sign of a zero, so it must not matter.
}

/// [low, high], or one number for both.
template <class Ends, class Read>
Ends read_ends(const Json& value, std::string_view key, Ends allowed, const Read& read) {
  const auto* ends = value.get_if<Json::List>();
  if (ends != nullptr && ends->size() != 2) {
    fail("'{}' takes [low, high] or one number, not {}.", key, shown_value(value));
  }
  const auto low = read(ends != nullptr ? ends->front() : value, key, allowed);
  const auto high = read(ends != nullptr ? ends->back() : value, key, allowed);
  if (low > high) fail("'{}' is {}, but the low end must come first.", key, shown_value(value));
  return {low, high};
}

class Reader {
 public:
  /// It refers to both. The version may be read later, through it.
  Reader(const Json& table, const std::uint64_t& version) : table_(table), version_(version) {}

  template <class List>
  void since_version_2(std::string_view key, const List& list) {
    if (version_ > 1) return list();
    if (table_.find(key) != nullptr)
      fail("'{}{}' needs version = 2, above the first [table].", path_, key);
  }

  const Json* find(std::string_view key) {
    known_.push_back(key);
    return table_.find(key);
  }

  /// Returns whether it changed `target`.
  template <class Value, class... Limits>
  bool key(std::string_view key, Value& target, Limits... allowed) {
    const Json* value = find(key);
    if (value != nullptr) read(*value, path_ + std::string(key), target, allowed...);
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
    Reader inner(*value, version_);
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
    constexpr std::array<std::string_view, 10> top_keys{
        "base",   "version", "season_periods", "name",    "seed",
        "length", "series",  "family",         "periods", "scale_factor"};
    for (const auto& [key, value] : table_.as_object()) {
      if (std::ranges::count(known_, key) > 0) continue;
      const bool misplaced = std::ranges::count(top_keys, key) > 0;
      fail("the key {} is unknown. {}{}", excerpt(path_ + key), suggest(key, known_),
           misplaced ? " To set it for the whole recipe, move it above the first [table]." : "");
    }
  }

 private:
  static void read(const Json& value, std::string_view key, std::uint64_t& out, Counts allowed) {
    out = read_count(value, key, allowed);
  }
  static void read(const Json& value, std::string_view key, double& out, Range allowed) {
    out = read_number(value, key, allowed);
  }
  static void read(const Json& value, std::string_view key, Range& out, Range allowed) {
    out = read_ends(value, key, allowed, read_number);
  }
  static void read(const Json& value, std::string_view key, Counts& out, Counts allowed) {
    out = read_ends(value, key, allowed, read_count);
  }
  static void read(const Json& value, std::string_view key, std::optional<Counts>& out,
                   Counts allowed) {
    read(value, key, out.emplace(), allowed);
  }
  static void read(const Json& value, std::string_view key, std::vector<double>& out,
                   Range allowed) {
    const auto* list = value.get_if<Json::List>();
    out.clear();
    for (const Json& item : list != nullptr ? std::span(*list) : std::span(&value, 1)) {
      out.push_back(read_number(item, key, allowed));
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
    const std::vector<std::string_view> names = family_names();
    if (std::ranges::count(names, name) == 0)
      fail("'{}' cannot be {}. {}", key, excerpt(name), suggest(name, names));
    out = parse_family(name);
  }

  const Json& table_;
  const std::uint64_t& version_;
  std::string path_;
  std::vector<std::string_view> known_;
};

class TableWriter {
 public:
  explicit TableWriter(std::uint64_t version) : version_(version) {}

  template <class List>
  void since_version_2(std::string_view /*key*/, const List& list) {
    if (version_ > 1) list();
  }

  template <class Value, class... Limits>
  bool key(std::string_view key, const Value& value, Limits... /*allowed*/) {
    write(key, value);
    return false;
  }

  template <class List>
  void table(std::string_view key, const List& list) {
    TableWriter inner(version_);
    list(inner);
    write(key, inner.take());
  }

  template <class Value>
  void whole_table(std::string_view key, Value& value, void (*list)(TableWriter&, Value&)) {
    table(key, [&](TableWriter& inner) { list(inner, value); });
  }

  Json::Object take() { return std::move(members_); }

 private:
  void write(std::string_view key, Json value) { members_.emplace_back(key, std::move(value)); }
  void write(std::string_view key, Range ends) { write(key, Json::List{ends.low, ends.high}); }
  void write(std::string_view key, Counts ends) { write(key, Json::List{ends.least, ends.most}); }
  void write(std::string_view key, Family family) { write(key, family_name(family)); }
  template <class Value>
  void write(std::string_view key, const std::optional<Value>& value) {
    if (value) write(key, *value);
  }

  std::uint64_t version_;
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

void require_family(const Parameters& parameters, Family family) {
  if (parameters.version > 1 || static_cast<std::size_t>(family) < families_of_version_1) return;
  fail("the family {} needs a recipe with version = 2, such as pretrain.", family_name(family));
}

std::uint64_t read_count(const Json& value, std::string_view key, Counts allowed) {
  return read_whole(value, key, allowed.least, allowed.most);
}

void read_table(const Json& table, Parameters& parameters) {
  Reader reader(table, parameters.version);
  reader.find("base");
  const std::uint64_t base_version = parameters.version;
  reader.key("version", parameters.version, Counts{1, 2});
  if (parameters.version < base_version) fail("its base needs version = {}.", base_version);
  reader.key("name", parameters.name);
  reader.key("seed", parameters.seed, Counts{0, UINT64_MAX});
  reader.key("length", parameters.length, length_limits);
  reader.key("series", parameters.series, series_limits);
  BankLists bank = lists_of(parameters.gp.bank);
  list_recipe(reader, parameters, bank);
  reader.refuse_other_keys();
  parameters.gp.bank = bank_of(bank);

  if (std::ranges::max(parameters.mix) == 0) fail("'mix' gives no family a weight above 0.");
  if (parameters.family) require_family(parameters, *parameters.family);
  if (parameters.season_periods.empty())
    fail("'season_periods', which by default are the 'periods', must not be empty.");
  if (parameters.gp.bank.empty()) fail("'gp.bank' has no kernels.");
  check_variance(parameters.gp);
}

Json::Object write_table(Parameters parameters) {
  TableWriter writer(parameters.version);
  writer.since_version_2("version", [&] { writer.key("version", parameters.version); });
  BankLists bank = lists_of(parameters.gp.bank);
  list_recipe(writer, parameters, bank);
  return writer.take();
}

}  // namespace shardwise::corpus
