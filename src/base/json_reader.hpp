#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace shardwise {

/// A value, or the start or the end of a list or an object. The views last until the next token.
struct JsonToken {
  enum class Type { null, boolean, number, string, list, object, end };

  Type type;
  /// A string's content, or a number or a boolean as it is written.
  std::string_view text;
  /// Its key, if it is a member of an object.
  std::string_view name;
  /// How many lists and objects enclose it. An `end` has the depth of its start.
  std::size_t depth;
};

/// Reads JSON as Python writes it, with NaN and Infinity, and builds no tree. After an error it
/// stands at the fault.
class JsonReader {
 public:
  /// `text` is UTF-8, and outlives the reader.
  explicit JsonReader(const std::string& text) : text_(text), strings_(new char[text.size() + 1]) {}

  /// Passes each token of the next value to `visit`, which returns false to stop early.
  void read(const std::function<bool(const JsonToken&)>& visit);
  /// Skips white space, and says whether the text has ended.
  [[nodiscard]] bool at_end();
  /// Throws "WANTED was expected", and quotes the token that is being visited, or else what is
  /// next.
  [[noreturn]] void unexpected(std::string_view wanted);

  /// Where the last token that was accepted ends.
  [[nodiscard]] std::size_t offset() const { return at_; }
  /// From 1. It counts the lines each time, so it is for messages.
  [[nodiscard]] std::size_t line() const;

 private:
  class Events;

  [[noreturn]] void unexpected_at(std::size_t offset, std::string_view wanted);
  [[nodiscard]] std::size_t next_token() const;

  std::string_view text_;
  /// Room for a key and its value, however long. Only the part that is used takes memory.
  std::unique_ptr<char[]> strings_;
  std::size_t at_ = 0;
};

/// The value of a number token. Too large is infinite, and too small is 0.
double number_value(std::string_view number);
/// Whether a number token has neither a fraction nor an exponent.
bool is_integer(std::string_view number);

/// Python writes half of a surrogate pair as an escape, which `JsonReader` would refuse. This turns
/// each into three bytes of its own, so that different strings stay different.
void unescape_lone_surrogates(std::string& text);

}  // namespace shardwise
