// A zip archive, as bytes and as an .npz file. zlib is the oracle for the CRC and for our own
// decoder of deflate's blocks.

#include "formats/zip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include "base/arithmetic.hpp"
#include "formats/file_formats.hpp"
#include "harness.hpp"
#include "storage/inflater.hpp"

namespace shardwise::fuzz {
namespace {

constexpr std::size_t history_bytes = 32 * KiB;
constexpr std::size_t most_members = 8;

const Bytef* unsigned_bytes(std::string_view text) {
  return reinterpret_cast<const Bytef*>(text.data());
}

/// The first `size` bytes from `bit` on, after a history of zeros. Fewer if zlib finds a fault.
std::string inflated_by_zlib(std::string_view stream, std::uint64_t bit, std::size_t size) {
  z_stream state{};
  require(inflateInit2(&state, -MAX_WBITS) == Z_OK);
  const std::string history(history_bytes, '\0');
  inflateSetDictionary(&state, unsigned_bytes(history), history_bytes);
  stream.remove_prefix(bit / 8);
  inflatePrime(&state, static_cast<int>(8 - bit % 8), *unsigned_bytes(stream) >> (bit % 8));
  std::string out(size, '\0');
  state.next_in = unsigned_bytes(stream) + 1;
  state.avail_in = stream.size() - 1;
  state.next_out = reinterpret_cast<Bytef*>(out.data());
  state.avail_out = size;
  ::inflate(&state, Z_NO_FLUSH);
  out.resize(size - state.avail_out);
  inflateEnd(&state);
  return out;
}

/// As a thread that inflates ahead does, it takes whatever looks like a block for one.
void check_blocks(std::string_view input) {
  const auto source = source_of(input);
  const auto bit = guess_block(*source, 0, {});
  if (!bit) return;
  std::string out(2 * history_bytes, '\0');
  const Boundary end = inflate_blocks(*source, std::as_writable_bytes(std::span(out)),
                                      {*bit, history_bytes}, {UINT64_MAX, SIZE_MAX}, {});
  const std::size_t size = end.offset - history_bytes;
  require(out.substr(history_bytes, size) == inflated_by_zlib(input, *bit, size));
}

void check_member(const std::shared_ptr<const Source>& file, const ZipEntry& entry) {
  if (entry.size == 0 || entry.size > MiB) return;
  const auto bytes = unless_refused(
      [&] { return open_zip_member(file, entry, "member")->read_text(0, entry.size); });
  if (bytes) require(crc32_z(0, unsigned_bytes(*bytes), bytes->size()) == entry.crc);
}

}  // namespace

void check(std::string_view input) {
  check_blocks(input);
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
