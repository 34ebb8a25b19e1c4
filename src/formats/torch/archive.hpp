#pragma once

#include <memory>
#include <vector>

#include "formats/file_formats.hpp"
#include "formats/zip.hpp"

namespace shardwise {

bool is_torch_pickle(const ZipEntry& entry);

/// `open_torch`, once the zip's directory has been read.
std::unique_ptr<Archive> open_torch_zip(const OpenedFile& file, std::vector<ZipEntry> entries);

}  // namespace shardwise
