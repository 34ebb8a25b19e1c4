#pragma once

#include <string>

#include "shardwise/array.hpp"

namespace shardwise {

bool has_normals(const DType& dtype);

/// NumPy's `default_rng(seed).standard_normal(shape, dtype)`, generated as it is read.
Array standard_normals(ArraySpec spec, const std::string& seed);

}  // namespace shardwise
