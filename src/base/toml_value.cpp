#include "base/toml_value.hpp"

#include <cmath>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace shardwise {

std::string text_of(const Json& value) {
  const auto* text = value.get_if<std::string>();
  return text != nullptr ? *text : value.dump();
}

std::string shown_value(const Json& value) {
  // JSON has no way to write inf and nan.
  if (const auto* real = value.get_if<double>()) return fmt::format("{}", *real);
  if (const auto* text = value.get_if<std::string>()) return "the text " + excerpt(*text);
  const std::string quoted = excerpt(value.dump());
  return quoted.substr(1, quoted.size() - 2);
}

std::uint64_t read_whole(const Json& value, std::string_view key, std::uint64_t least,
                         std::uint64_t most) {
  std::optional<std::uint64_t> number;
  if (const auto* integer = value.get_if<Json::Integer>()) number = parse_unsigned(integer->digits);
  // People write a million as 1e6. From 2**53 on, a double may not be the number that they wrote.
  if (const auto* real = value.get_if<double>();
      real != nullptr && *real >= 0 && *real < 0x1p53 && *real == std::floor(*real)) {
    number = static_cast<std::uint64_t>(*real);
  }
  if (!number || *number < least || *number > most) {
    fail("'{}' takes whole numbers from {} to {}, not {}.", key, least, most, shown_value(value));
  }
  return *number;
}

}  // namespace shardwise
