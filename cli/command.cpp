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

}  // namespace shardwise::cli
