#include "formats/zip_records.hpp"

#include "base/fail.hpp"
#include "base/packing.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

using U16 = std::uint16_t;
using U32 = std::uint32_t;
using U64 = std::uint64_t;

constexpr U16 zip64_version = 45;
constexpr U16 zip64_field = 1;

/// The fields that a local header and a directory entry share, up to the size of the extra field.
std::string shared_fields(const ZipEntry& entry, U16 extra_size) {
  constexpr U16 utf8_flag = 0x800;
  constexpr U16 first_day_of_1980 = 0x21;
  if (entry.name.size() > UINT16_MAX || !is_utf8(entry.name) || entry.name.find('\0') != npos ||
      entry.name.starts_with("__MACOSX/"))
    fail("{} cannot be a name in a zip archive.", excerpt(entry.name));
  return Packer()
      .put(zip64_version, utf8_flag, entry.method, U16{0}, first_day_of_1980, entry.crc,
           U32{UINT32_MAX}, U32{UINT32_MAX}, static_cast<U16>(entry.name.size()), extra_size)
      .take();
}

}  // namespace

std::string make_local_header(const ZipEntry& entry) {
  return "PK\3\4" + shared_fields(entry, 20) + entry.name +
         Packer().put(zip64_field, U16{16}, entry.size, entry.size).take();
}

std::string make_zip_directory(std::span<const ZipEntry> entries, std::uint64_t offset) {
  std::string text;
  for (const ZipEntry& entry : entries) {
    text += "PK\1\2" + Packer().put(zip64_version).take() + shared_fields(entry, 28);
    // No comment, disk or attributes. The offset, like the sizes, is in the extra field.
    text += Packer().put(U16{0}, U16{0}, U16{0}, U32{0}, U32{UINT32_MAX}).take() + entry.name;
    text += Packer().put(zip64_field, U16{24}, entry.size, entry.size, entry.header_offset).take();
  }
  const U64 count = entries.size();
  const U64 size = text.size();
  text += "PK\6\6" + Packer()
                         .put(U64{44}, zip64_version, zip64_version, U32{0}, U32{0}, count, count,
                              size, offset)
                         .take();
  text += "PK\6\7" + Packer().put(U32{0}, offset + size, U32{1}).take();
  return text + "PK\5\6" +
         Packer()
             .put(U32{0}, U16{UINT16_MAX}, U16{UINT16_MAX}, U32{UINT32_MAX}, U32{UINT32_MAX},
                  U16{0})
             .take();
}

}  // namespace shardwise
