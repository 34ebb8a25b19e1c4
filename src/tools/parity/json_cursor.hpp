#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace shardwise {

/// Walks through JSON as Python writes it, one value at a time, and builds no tree. Unlike
/// `Json::parse` it takes NaN, Infinity, numbers beyond float64, lone surrogates, and several
/// values in a row. A copy is a bookmark. After an error it stands at the fault.
class JsonCursor {
 public:
  enum class Type { null, boolean, number, string, list, object };

  /// `text` is UTF-8, and outlives the cursor.
  explicit JsonCursor(std::string_view text) : text_(text) {}

  /// Whether only white space is left.
  [[nodiscard]] bool at_end();
  /// The type of the next value. Each reader below is for after this has named its type.
  [[nodiscard]] Type peek();

  bool boolean();
  /// The number as it is written.
  std::string_view number();
  /// The view is of the text or, if there are escapes, of `scratch`.
  std::string_view string(std::string& scratch);
  /// Passes any value, and checks its syntax.
  void skip();

  /// Calls `item()`, which must pass one value, for each item of a list.
  template <class Item>
  void list(const Item& item) {
    for (bool more = enter(']'); more; more = next(']')) item();
  }

  /// Calls `member(name)`, which must pass one value, for each member of an object.
  template <class Member>
  void object(const Member& member) {
    std::string scratch;
    for (bool more = enter('}'); more; more = next('}')) member(name(scratch));
  }

  /// The steps of `list` and `object`, for a caller that stops early. `enter` and `next` say
  /// whether there is another entry before `closer`.
  bool enter(char closer);
  bool next(char closer);
  std::string_view name(std::string& scratch);

  /// Throws "WANTED was expected", with what is there instead.
  [[noreturn]] void unexpected(std::string_view wanted) const;

  [[nodiscard]] std::size_t offset() const { return at_; }
  /// From 1. It counts the lines each time, so it is for messages.
  [[nodiscard]] std::size_t line() const;

 private:
  [[nodiscard]] char here() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  void skip_space();
  bool take(char wanted);
  bool take(std::string_view word);
  void digits();
  void unescape(std::string& out);
  char32_t code_unit();

  std::string_view text_;
  std::size_t at_ = 0;
  std::size_t depth_ = 0;
};

/// The value of what `JsonCursor::number` gave. Too large is infinite, and too small is 0.
double number_value(std::string_view number);

}  // namespace shardwise
