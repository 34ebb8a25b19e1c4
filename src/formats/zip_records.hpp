#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "formats/zip.hpp"

// What a zip archive of stored members has besides their bytes. It is always zip64, and has no
// dates, so that the same arrays give the same file.

namespace shardwise {

/// It goes at the entry's `header_offset`, and the member follows. Its size depends only on the
/// name, which must be UTF-8.
std::string make_local_header(const ZipEntry& entry);
/// All that follows the last member, which ends at `offset`.
std::string make_zip_directory(std::span<const ZipEntry> entries, std::uint64_t offset);

}  // namespace shardwise
