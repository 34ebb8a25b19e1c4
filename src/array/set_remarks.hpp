#pragma once

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "shardwise/array_set.hpp"
#include "shardwise/error.hpp"

namespace shardwise {

/// Something in a set's source that holds array data, and is not among its arrays.
struct Objection {
  /// The name that it would have in the set: a dotted name, or a relative path.
  std::string name;
  Error error;
  /// It is another array file beside a model's weights, which makes only a comparison ambiguous.
  bool is_beside_model = false;
};

/// What the opener knows of a set's source besides its arrays.
struct SetRemarks {
  std::vector<LeftOut> left_out{};
  /// What a verb on the whole set would silently pass over. Each is in `left_out` too.
  std::vector<Objection> objections{};
  /// safetensors' `__metadata__`, merged over a model's files.
  std::vector<std::pair<std::string, std::string>> metadata{};
  /// The paths or addresses of a model's files that hold no arrays and are no index of weights:
  /// its config, its tokenizer and so on.
  std::vector<std::string> companions{};
  /// Whether it is a folder of files, whose arrays are named after them.
  bool is_tree = false;
  /// Other names, each with its member's position. A folder's series also goes by the folder's
  /// path, so that it finds its match whatever its files are called.
  std::vector<std::pair<std::string, std::size_t>> aliases{};
  /// What a folder is beside a single array, or why it cannot stand there.
  std::variant<std::monostate, ArraySet, Error> as_one_array{};
};

}  // namespace shardwise
