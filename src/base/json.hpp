#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace shardwise {

/// A JSON value. It keeps the order of keys, and integers beyond 64 bits. The `as_` functions throw
/// if the value has another type.
class Json {
 public:
  using List = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;
  struct Integer {
    std::string digits;  ///< With the sign, if negative.
  };

  /// How deeply input may be nested.
  static constexpr std::size_t max_depth = 200;

  // NOLINTBEGIN(google-explicit-constructor): values are written as literals
  Json() = default;
  Json(bool value) : value_(value) {}
  Json(double value) : value_(value) {}
  Json(Integer value) : value_(std::move(value)) {}
  Json(std::string value) : value_(std::move(value)) {}
  Json(std::string_view value) : value_(std::string(value)) {}
  Json(const char* value) : value_(std::string(value)) {}
  Json(List value) : value_(std::move(value)) {}
  Json(Object value) : value_(std::move(value)) {}
  template <std::integral T>
  Json(T value) : value_(Integer{std::to_string(value)}) {}
  template <class T>
  Json(const std::vector<T>& values) : value_(List(values.begin(), values.end())) {}
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  // NOLINTEND(google-explicit-constructor)

  /// Takes a file's bytes, in any encoding that `decode_text` knows.
  static Json parse(std::string bytes);

  /// Always valid JSON: a number that is not finite is null, and a stray byte is U+FFFD.
  [[nodiscard]] std::string dump() const;
  /// The same, indented, with a final newline.
  [[nodiscard]] std::string dump_file() const;

  template <class T>
  [[nodiscard]] const T* get_if() const {
    return std::get_if<T>(&value_);
  }
  [[nodiscard]] std::uint64_t as_unsigned() const;
  [[nodiscard]] std::vector<std::uint64_t> as_unsigned_list() const;
  [[nodiscard]] const std::string& as_string() const;
  [[nodiscard]] const List& as_list() const;
  [[nodiscard]] const Object& as_object() const;

  /// Null if this object lacks the key. Of repeated keys the last counts, as in Python.
  [[nodiscard]] const Json* find(std::string_view key) const;
  [[nodiscard]] const Json& at(std::string_view key) const;

 private:
  template <class T>
  const T& expect(std::string_view wanted) const;
  void write(std::string& out, int depth) const;

  std::variant<std::monostate, bool, Integer, double, std::string, List, Object> value_;
};

}  // namespace shardwise
