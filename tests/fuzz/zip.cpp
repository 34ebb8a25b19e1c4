// A zip archive, as bytes and as an .npz file. zlib is the oracle for the CRC.

#include "formats/zip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include "base/arithmetic.hpp"
#include "formats/archive.hpp"
#include "harness.hpp"

namespace shardwise::fuzz {
namespace {

constexpr std::size_t most_members = 8;

const Bytef* unsigned_bytes(std::string_view text) {
  return reinterpret_cast<const Bytef*>(text.data());
}

void check_member(const std::shared_ptr<const Source>& file, const ZipEntry& entry) {
  if (entry.size == 0 || entry.size > MiB) return;
  const auto bytes = unless_refused(
      [&] { return open_zip_member(file, entry, "member")->read_text(0, entry.size); });
  if (bytes) require(crc32_z(0, unsigned_bytes(*bytes), bytes->size()) == entry.crc);
}

}  // namespace

void check(std::string_view input) {
  const auto file = source_of(input);
  const auto entries = unless_refused([&] { return read_zip_directory(*file); });
  if (!entries) return;
  for (std::size_t i = 0; i < std::min(most_members, entries->size()); ++i) {
    check_member(file, (*entries)[i]);
  }
  const auto archive = unless_refused([&] { return open_npz({file, file}); });
  for (std::size_t i = 0; archive && i < std::min(most_members, (*archive)->keys().size()); ++i) {
    unless_refused([&] { return read_elements((*archive)->member(i, {})); });
  }
}

}  // namespace shardwise::fuzz
