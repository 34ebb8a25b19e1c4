#pragma once

#include <string>
#include <vector>

#include "shardwise/array.hpp"

namespace shardwise {

/// The .npy files of `folder` that shards of `spec` would hide from later loads: a numbered series,
/// or what could be rows of the same array. Unless `overwrite` is set, any such file is an error.
/// They are never removed.
std::vector<std::string> find_hidden_arrays(const std::string& folder, const ArraySpec& spec,
                                            bool overwrite);

}  // namespace shardwise
