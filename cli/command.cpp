#include "command.hpp"

#include "base/fail.hpp"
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

}  // namespace shardwise::cli
