#include "tools/sweep/command/sweep_file.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "base/toml.hpp"
#include "tools/sweep/cohort.hpp"
#include "tools/sweep/engine.hpp"
#include "tools/sweep/runner.hpp"

namespace shardwise::sweep {
namespace {

constexpr std::string_view escaping = "For a brace itself, write {{ or }}.";

struct Piece {
  std::string_view text;
  bool is_placeholder = false;
};

std::vector<Piece> pieces_of(std::string_view whole, std::string_view key) {
  std::vector<Piece> pieces;
  for (std::string_view rest = whole; !rest.empty();) {
    std::size_t length = std::min(rest.find_first_of("{}"), rest.size());
    if (length > 0) {
      pieces.push_back({rest.substr(0, length)});
    } else if (rest.starts_with("{{") || rest.starts_with("}}")) {
      pieces.push_back({rest.substr(0, 1)});
      length = 2;
    } else {
      const std::size_t end = rest.find_first_of("{}", 1);
      if (rest.front() == '}' || end == std::string_view::npos || rest[end] != '}') {
        fail("'{}' has an unmatched brace, at {}.\n{}", key, excerpt(rest), escaping);
      }
      pieces.push_back({rest.substr(1, end - 1), true});
      length = end + 1;
    }
    rest.remove_prefix(length);
  }
  return pieces;
}

std::string without_nul(std::string word, std::string_view key) {
  if (word.find('\0') != std::string::npos) {
    fail("'{}' has a NUL character in {}, which no argument or path can.", key, excerpt(word));
  }
  return word;
}

/// Fills in `{name}` placeholders, in one pass: a value is never searched for more of them. `key`
/// says where in the file a text stands, for errors.
class Filler {
 public:
  /// `params` must outlive it. It throws rather than produce more than `room` bytes in all.
  Filler(const Json::Object& params, Paths paths, std::uint64_t room)
      : params_(params), paths_(std::move(paths)), room_(room) {}

  /// One argument, or a path.
  std::string word(std::string_view text, std::string_view key) {
    return without_nul(fill(text, key, false), key);
  }

  /// A list that is a whole argument becomes as many arguments as it has items.
  Argv words(const Argv& texts, std::string_view key) {
    Argv all;
    for (const std::string& text : texts) {
      const auto pieces = pieces_of(text, key);
      const Json* value =
          pieces.size() == 1 && pieces.front().is_placeholder ? find(pieces.front().text) : nullptr;
      if (const auto* list = value != nullptr ? value->get_if<Json::List>() : nullptr) {
        for (const Json& item : *list) all.push_back(without_nul(counted(text_of(item)), key));
      } else {
        all.push_back(word(text, key));
      }
    }
    return all;
  }

  /// Of a file, which may hold a list.
  std::string content(std::string_view text, std::string_view key) { return fill(text, key, true); }

  [[nodiscard]] std::uint64_t room() const { return room_; }

 private:
  std::string fill(std::string_view text, std::string_view key, bool takes_lists) {
    std::string filled = counted("");
    for (const auto& [piece, is_placeholder] : pieces_of(text, key)) {
      if (!is_placeholder) {
        filled += counted(std::string(piece));
      } else if (piece == "dir" || piece == "shared") {
        filled += counted(piece == "dir" ? paths_.own : paths_.shared);
      } else if (const Json* value = find(piece)) {
        if (!takes_lists && value->get_if<Json::List>() != nullptr) {
          fail("{} is a list, so in '{}' it must be a whole argument, and not part of {}.",
               excerpt(piece), key, excerpt(text));
        }
        filled += counted(text_of(*value));
      } else {
        std::vector<std::string_view> known{"dir", "shared"};
        for (const auto& param : params_) known.emplace_back(param.first);
        fail("'{}' asks for {}, which is not a parameter of the control. {}\n{}", key,
             excerpt(piece), suggest(piece, known), escaping);
      }
    }
    return filled;
  }

