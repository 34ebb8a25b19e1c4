#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/torch/pickle.hpp"
#include "shardwise/array.hpp"

// What the pickle of a `torch.save` file means: tensors and other values, with dotted names.

namespace shardwise::torch {

inline constexpr std::size_t max_name_bytes = 4096;

/// A strided view of a storage. The offset and the strides count elements.
struct Tensor {
  std::string name{};
  /// The key of its member in the zip.
  std::string storage{};
  DType dtype = Scalar::uint8;
  std::uint64_t offset = 0;
  Shape shape{};
  std::vector<std::uint64_t> strides{};
  /// Its values are the conjugates, or the negatives, of those that are stored.
  bool is_conjugated = false;
  bool is_negated = false;
};

struct Skipped {
  std::string name;
  /// "a sparse tensor"
  std::string what;
  /// How to make it readable. Empty unless it holds array data.
  std::string_view advice{};
};

/// A value that is not in any container has an empty name.
struct Contents {
  std::vector<Tensor> tensors;
  std::vector<Skipped> skipped;
  /// The file is one tensor, with nothing around it.
  bool is_bare = false;
};

Contents find_contents(const Pickle& pickle);

/// The type that a global such as `torch.float32` names, if it is one that is read.
std::optional<DType> dtype_of(const Value& global);

}  // namespace shardwise::torch
