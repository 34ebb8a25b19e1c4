#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "storage/buffered.hpp"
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
  /// Where its data begins, if that is known without reading its local header.
  std::optional<std::uint64_t> data_offset{};

  [[nodiscard]] bool is_compressed() const { return method != 0; }
};

std::vector<ZipEntry> read_zip_directory(const Source& file);

/// What `open_zip_member` reads.
ByteRange local_header_of(const ZipEntry& entry);

/// The member's bytes, expanded, under `name`.
std::shared_ptr<const CrcChecked> open_zip_member(const std::shared_ptr<const Source>& file,
                                                  const ZipEntry& entry, const std::string& name,
                                                  const Task& task = {});

}  // namespace shardwise