  [[nodiscard]] const Json* find(std::string_view name) const {
    const auto found = std::ranges::find(params_, name, &Json::Object::value_type::first);
    return found == params_.end() ? nullptr : &found->second;
  }

  /// Counts the text against the limit, and returns it.
  std::string counted(std::string text) {
    const std::uint64_t cost = text.size() + 8;  // An empty argument is not free.
    if (cost > room_) {
      fail("its cases are too large once their placeholders are filled in: the limit is 32 MiB.");
    }
    room_ -= cost;
    return text;
  }

  const Json::Object& params_;
  Paths paths_;
  std::uint64_t room_;
};

/// The parameters that the text asks for, which `dir` and `shared` are not.
std::set<std::string> placeholders_in(std::string_view text, std::string_view key) {
  std::set<std::string> names;
  for (const auto& [name, is_placeholder] : pieces_of(text, key)) {
    if (is_placeholder && name != "dir" && name != "shared") names.emplace(name);
  }
  return names;
}

constexpr std::size_t most_cases = 4096;
constexpr std::uint64_t most_filled = 32 * MiB;

constexpr auto top_keys = std::to_array<std::string_view>(
    {"command",      "metric", "control",     "case",      "grid",
     "prepare",      "report", "files",       "check",     "rejected_status",
     "wrong_status", "inputs", "environment", "device",    "counters",
     "freeze",       "warmup", "rounds",      "finalists", "confirm_rounds",
     "alpha",        "margin", "seed"});
constexpr auto case_keys = std::to_array<std::string_view>({"name", "params", "files"});
constexpr auto check_keys =
    std::to_array<std::string_view>({"command", "marker", "output", "expected", "rtol", "atol"});

template <class T>
const T& expect(const Json& value, std::string_view key, std::string_view wanted) {
  const T* held = value.get_if<T>();
  if (held == nullptr) fail("{} takes {}, not {}.", excerpt(key), wanted, excerpt(value.dump()));
  return *held;
}

bool is_scalar(const Json& value) {
  if (const auto* real = value.get_if<double>()) return std::isfinite(*real);
  return value.get_if<Json::List>() == nullptr && value.get_if<Json::Object>() == nullptr;
}

/// One table of the file. Its constructor refuses unknown keys.
class Section {
 public:
  Section(const Json& table, const std::string& name, std::span<const std::string_view> known)
      : table_(table), prefix_(name.empty() ? "" : name + '.') {
    for (const auto& [key, value] : expect<Json::Object>(table, name, "a table")) {
      if (std::ranges::count(known, key) > 0) continue;
      fail("the key {} is unknown. {}{}", excerpt(prefix_ + key), suggest(key, known),
           std::ranges::count(top_keys, key) > 0
               ? " To set it for the whole sweep, move it above the first [table]."
               : "");
    }
  }

  [[nodiscard]] std::optional<std::string> text(std::string_view key) const {
    const Json* value = table_.find(key);
    if (value == nullptr) return std::nullopt;
    const auto& held = expect<std::string>(*value, path(key), "text in quotes");
    if (held.empty()) fail("'{}' is empty.", path(key));
    return held;
  }

  [[nodiscard]] Argv list(std::string_view key) const {
    const Json* value = table_.find(key);
    if (value == nullptr) return {};
    Argv items;
    for (const Json& item : expect<Json::List>(*value, path(key), R"(a list, as in ["a", "b"])")) {
      if (!is_scalar(item)) {
        fail("'{}' takes text and finite numbers, not {}.", path(key), excerpt(item.dump()));
      }
      items.push_back(text_of(item));
    }
    return items;
  }

  [[nodiscard]] Argv command(std::string_view key) const {
    Argv words = list(key);
    if (words.empty() && table_.find(key) != nullptr) fail("'{}' is empty.", path(key));
    return words;
  }

  [[nodiscard]] std::optional<std::uint64_t> whole(std::string_view key, std::uint64_t least = 0,
                                                   std::uint64_t most = UINT64_MAX) const {
    const Json* value = table_.find(key);
    if (value == nullptr) return std::nullopt;
    return read_whole(*value, path(key), least, most);
  }

