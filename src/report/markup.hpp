#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace shardwise {

/// A piece of HTML or SVG. Text becomes one only by being escaped, and tags come only from the
/// pattern of `Markup::of`, which is known at compile time. So a caller has nothing to forget.
class Markup {
  template <class T>
  using Argument =
      std::conditional_t<std::is_arithmetic_v<T> && !std::is_same_v<T, char>, T, std::string>;

 public:
  Markup() = default;
  template <class Text>
    requires std::is_convertible_v<const Text&, std::string_view>
  Markup(const Text& text) : source_(escape(text)) {}  // NOLINT(google-explicit-constructor)

  /// As `fmt::format`. Each argument is a number, text, or other markup.
  template <class... Args>
  static Markup of(fmt::format_string<Argument<Args>...> pattern, const Args&... args) {
    Markup made;
    made.source_ = fmt::format(pattern, argument(args)...);
    return made;
  }

  Markup& operator+=(const Markup& more) {
    source_ += more.source_;
    return *this;
  }
  friend Markup operator+(Markup first, const Markup& second) {
    first += second;
    return first;
  }

  bool empty() const { return source_.empty(); }
  const std::string& source() const { return source_; }

 private:
  /// Keeps any bytes as text, in an element or a quoted attribute. What would be hidden, would
  /// reorder its neighbours or is not UTF-8 is spelled out, as "\x1b" or "\u202e".
  static std::string escape(std::string_view text);

  template <class T>
  static Argument<T> argument(const T& value) {
    if constexpr (std::is_arithmetic_v<Argument<T>>) {
      return value;
    } else {
      return Markup(value).source_;
    }
  }

  std::string source_;
};

}  // namespace shardwise
