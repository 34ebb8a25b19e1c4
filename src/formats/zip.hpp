#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "storage/crc_checked.hpp"

namespace shardwise {

/// What the central directory says of a member. The sizes in local headers are never used: they may
/// be 0 (with a data descriptor) or 0xFFFFFFFF (with zip64).
struct ZipEntry {
  std::string name;
  std::uint16_t flags = 0;
  std::uint16_t method = 0;
  std::uint32_t crc = 0;
  std::uint64_t compressed_size = 0;
  std::uint64_t size = 0;
  std::uint64_t header_offset = 0;
};

std::vector<ZipEntry> read_zip_directory(const Source& file);

/// The member's bytes, expanded, under `name`.
std::shared_ptr<const CrcChecked> open_zip_member(const std::shared_ptr<const Source>& file,
                                                  const ZipEntry& entry, const std::string& name,
                                                  const Task& task = {});

}  // namespace shardwise
