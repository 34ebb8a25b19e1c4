#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>
#include "array/literal.hpp"
#include "shardwise/dtype.hpp"

// "descr" is NumPy's word for an element type as an .npy header spells it.

namespace shardwise {

/// A change to `count` adjacent words of `width` bytes, at `offset` within each element.
struct Patch {
  enum class Action {
    swap,     ///< Reverse the word.
    zero,     ///< Clear it: it is padding.
    to_bool,  ///< Make it 0 or 1.
    negate,   ///< It is a native float: change its sign.
    nested,   ///< It is a record: apply `inner`.
  };

  Action action;
  std::uint64_t offset;
  std::uint64_t width;
  std::uint64_t count;
  std::vector<Patch> inner{};
};

struct StoredType {
  DType dtype;
  /// Turn stored elements into native ones.
  std::vector<Patch> to_native{};
  /// Give native elements of equal value the same bytes.
  std::vector<Patch> to_canonical{};
};

inline constexpr std::size_t max_axes = 64;
/// In the error for NumPy's object type.
inline constexpr std::string_view holds_objects =
    "it holds Python objects (a pickle), which are never loaded.";

/// A tuple of integers.
std::vector<std::uint64_t> parse_shape(const Literal& shape);
StoredType parse_descr(const Literal& descr);
/// What `DType::parse` takes.
StoredType parse_stored_type(std::string_view text);
/// The Python literal that stands for the type in an .npy header.
std::string format_descr(const DType& dtype);

/// Plain bytes, as NumPy saves the types that it does not know.
bool is_void(const DType& dtype);
/// Whether this names a type of PyTorch, ml_dtypes or safetensors that is known only by its bits,
/// such as float8_e8m0fnu. Such a type is opaque.
bool is_bit_type(std::string_view name);
/// Whether an .npy header cannot name it, as it cannot bfloat16.
bool is_saved_as_void(const DType& dtype);

/// Applies the patches to each of `count` elements, in place.
void apply_patches(std::span<const Patch> patches, std::byte* data, std::uint64_t count,
                   std::uint64_t itemsize);

}  // namespace shardwise
