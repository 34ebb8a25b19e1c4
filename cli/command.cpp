#include "command.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"

namespace shardwise::cli {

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

std::vector<std::uint64_t> Arguments::numbers(const std::string& name) const {
  std::vector<std::uint64_t> values;
  const std::string list = text(name).value_or("");
  for (std::size_t at = 0, end = 0; at < list.size(); at = end + 1) {
    end = std::min(list.find(',', at), list.size());
    const std::string_view part = trim(std::string_view(list).substr(at, end - at));
    if (part.empty()) continue;
    const auto value = parse_typed_number(part);
    if (!value)
      fail("{} must be positive whole numbers with commas between, not {}.", name, excerpt(list));
    values.push_back(*value);
  }
  return values;
}

}  // namespace shardwise::cli