  [[nodiscard]] std::optional<double> real(std::string_view key) const {
    const Json* value = table_.find(key);
    if (value == nullptr) return std::nullopt;
    const auto number = parse_real(value->dump());
    if (!number || *number < 0) {
      fail("'{}' takes a finite number from 0 up, not {}.", path(key), excerpt(value->dump()));
    }
    return number;
  }

  [[nodiscard]] Json::Object members(std::string_view key) const {
    const Json* value = table_.find(key);
    return value == nullptr ? Json::Object() : expect<Json::Object>(*value, path(key), "a table");
  }

 private:
  [[nodiscard]] std::string path(std::string_view key) const { return prefix_ + std::string(key); }

  const Json& table_;
  std::string prefix_;
};

void read_files(const Section& section, Script& script) {
  constexpr auto taken = std::to_array<std::string_view>(
      {"", ".", "..", prepare_log, sample_log, report_log, check_log});
  for (const auto& [name, content] : section.members("files")) {
    if (name.find('/') != std::string::npos || printable(name) != name || name.size() > 200 ||
        std::ranges::count(taken, name) > 0) {
      fail("'files' takes plain file names other than those of the logs, not {}.", excerpt(name));
    }
    script.files[name] =
        expect<std::string>(content, "files." + name, "text (and a name with a dot needs quotes)");
  }
}

void read_check(const Json& table, Script& script, Tolerance& tolerance) {
  const Section check(table, "check", check_keys);
  script.check = check.command("command");
  script.marker = check.text("marker").value_or("");
  script.output = check.text("output").value_or("");
  script.expected = check.text("expected").value_or("");
  tolerance = {.rtol = check.real("rtol"), .atol = check.real("atol")};
  const bool compares = !script.output.empty() && !script.expected.empty();
  if (!compares &&
      (!(script.output + script.expected).empty() || tolerance.rtol || tolerance.atol)) {
    fail("to compare arrays, 'check' needs both 'output' and 'expected'.");
  }
  if (table.as_object().empty()) fail("'check' is empty.");
}

void read_cohort(const Section& top, Cohort& cohort) {
  cohort.metric = top.text("metric").value_or(cohort.metric);
  cohort.device = top.text("device").value_or(cohort.device);
  cohort.counters = top.list("counters");
  if (std::ranges::count(cohort.counters, "") > 0) fail("'counters' has an empty name.");
  cohort.environment = top.list("environment");
  for (const std::string& name : cohort.environment) {
    if (name.find('=') == std::string::npos) continue;
    fail("'environment' names variables, and cannot set {}.\nBegin the command with env for that.",
         excerpt(name.substr(0, name.find('='))));
  }
  for (const auto& [key, status] : {std::pair{"rejected_status", &cohort.rejected_status},
                                    {"wrong_status", &cohort.wrong_status}}) {
    if (const auto number = top.whole(key, 1, 255)) *status = static_cast<int>(*number);
  }
  if (cohort.wrong_status && cohort.wrong_status == cohort.rejected_status) {
    fail("'rejected_status' and 'wrong_status' must differ.");
  }
  Protocol& protocol = cohort.protocol;
  protocol.warmup = top.whole("warmup").value_or(protocol.warmup);
  protocol.rounds = top.whole("rounds").value_or(protocol.rounds);
  protocol.finalists = top.whole("finalists").value_or(protocol.finalists);
  protocol.confirm_rounds = top.whole("confirm_rounds").value_or(protocol.confirm_rounds);
  protocol.alpha = top.real("alpha").value_or(protocol.alpha);
  protocol.margin = top.real("margin").value_or(protocol.margin);
  protocol.seed = top.whole("seed").value_or(protocol.seed);
}

/// A parameter that only `inputs` names changes nothing that runs, so it is not among them.
std::set<std::string> used_by(const Script& script) {
  std::set<std::string> names;
  for (const auto& [key, texts] : {std::pair{"prepare", script.prepare},
                                   {"command", script.command},
                                   {"report", script.report},
                                   {"check", script.check},
                                   {"check", {script.marker, script.output, script.expected}}}) {
    for (const std::string& text : texts) names.merge(placeholders_in(text, key));
  }
  for (const auto& [name, content] : script.files) names.merge(placeholders_in(content, "files"));
  return names;
}

/// A parameter that no placeholder uses is refused, since the case would only be the control under
/// another name.
void set_params(FileCase& one, const Json::Object& params) {
  const std::set<std::string> used = used_by(one.script);
  for (const auto& [name, value] : params) {
    if (name == "dir" || name == "shared") {
      fail("no parameter can be named '{0}', since {{{0}}} is a folder of the sweep's.", name);
    }
    if (!used.contains(name)) {
      const std::vector<std::string_view> known(used.begin(), used.end());
      fail("the parameter {} of {} is unknown: no placeholder uses it. {}", excerpt(name),
           excerpt(one.name), known.empty() ? "" : suggest(name, known));
    }
    const auto* list = value.get_if<Json::List>();
    if (!(list != nullptr ? std::ranges::all_of(*list, is_scalar) : is_scalar(value))) {
      fail("the parameter {} of {} must be text, a finite number, true, false or a list of those.",
           excerpt(name), excerpt(one.name));
    }
    const auto place =
        std::ranges::lower_bound(one.params, name, {}, &Json::Object::value_type::first);
    if (place != one.params.end() && place->first == name) {
      place->second = value;
    } else {
      one.params.emplace(place, name, value);
    }
  }
}

/// The program gets what was typed. It is a number only if that is written the same way.
Json setting_value(const std::string& key, const std::string& text, const Json* replaced) {
  if (replaced != nullptr && replaced->get_if<std::string>() != nullptr) return text;
  std::optional<Json> value;
  try {
    value = parse_toml("value = " + text).at("value");
  } catch (const Error&) {
    value = text;
  }
  if (replaced != nullptr && replaced->get_if<Json::List>() != nullptr) {
    expect<Json::List>(*value, "--set " + key, R"(a list, as in ["a", "b"])");
    return *value;
  }
  return is_scalar(*value) && text_of(*value) == text ? *value : Json(text);
}

std::string label_of(const Json& value) {
  const auto* list = value.get_if<Json::List>();
  if (list == nullptr) return text_of(value);
  std::string label;
  for (const Json& item : *list) label += (&item == list->data() ? "" : " ") + text_of(item);
  return label;
}

Script fill(const Script& script, Filler& filler) {
  Script filled{.prepare = filler.words(script.prepare, "prepare"),
                .command = filler.words(script.command, "command"),
                .report = filler.words(script.report, "report"),
                .check = filler.words(script.check, "check"),
                .marker = filler.word(script.marker, "check.marker"),
                .output = filler.word(script.output, "check.output"),
                .expected = filler.word(script.expected, "check.expected"),
                .inputs = filler.words(script.inputs, "inputs")};
  for (const auto& [name, content] : script.files) {
    filled.files[name] = filler.content(content, "files");
  }
  return filled;
}

/// Collects the cases, within the limits, and makes sure that each can be filled in.
class CaseList {
 public:
  void add(FileCase one) {
    if (cases_.size() == most_cases) fail("it has more than the limit of {} cases.", most_cases);
    const std::uint64_t held = one.name.size() + Json(one.params).dump().size();
    Filler filler(one.params, symbolic_paths(), room_ - std::min(room_, held));
    const Script script = fill(one.script, filler);
    room_ = filler.room();
    if (script.command.empty() || script.command.front().empty()) {
      fail("the command of {} names no program.", excerpt(one.name));
    }
    // An empty check would pass whatever the case did.
    if (script.check.empty() != one.script.check.empty() ||
        script.marker.empty() != one.script.marker.empty() ||
        script.output.empty() != one.script.output.empty() ||
        script.expected.empty() != one.script.expected.empty()) {
      fail("the check of {} is empty once it is filled in.", excerpt(one.name));
    }
    cases_.push_back(std::move(one));
  }

