#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shardwise {

/// The Python literals that .npy headers are made of.
struct Literal {
  enum class Kind { none, boolean, integer, string, tuple, list, dict };

  Kind kind = Kind::none;
  std::uint64_t number = 0;      ///< An integer, or a boolean as 0 or 1.
  std::string text{};            ///< A string, in UTF-8.
  std::vector<Literal> items{};  ///< A dict's keys and values alternate.
};

enum class Encoding { latin1, utf8 };

Literal parse_literal(std::string_view text, Encoding encoding);

/// A Python string literal for UTF-8 `text`, itself in ASCII.
std::string quote_literal(std::string_view text);

}  // namespace shardwise
