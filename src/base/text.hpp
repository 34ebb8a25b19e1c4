#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardwise/array.hpp"

namespace shardwise {

inline constexpr auto npos = std::string_view::npos;

/// As Python prints a tuple: "()", "(184,)", "(3, 4)".
std::string format_shape(const Shape& shape);
/// "512 B", "128.0 MB": decimal units, like those of the speeds beside them.
std::string format_bytes(std::uint64_t bytes);
/// "1 shard", "2 shards".
std::string format_count(std::uint64_t count, std::string_view noun);
/// The text with its control characters escaped, so that it cannot steer a terminal.
std::string printable(std::string_view text);
/// Text from a file, fit for a message: quoted, cut short, and with control characters escaped.
std::string excerpt(std::string_view text);
/// The text as one word of a shell command, which is safe to paste whatever the text holds.
std::string shell_quote(std::string_view text);
/// The same for a path, which no command will then take for a flag.
std::string shell_path(std::string_view path);
/// "'a', 'b' and 3 more"
std::string list_excerpts(const std::vector<std::string>& texts, std::size_t most);

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_alphanumeric(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}
/// Empty unless the whole text is decimal digits that fit.
std::optional<std::uint64_t> parse_unsigned(std::string_view text, int base = 10);
/// The same as people type it, and as Python's `int` takes it: " +4_000_000".
std::optional<std::uint64_t> parse_typed_number(std::string_view text);
/// Empty unless the whole text, but for surrounding spaces, is a finite number.
std::optional<double> parse_real(std::string_view text);
std::string to_lower(std::string_view text);
std::string_view trim(std::string_view text);
/// Empty parts are kept, so there is always at least one.
std::vector<std::string_view> split(std::string_view text, char separator);
/// `extension` is given in lower case, and matches in any.
bool has_extension(std::string_view name, std::string_view extension);

bool is_utf8(std::string_view text);
/// Half of a surrogate pair is encoded like any other code point, since Python's strings hold them.
void append_utf8(std::string& text, char32_t code_point);
/// Removes the first character, which must be valid UTF-8 or come from `append_utf8`.
char32_t pop_utf8(std::string_view& text);
/// A text file's bytes as UTF-8: drops a byte-order mark, and converts UTF-16.
std::string decode_text(std::string bytes);

/// What to say after "... is unknown.": the nearest of the names that are `known`, and all of them.
/// "Did you mean 'length'? The choices are: name, seed, length."
std::string suggest(std::string_view word, std::span<const std::string_view> known);

}  // namespace shardwise
