#include "common.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "array/descr.hpp"
#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "formats/place.hpp"

namespace shardwise::cli {

std::string Arguments::summary() const {
  std::string text;
  for (const auto& [name, values] : values_) {
    if (name == "--threads" || name == "--backend") continue;
    text += text.empty() ? name : " " + name;
    for (const std::string& value : values) {
      if (!value.empty()) text += " " + shown(value);
    }
  }
  return text;
}

std::optional<std::string> Arguments::text(const std::string& name) const {
  return has(name) ? std::optional(at(name)) : std::nullopt;
}

std::optional<std::uint64_t> Arguments::number(const std::string& name, std::uint64_t least) const {
  if (!has(name)) return std::nullopt;
  const auto value = parse_typed_number(at(name));
  if (!value || *value < least) {
    fail("{} must be a whole number of at least {}, not {}.", name, least, excerpt(at(name)));
  }
  return value;
}

std::vector<std::string> Arguments::all(const std::string& name) const {
  if (!has(name)) return {};
  for (const std::string& value : values_.at(name)) {
    if (value.starts_with("--")) fail("{} lacks a value before {}.", name, printable(value));
  }
  return values_.at(name);
}

std::optional<double> Arguments::real(const std::string& name) const {
  if (!has(name)) return std::nullopt;
  const auto value = parse_real(at(name));
  if (!value || *value < 0) {
    fail("{} must be a finite number of at least 0, such as 1e-5, not {}.", name,
         excerpt(at(name)));
  }
  return value;
}

std::vector<std::uint64_t> Arguments::numbers(const std::string& name) const {
  std::vector<std::uint64_t> values;
  const std::string list = text(name).value_or("");
  for (const std::string_view spaced : split(list, ',')) {
    const std::string_view part = trim(spaced);
    if (part.empty()) continue;
    const auto value = parse_typed_number(part);
    if (!value)
      fail("{} must be positive whole numbers with commas between, not {}.", name, excerpt(list));
    values.push_back(*value);
  }
  return values;
}

std::vector<Parameter> source_parameters(std::vector<Parameter> others, Kind source) {
  others.insert(
      others.begin(),
      {source, "SOURCE", "A file, folder, quoted glob or ARCHIVE:KEY, here or at an address"});
  others.push_back({Kind::option, "--dtype", "Cast to this type, such as float16", "T"});
  others.push_back({Kind::flag, "--allow-overflow", "Let --dtype wrap or overflow, as NumPy does"});
  others.insert(
      others.end(),
      {{Kind::option, "--axis", "Join the files along this axis (default: 0)", "N"},
       {Kind::flag, "--stack", "Join them along a new axis, as time steps"},
       {Kind::option, "--select", "Only this box, as NumPy indexes it: '0:4,10:26'", "INDEX"},
       {Kind::option, "--raw", "The files have no header, and this type: uint16, '>f4'", "T"},
       {Kind::option, "--row-shape", "With --raw: the shape after the first axis", "A,B"},
       {Kind::option, "--offset", "With --raw: the bytes to skip in each file", "N"}});
  others.push_back(stored_as_parameter());
  others.push_back(allow_gaps_parameter());
  others.push_back(no_verify_parameter());
  return others;
}

Parameter stored_as_parameter() {
  return {Kind::option, "--stored-as", "The type of void data, such as bfloat16", "T"};
}

Parameter allow_gaps_parameter() {
  return {Kind::flag, "--allow-gaps", "Read numbered files although some are missing"};
}

Parameter no_verify_parameter() {
  return {Kind::flag, "--no-verify", "Do not test the data against what was recorded of it"};
}

OpenOptions open_options(const Arguments& arguments, const Execution& execution) {
  OpenOptions options{.allow_gaps = arguments.has("--allow-gaps"),
                      .execution = execution,
                      .verify = !arguments.has("--no-verify"),
                      .allow_overflow = arguments.has("--allow-overflow")};
  if (const auto name = arguments.text("--dtype")) options.dtype = DType::parse(*name);
  if (const auto name = arguments.text("--stored-as")) {
    const StoredType type = parse_stored_type(*name);
    if (!type.to_native.empty()) fail("--stored-as must be in native byte order.");
    options.stored_as = type.dtype;
  }
  if (const auto axis = arguments.text("--axis")) {
    const bool negative = axis->starts_with('-');
    const auto size = parse_typed_number(axis->substr(negative ? 1 : 0));
    if (!size || *size > max_axes)
      fail("--axis must be an axis, such as 2 or -1, not {}.", excerpt(*axis));
    options.axis = (negative ? -1 : 1) * static_cast<std::int64_t>(*size);
  }
  options.stack = arguments.has("--stack");
  options.select = arguments.text("--select");
  options.raw = arguments.text("--raw");
  if (arguments.has("--row-shape")) options.row_shape = arguments.numbers("--row-shape");
  options.offset = arguments.number("--offset");
  if (options.select && arguments.has("--seed"))
    fail("--seed verifies whole rows, so it cannot go with --select.\nUse --rows.");
  return options;
}

Parameter shard_dir_parameter() {
  return {Kind::option, "--shard-dir", "The folder (default: one in the temporary directory)", "D"};
}

std::string temporary_folder() {
  const char* chosen = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): no threads yet
  return chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
}

std::string shard_dir(const Arguments& arguments) {
  return arguments.text("--shard-dir")
      .value_or(os::join(temporary_folder(), fmt::format("shardwise-demo-{}", ::getuid())));
}

Device chosen_device(const Arguments& arguments) {
  return arguments.ranks().device(arguments.text("--backend").value_or("cpu"));
}

Json::Object spec_json(const ArraySpec& spec, Json::Object more) {
  more.insert(more.begin(),
              {{"shape", spec.shape}, {"dtype", spec.dtype.name()}, {"bytes", spec.bytes()}});
  return more;
}

Json::List left_out_json(const std::vector<LeftOut>& left_out) {
  Json::List list;
  for (const auto& [name, reason] : left_out)
    list.emplace_back(Json::Object{{"name", name}, {"reason", reason}});
  return list;
}

std::vector<std::string> left_out_lines(const std::vector<LeftOut>& left_out) {
  constexpr std::size_t most = 10;
  std::vector<std::string> lines;
  for (const auto& [name, reason] : std::span(left_out).first(std::min(left_out.size(), most)))
    lines.push_back(fmt::format("{}: {}", printable(name), reason));
  if (left_out.size() > most)
    lines.push_back(fmt::format("{} more, which --json lists", left_out.size() - most));
  return lines;
}

void add_left_out(const std::vector<LeftOut>& left_out, Outcome& outcome) {
  outcome.json.emplace_back("left_out", left_out_json(left_out));
  for (const std::string& line : left_out_lines(left_out))
    outcome.text += "left out  " + line + '\n';
}

void add_hidden(const std::vector<std::string>& hidden, Outcome& outcome) {
  outcome.json.emplace_back("hidden", hidden);
  if (hidden.empty()) return;
  std::vector<std::string> names;
  names.reserve(hidden.size());
  for (const std::string& path : hidden) names.emplace_back(os::file_name(path));
  outcome.warnings.push_back(
      fmt::format("these files are left in place, but loading the folder will not give them: {}.",
                  list_excerpts(names, 10)));
}

std::string describe(const ArraySpec& spec) {
  return fmt::format("{} {}, {}", format_shape(spec.shape), spec.dtype.name(),
                     format_bytes(spec.bytes()));
}

}  // namespace shardwise::cli
