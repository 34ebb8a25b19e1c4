#pragma once

#include <memory>

#include "array/stored.hpp"
#include "formats/archive.hpp"
#include "formats/place.hpp"

namespace shardwise {

/// Throws, saying what the file is, unless it is in a format that is read.
std::unique_ptr<Archive> open_archive(const OpenedFile& file);

/// Gives bytes that were saved as void (or as integers of the same size) their real type.
void reinterpret(Stored& stored, const DType& stored_as);

}  // namespace shardwise
