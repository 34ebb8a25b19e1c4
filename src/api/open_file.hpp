#pragma once

#include <string>

#include "api/resolve.hpp"
#include "views/stored.hpp"

namespace shardwise {

/// Reads the header of one .npy file, or of one array in an archive.
Stored open_file(const Location& location, const std::string& current_folder);

/// Gives bytes that were saved as void (or as integers of the same size) their real type.
void reinterpret(Stored& stored, const DType& stored_as);

}  // namespace shardwise
