#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace shardwise {

/// The element types whose values the library understands. Strings, dates, records and void are
/// `opaque`: they are moved, byte-swapped and digested, but never cast.
enum class Scalar : std::uint8_t {
  opaque,
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float8_e4m3fn,
  float8_e5m2,
  float16,
  bfloat16,
  float32,
  float64,
  long_double,
  complex64,
  complex128,
  complex_long_double,
};

/// The type of an array's elements, always in native byte order.
class DType {
 public:
  /// Any scalar but `opaque`.
  DType(Scalar scalar);  // NOLINT(google-explicit-constructor): a scalar is a dtype

  /// Takes a name ("float32", "bfloat16"), a NumPy type string ("f4", "<U8", "M8[ns]") or a field
  /// list as an .npy header spells it. A byte order in the text is ignored.
  static DType parse(std::string_view text);

  [[nodiscard]] Scalar scalar() const noexcept { return scalar_; }
  [[nodiscard]] std::size_t itemsize() const noexcept { return itemsize_; }
  /// "float32" for a scalar; the type string or field list of an opaque type. `parse` takes it.
  [[nodiscard]] std::string name() const;

  friend bool operator==(const DType&, const DType&) = default;

 private:
  friend class DescrParser;
  DType(std::size_t itemsize, std::string opaque_name);

  Scalar scalar_;
  std::size_t itemsize_;
  std::string opaque_name_;
};

}  // namespace shardwise