  /// Every combination, with the last parameter changing fastest.
  void add_grid(const FileCase& base, const Json::Object& grid) {
    std::size_t points = grid.empty() ? 0 : 1;
    for (const auto& [name, values] : grid) {
      points *= expect<Json::List>(values, "grid." + name, "a list of values").size();
      if (points == 0) fail("{} has no values.", excerpt("grid." + name));
      if (points > most_cases) fail("its grid has more than the limit of {} cases.", most_cases);
    }
    for (std::size_t point = 0; point < points; ++point) {
      FileCase one{"", base.params, base.script};
      Json::Object params;
      std::size_t stride = points;
      for (const auto& [name, values] : grid) {
        const Json::List& list = values.as_list();
        stride /= list.size();
        const Json& value = params.emplace_back(name, list[point / stride % list.size()]).second;
        one.name += fmt::format("{}{}={}", one.name.empty() ? "" : ",", name, label_of(value));
      }
      set_params(one, params);
      add(std::move(one));
    }
  }

  std::vector<FileCase> take() { return std::move(cases_); }

 private:
  std::vector<FileCase> cases_;
  std::uint64_t room_ = most_filled;
};

FileCase read_control(const Section& top, Script script,
                      const std::map<std::string, std::string>& settings) {
  const Json table = top.members("control");
  const Section section(table, "control", case_keys);
  FileCase base{section.text("name").value_or("control"), {}, std::move(script)};
  read_files(section, base.script);
  const Json params = section.members("params");
  set_params(base, params.as_object());
  for (const auto& [key, text] : settings) {
    const Json value = setting_value(key, text, params.find(key));
    try {
      set_params(base, {{key, value}});
    } catch (const Error& error) {
      fail("in --set, {}", error.what());
    }
  }
  return base;
}

}  // namespace

Paths symbolic_paths() { return {"", "<shared>", "<dir>"}; }

Script FileCase::filled(const Paths& paths) const {
  Filler filler(params, paths, UINT64_MAX);
  return fill(script, filler);
}

SweepFile parse_sweep_file(std::string bytes, const std::map<std::string, std::string>& settings) {
  const Json table = parse_toml(std::move(bytes));
  const Section top(table, "", top_keys);
  SweepFile file;
  read_cohort(top, file.cohort);
  if (const Json* freeze = table.find("freeze")) {
    file.freeze = expect<bool>(*freeze, "freeze", "true or false");
  }

  Script script{.prepare = top.command("prepare"),
                .command = top.command("command"),
                .report = top.command("report"),
                .inputs = top.list("inputs")};
  if (script.command.empty()) {
    fail(
        R"(it has no 'command' above its first [table], as in command = ["./bench", "{{tile}}"].)");
  }
  read_files(top, script);
  const Json* check = table.find("check");
  if (check != nullptr && check->get_if<Json::Object>() != nullptr) {
    read_check(*check, script, file.tolerance);
  } else {
    script.check = top.command("check");
  }

  const FileCase base = read_control(top, std::move(script), settings);
  CaseList cases;
  cases.add(base);
  if (const Json* listed = table.find("case")) {
    for (const Json& entry : expect<Json::List>(*listed, "case", "tables, each under [[case]]")) {
      const Section section(entry, "case", case_keys);
      const auto name = section.text("name");
      if (!name) fail("a [[case]] has no 'name'.");
      FileCase one{*name, base.params, base.script};
      read_files(section, one.script);
      set_params(one, section.members("params"));
      cases.add(std::move(one));
    }
  }
  cases.add_grid(base, top.members("grid"));
  file.cases = cases.take();

  Cohort named = file.cohort;
  for (const FileCase& one : file.cases) named.cases.push_back({one.name});
  find_cases(named, {});  // So that what the engine would refuse is blamed on the file.
  return file;
}

}  // namespace shardwise::sweep
