#include "base/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utf8.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <numeric>
#include <utility>
#include <vector>

#include "base/fail.hpp"

namespace shardwise {
namespace {

constexpr char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }

std::string from_utf16(std::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) fail("its UTF-16 text ends in the middle of a character.");
  std::u16string units(bytes.size() / 2, 0);
  std::memcpy(units.data(), bytes.data(), bytes.size());
  if (big_endian)
    std::ranges::transform(units, units.begin(),
                           [](char16_t unit) { return __builtin_bswap16(unit); });
  try {
    return utf8::utf16to8(units);
  } catch (const utf8::exception&) {
    fail("its UTF-16 text has half of a surrogate pair.");
  }
}

/// Controls, marks of direction, spaces of no width, and the two code points that XML forbids.
bool is_hidden(std::uint32_t code) {
  const auto within = [code](std::uint32_t low, std::uint32_t high) {
    return code >= low && code <= high;
  };
  return within(0x80, 0x9F) || code == 0x061C || code == 0x200B || within(0x200E, 0x200F) ||
         within(0x2028, 0x202E) || within(0x2066, 0x2069) || code == 0xFEFF ||
         within(0xFFFE, 0xFFFF);
}

/// The fewest letters to insert, remove or replace to turn one into the other.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t replaced = diagonal + (letter == to[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({replaced, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string format_shape(const Shape& shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  constexpr std::array units{"kB", "MB", "GB", "TB", "PB", "EB"};
  double value = static_cast<double>(bytes) / 1000;
  std::size_t unit = 0;
  for (; value >= 999.95; value /= 1000) ++unit;
  return fmt::format("{:.1f} {}", value, units.at(unit));
}

std::string format_count(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 80;
  return fmt::format("'{}{}'", printable(text.substr(0, longest)),
                     text.size() > longest ? "..." : "");
}

std::string list_excerpts(const std::vector<std::string>& texts, std::size_t most) {
  std::string list;
  for (std::size_t i = 0; i < std::min(texts.size(), most); ++i) {
    list.append(i == 0 ? "" : ", ").append(excerpt(texts[i]));
  }
  if (texts.size() > most) list += fmt::format(" and {} more", texts.size() - most);
  return list;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t at = 0, end = 0; at <= text.size(); at = end + 1) {
    end = std::min(text.find(separator, at), text.size());
    parts.push_back(text.substr(at, end - at));
  }
  return parts;
}

std::optional<double> parse_real(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::optional<std::uint64_t> parse_unsigned(std::string_view text, int base) {
  std::uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::optional<std::uint64_t> parse_typed_number(std::string_view text) {
  text = trim(text);
  std::string digits(text.substr(text.starts_with('+') ? 1 : 0));
  std::erase(digits, '_');
  return parse_unsigned(digits);
}

std::string to_lower(std::string_view text) {
  std::string lowered(text);
  std::ranges::transform(lowered, lowered.begin(), lower);
  return lowered;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

bool has_extension(std::string_view name, std::string_view extension) {
  return name.size() >= extension.size() &&
         std::ranges::equal(name.substr(name.size() - extension.size()), extension, {}, lower);
}

bool is_utf8(std::string_view text) { return utf8::is_valid(text.begin(), text.end()); }

void append_utf8(std::string& text, char32_t code_point) {
  utf8::unchecked::append(code_point, std::back_inserter(text));
}

char32_t pop_utf8(std::string_view& text) {
  const char* next = text.data();
  const char32_t code_point = utf8::unchecked::next(next);
  text.remove_prefix(next - text.data());
  return code_point;
}

std::string decode_text(std::string bytes) {
  const bool big_endian = bytes.starts_with("\xFE\xFF");
  if (big_endian || bytes.starts_with("\xFF\xFE")) bytes = from_utf16(bytes, big_endian);
  std::string_view text = bytes;
  while (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  bytes.erase(0, bytes.size() - text.size());
  return bytes;
}

std::string printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }))
    return std::string(text);
  std::string shown;
  while (!text.empty()) {
    const std::string_view head = text.substr(0, 4);
    const bool is_valid = utf8::find_invalid(head.begin(), head.end()) != head.begin();
    const std::uint32_t code = is_valid ? pop_utf8(text) : static_cast<unsigned char>(head[0]);
    if (!is_valid) text.remove_prefix(1);
    if (!is_valid || code < 0x20 || code == 0x7F) {
      shown += fmt::format("\\x{:02x}", code);
    } else if (is_hidden(code)) {
      shown += fmt::format("\\u{:04x}", code);
    } else {
      shown.append(head.data(), text.data());
    }
  }
  return shown;
}

std::string shell_quote(std::string_view text) {
  const auto is_plain = [](char c) {
    return is_alphanumeric(c) || std::string_view("%+,-./:=@_").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  // What a terminal cannot show goes by number, in the $'...' form.
  const bool by_number = printable(text) != text;
  std::string word = by_number ? "$'" : "'";
  for (const char c : text) {
    if (by_number && !is_plain(c)) {
      word += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
    } else {
      word += c == '\'' ? std::string_view(R"('\'')") : std::string_view(&c, 1);
    }
  }
  return word + '\'';
}

std::string shell_path(std::string_view path) {
  return shell_quote(path.starts_with('-') ? "./" + std::string(path) : std::string(path));
}

std::string suggest(std::string_view word, std::span<const std::string_view> known) {
  if (known.empty()) return "There are no choices.";
  const std::string typed = to_lower(word);
  // A name that was shortened or lengthened ("num_series") counts as three slips at most.
  const auto distance = [&](std::string_view name) {
    const bool nested = typed.find(name) != std::string::npos ||
                        (typed.size() > 2 && name.find(typed) != std::string_view::npos);
    const std::size_t edits = edit_distance(typed, name);
    return std::pair(nested ? std::min<std::size_t>(edits, 3) : edits, !nested);
  };
  return printable(fmt::format("Did you mean '{}'? The choices are: {}.",
                               *std::ranges::min_element(known, {}, distance),
                               fmt::join(known, ", ")));
}

}  // namespace shardwise
