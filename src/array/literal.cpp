#include "array/literal.hpp"

#include "base/fail.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

constexpr int max_depth = 32;

class LiteralParser {
 public:
  LiteralParser(std::string_view text, Encoding encoding) : rest_(text), encoding_(encoding) {}

  Literal parse() {
    Literal result = value(0);
    skip_blanks();
    if (!rest_.empty()) unexpected();
    return result;
  }

 private:
  using Kind = Literal::Kind;

  Literal value(int depth) {
    if (accept("(")) return container(Kind::tuple, ")", depth + 1);
    if (accept("[")) return container(Kind::list, "]", depth + 1);
    if (accept("{")) return container(Kind::dict, "}", depth + 1);
    if (accept("True")) return {.kind = Kind::boolean, .number = 1};
    if (accept("False")) return {.kind = Kind::boolean};
    if (accept("None")) return {};
    if (!rest_.empty() && is_digit(rest_.front())) return integer();
    accept("u");  // Python 2 wrote u'name'.
    if (accept("'")) return string('\'');
    if (accept("\"")) return string('"');
    unexpected();
  }

  Literal container(Kind kind, std::string_view closer, int depth) {
    if (depth > max_depth) fail("it is nested deeper than the limit of {} levels.", max_depth);
    Literal result{.kind = kind};
    result.items.reserve(kind == Kind::dict ? 6 : 2);
    while (!accept(closer)) {
      result.items.push_back(value(depth));
      if (kind == Kind::dict) {
        if (!accept(":")) unexpected();
        result.items.push_back(value(depth));
      }
      if (accept(",")) continue;
      if (!accept(closer)) unexpected();
      // With no comma, "(3)" is a number in parentheses.
      if (kind == Kind::tuple && result.items.size() == 1) return std::move(result.items.front());
      break;
    }
    return result;
  }

  Literal integer() {
    std::size_t length = 0;
    while (length < rest_.size() && is_digit(rest_[length])) ++length;
    if (length > 1 && rest_[0] == '0') {
      fail("the number {} begins with a zero, as digit grouping leaves it in (1,024, 8).",
           excerpt(rest_.substr(0, length)));
    }
    const auto number = parse_unsigned(rest_.substr(0, length));
    if (!number) fail("the number {} does not fit 64 bits.", excerpt(rest_.substr(0, length)));
    rest_.remove_prefix(length);
    accept("L");  // Python 2 wrote 3L.
    return {.kind = Kind::integer, .number = *number};
  }

  Literal string(char quote) {
    Literal result{.kind = Kind::string};
    for (char c = next(); c != quote; c = next()) {
      if (c == '\\') {
        append_utf8(result.text, escape());
      } else if (encoding_ == Encoding::latin1) {
        append_utf8(result.text, static_cast<unsigned char>(c));
      } else {
        result.text += c;
      }
    }
    return result;
  }

  /// The escapes that Python's `repr` writes.
  char32_t escape() {
    const char letter = next();
    if (letter == 'n') return '\n';
    if (letter == 'r') return '\r';
    if (letter == 't') return '\t';
    if (letter == '\\' || letter == '\'' || letter == '"') return static_cast<char32_t>(letter);
    const std::size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    const auto code = parse_unsigned(rest_.substr(0, digits), 16);
    if (!code || *code > 0x10FFFF || rest_.size() < digits) fail("a string has a bad escape.");
    rest_.remove_prefix(digits);
    return static_cast<char32_t>(*code);
  }

  char next() {
    if (rest_.empty()) unexpected();
    const char c = rest_.front();
    rest_.remove_prefix(1);
    return c;
  }

  void skip_blanks() {
    while (!rest_.empty() && (rest_[0] == ' ' || (rest_[0] >= '\t' && rest_[0] <= '\r'))) {
      rest_.remove_prefix(1);
    }
  }

  bool accept(std::string_view token) {
    skip_blanks();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void unexpected() const {
    if (rest_.empty()) fail("it ends too soon.");
    if (rest_.starts_with('-')) fail("it has a negative number at {}.", excerpt(rest_));
    fail("it cannot be understood at {}.", excerpt(rest_));
  }

  std::string_view rest_;
  Encoding encoding_;
};

}  // namespace

Literal parse_literal(std::string_view text, Encoding encoding) {
  if (encoding != Encoding::latin1 && !is_utf8(text)) fail("it is not valid UTF-8.");
  return LiteralParser(text, encoding).parse();
}

std::string quote_literal(std::string_view text) {
  std::string quoted = "'";
  while (!text.empty()) {
    const std::uint32_t code = pop_utf8(text);
    if (code == '\'' || code == '\\') quoted += '\\';
    if (code >= 0x20 && code < 0x7F) {
      quoted += static_cast<char>(code);
    } else {
      quoted += code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
    }
  }
  return quoted + "'";
}

}  // namespace shardwise
