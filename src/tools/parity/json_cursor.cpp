#include "tools/parity/json_cursor.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <limits>

#include "base/fail.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

constexpr bool is_plain(char c) {
  return c != '"' && c != '\\' && static_cast<unsigned char>(c) >= 0x20;
}

/// For a number that float64 cannot hold: whether that is because it is so large.
bool is_huge(std::string_view number) {
  const std::string_view mantissa = number.substr(0, number.find_first_of("eE"));
  const auto point = static_cast<double>(std::min(mantissa.find('.'), mantissa.size()));
  const double places = point - static_cast<double>(mantissa.find_first_of("123456789"));
  if (mantissa.size() == number.size()) return places > 0;
  const std::string_view exponent = number.substr(mantissa.size() + 1);
  const auto power = parse_real(exponent);
  return power ? places + *power > 0 : !exponent.starts_with('-');
}

}  // namespace

void JsonCursor::skip_space() {
  for (char c = here(); c == ' ' || c == '\n' || c == '\r' || c == '\t'; c = here()) ++at_;
}

bool JsonCursor::take(char wanted) {
  if (here() != wanted) return false;
  ++at_;
  return true;
}

bool JsonCursor::take(std::string_view word) {
  if (!text_.substr(at_).starts_with(word)) return false;
  at_ += word.size();
  return true;
}

bool JsonCursor::at_end() {
  skip_space();
  return at_ == text_.size();
}

JsonCursor::Type JsonCursor::peek() {
  skip_space();
  const char c = here();
  if (is_digit(c) || c == '-' || c == 'N' || c == 'I') return Type::number;
  if (c == '"') return Type::string;
  if (c == '[') return Type::list;
  if (c == '{') return Type::object;
  if (c == 't' || c == 'f') return Type::boolean;
  if (c == 'n') return Type::null;
  unexpected("a JSON value");
}

bool JsonCursor::boolean() {
  if (take("true")) return true;
  if (!take("false")) unexpected("a JSON value");
  return false;
}

void JsonCursor::digits() {
  if (!is_digit(here())) unexpected("a digit");
  while (is_digit(here())) ++at_;
}

std::string_view JsonCursor::number() {
  const std::size_t start = at_;
  const bool negative = take('-');
  if (is_digit(here())) {
    if (!take('0')) digits();
    if (take('.')) digits();
    if (take('e') || take('E')) {
      if (!take('+')) take('-');
      digits();
    }
  } else if (!take("Infinity") && (negative || !take("NaN"))) {
    at_ = start;
    unexpected("a JSON value");
  }
  return text_.substr(start, at_ - start);
}

char32_t JsonCursor::code_unit() {
  const std::string_view hex = text_.substr(at_, 4);
  const auto unit = parse_unsigned(hex, 16);
  if (!unit || hex.size() != 4) unexpected("a code of four hexadecimal digits");
  at_ += 4;
  return static_cast<char32_t>(*unit);
}

void JsonCursor::unescape(std::string& out) {
  constexpr std::string_view letters = "\"\\/bfnrt";
  constexpr std::string_view meanings = "\"\\/\b\f\n\r\t";
  if (const std::size_t which = letters.find(here()); which != std::string_view::npos) {
    out += meanings[which];
    ++at_;
    return;
  }
  if (!take('u')) unexpected("an escape, after the backslash,");
  char32_t code = code_unit();
  if (const std::size_t after = at_; (code & 0xFC00) == 0xD800 && take("\\u")) {
    const char32_t low = code_unit();
    if ((low & 0xFC00) == 0xDC00) {
      code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF);
    } else {
      at_ = after;
    }
  }
  append_utf8(out, code);
}

std::string_view JsonCursor::string(std::string& scratch) {
  const auto plain_run = [&] {
    const std::size_t start = at_;
    while (is_plain(here())) ++at_;
    return text_.substr(start, at_ - start);
  };
  ++at_;
  const std::string_view run = plain_run();
  if (take('"')) return run;
  scratch = run;
  while (!take('"')) {
    if (!take('\\')) unexpected("a closing quote");
    unescape(scratch);
    scratch += plain_run();
  }
  return scratch;
}

void JsonCursor::skip() {
  switch (peek()) {
    case Type::null:
      if (!take("null")) unexpected("a JSON value");
      break;
    case Type::boolean:
      boolean();
      break;
    case Type::number:
      number();
      break;
    case Type::string: {
      std::string scratch;
      string(scratch);
      break;
    }
    case Type::list:
      list([&] { skip(); });
      break;
    case Type::object:
      object([&](std::string_view /*name*/) { skip(); });
      break;
  }
}

bool JsonCursor::enter(char closer) {
  if (depth_ == Json::max_depth) {
    fail("it is nested deeper than the limit of {} levels.", Json::max_depth);
  }
  ++at_;
  skip_space();
  if (take(closer)) return false;
  ++depth_;
  return true;
}

bool JsonCursor::next(char closer) {
  skip_space();
  if (take(',')) return true;
  if (!take(closer)) unexpected(fmt::format("',' or '{}'", closer));
  --depth_;
  return false;
}

std::string_view JsonCursor::name(std::string& scratch) {
  skip_space();
  if (here() != '"') unexpected("a name in double quotes");
  const std::string_view found = string(scratch);
  skip_space();
  if (!take(':')) unexpected("':'");
  return found;
}

void JsonCursor::unexpected(std::string_view wanted) const {
  if (at_ == text_.size()) fail("{} was expected, but the file ends. It may be cut short.", wanted);
  std::string_view found = text_.substr(at_, 24);
  found = found.substr(0, found.find_first_of("\r\n"));
  // Where the limit splits a character, leave all of it out.
  while (found.size() > 1 && at_ + found.size() < text_.size() &&
         (text_[at_ + found.size()] & 0xC0) == 0x80) {
    found.remove_suffix(1);
  }
  fail("{} was expected, not {}.", wanted, found.empty() ? "the end of the line" : excerpt(found));
}

std::size_t JsonCursor::line() const {
  return 1 + static_cast<std::size_t>(std::ranges::count(text_.substr(0, at_), '\n'));
}

double number_value(std::string_view number) {
  double value = 0;
  // This reads "NaN" and "Infinity" too.
  if (std::from_chars(number.data(), number.data() + number.size(), value).ec == std::errc()) {
    return value;
  }
  value = is_huge(number) ? std::numeric_limits<double>::infinity() : 0.0;
  return number.starts_with('-') ? -value : value;
}

}  // namespace shardwise
