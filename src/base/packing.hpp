#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/fail.hpp"
#include "shardwise/array.hpp"

// Messages between processes that run the same build on the same kind of machine. They are not a
// format, except for the preface that `OpenedArray::pack` writes.

namespace shardwise {

template <class T>
concept PlainData = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> &&
                    !std::is_array_v<T> && !std::is_same_v<T, std::string_view>;

class Packer {
 public:
  template <class... Values>
  Packer& put(const Values&... values) {
    (add(values), ...);
    return *this;
  }

  [[nodiscard]] std::string take() { return std::move(bytes_); }

 private:
  template <PlainData T>
  void add(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void add(std::string_view text) {
    add(text.size());
    bytes_ += text;
  }
  void add(const DType& dtype) { add(dtype.name()); }
  void add(const ArraySpec& spec) { put(spec.dtype, spec.shape); }
  template <class T>
    requires(!PlainData<std::optional<T>>)
  void add(const std::optional<T>& value) {
    add(value.has_value());
    if (value) add(*value);
  }
  template <class T>
  void add(const std::vector<T>& values) {
    if constexpr (PlainData<T>) {
      add(std::string_view(reinterpret_cast<const char*>(values.data()),
                           values.size() * sizeof(T)));
    } else {
      add(values.size());
      for (const T& value : values) add(value);
    }
  }

  std::string bytes_;
};

/// It refers to the message that it is given.
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  template <class T>
  T get() {
    return read(std::type_identity<T>());
  }
  template <class... Values>
  void get_into(Values&... values) {
    ((values = get<Values>()), ...);
  }
  [[nodiscard]] bool at_end() const { return rest_.empty(); }

 private:
  std::string_view next(std::size_t size) {
    if (size > rest_.size()) fail("a message from another process is cut short.");
    rest_.remove_prefix(size);
    return {rest_.data() - size, size};
  }

  template <PlainData T>
  T read(std::type_identity<T> /*type*/) {
    T value;
    std::memcpy(static_cast<void*>(&value), next(sizeof value).data(), sizeof value);
    return value;
  }
  std::string_view read(std::type_identity<std::string_view> /*type*/) {
    return next(get<std::size_t>());
  }
  std::string read(std::type_identity<std::string> /*type*/) {
    return std::string(get<std::string_view>());
  }
  DType read(std::type_identity<DType> /*type*/) { return DType::parse(get<std::string_view>()); }
  ArraySpec read(std::type_identity<ArraySpec> /*type*/) { return {get<DType>(), get<Shape>()}; }
  template <class T>
    requires(!PlainData<std::optional<T>>)
  std::optional<T> read(std::type_identity<std::optional<T>> /*type*/) {
    return get<bool>() ? std::optional(get<T>()) : std::nullopt;
  }
  template <class T>
  std::vector<T> read(std::type_identity<std::vector<T>> /*type*/) {
    std::vector<T> values;
    if constexpr (PlainData<T>) {
      const auto bytes = get<std::string_view>();
      values.resize(bytes.size() / sizeof(T));
      if (!values.empty()) {
        std::memcpy(static_cast<void*>(values.data()), bytes.data(), values.size() * sizeof(T));
      }
    } else {
      for (auto left = get<std::size_t>(); left > 0; --left) values.push_back(get<T>());
    }
    return values;
  }

  std::string_view rest_;
};

/// What a packed source or array begins with. array/packed.cpp reads them back.
enum class SourceTag : std::uint8_t {
  file,
  window,
  inflated,
  crc_checked,
  held_whole,
  remote,
  growing_file
};
enum class ArrayTag : std::uint8_t {
  stored,
  concatenation,
  strided,
  take,
  cast,
  capped,
  checked,
  absent,
  slabs,
  read_ahead
};

}  // namespace shardwise
