#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardwise/array.hpp"

// A Python pickle, read as data. Nothing is imported and nothing is called: a call is a value that
// records what would have been called, and with what.

namespace shardwise::torch {

inline constexpr std::uint64_t max_pickle_bytes = std::uint64_t{1} << 30;

struct Value {
  enum class Kind : std::uint8_t {
    none,
    boolean,
    integer,
    /// A float, or an integer beyond 64 bits.
    other_number,
    string,
    bytes,
    tuple,
    list,
    set,
    /// Also an `OrderedDict` or a `defaultdict`. Its items are keys and values in turn.
    dict,
    /// Its text is "module.name".
    global,
    /// Its items are the callable, the arguments, and whatever was put into the result.
    call,
    /// Its one item identifies something that is stored outside the pickle.
    persistent,
  };

  Kind kind = Kind::none;
  /// Its position among the pickle's values.
  std::uint32_t id = 0;
  std::int64_t number = 0;
  std::string_view text{};
  /// Values may be shared, may hold themselves, and may be nested to any depth.
  std::vector<const Value*> items{};
  /// What would have been passed to `__setstate__`, or null.
  const Value* state = nullptr;

  [[nodiscard]] bool is_sequence() const { return kind == Kind::tuple || kind == Kind::list; }
  /// The global that a call names. Empty for any other value.
  [[nodiscard]] std::string_view callee() const;
  /// What a dict, or the dict that is an object's state, has under the key. Null if it has nothing.
  [[nodiscard]] const Value* find(std::string_view key) const;

  // These throw if the value has another form.
  [[nodiscard]] const Value& at(std::string_view key) const;
  [[nodiscard]] std::uint64_t as_unsigned() const;
  [[nodiscard]] std::string_view as_string() const;
  /// The items of a tuple or a list that has at least so many.
  [[nodiscard]] std::span<const Value* const> as_sequence(std::size_t least = 0) const;
  /// From a tuple, a list or a `torch.Size`.
  [[nodiscard]] Shape as_shape() const;
};

class Pickle {
 public:
  /// Takes protocols 1 to 5.
  explicit Pickle(std::string bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;
  ~Pickle() = default;

  [[nodiscard]] const Value& root() const { return *root_; }
  [[nodiscard]] const std::deque<Value>& values() const { return values_; }

 private:
  class Machine;

  std::string bytes_;
  std::deque<std::string> globals_;
  std::deque<Value> values_;
  const Value* root_ = nullptr;
};

}  // namespace shardwise::torch
