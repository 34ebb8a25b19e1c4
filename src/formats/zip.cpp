// The offsets below are those of PKWARE's APPNOTE, section 4.3.

#include "formats/zip.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "storage/buffered.hpp"
#include "storage/inflate.hpp"
#include "storage/source.hpp"

namespace shardwise {
namespace {

constexpr std::size_t end_record_size = 22;
constexpr std::size_t locator_size = 20;
constexpr std::size_t end_record_64_size = 56;
constexpr std::size_t entry_size = 46;
constexpr std::size_t local_header_size = 30;
constexpr std::uint32_t see_zip64 = 0xFFFFFFFF;
constexpr std::uint16_t method_stored = 0;
constexpr std::uint16_t method_deflated = 8;

std::string_view part(std::string_view bytes, std::size_t at, std::size_t size) {
  if (at > bytes.size() || size > bytes.size() - at)
    fail("a record of its zip directory is cut short.");
  return bytes.substr(at, size);
}

template <class Integer>
Integer field(std::string_view bytes, std::size_t at) {
  return load_little_endian<Integer>(part(bytes, at, sizeof(Integer)).data());
}

struct Directory {
  std::uint64_t offset;
  std::uint64_t size;
};

Directory find_directory(const Source& file) {
  // The end record is last but for a comment of up to 64 KiB. Usually there is none.
  for (const std::uint64_t reach : {KiB, 64 * KiB + end_record_size + locator_size}) {
    const std::uint64_t size = std::min(file.size(), reach);
    const std::string tail = file.read_text(file.size() - size, size);
    const std::size_t at =
        size < end_record_size ? std::string::npos : tail.rfind("PK\5\6", size - end_record_size);
    if (at == std::string::npos || (at < locator_size && size < file.size())) continue;
    if (at < locator_size || part(tail, at - locator_size, 4) != "PK\6\7") {
      return {field<std::uint32_t>(tail, at + 16), field<std::uint32_t>(tail, at + 12)};
    }
    const std::string record =
        file.read_text(field<std::uint64_t>(tail, at - locator_size + 8), end_record_64_size);
    if (!record.starts_with("PK\6\6")) fail("its zip64 end record is missing.");
    return {field<std::uint64_t>(record, 48), field<std::uint64_t>(record, 40)};
  }
  if (!file.read_text(0, std::min<std::uint64_t>(file.size(), 4)).starts_with("PK\3\4"))
    fail_for_content(file, has_extension(file.name(), ".npz") ? "an .npz file" : "a zip archive");
  fail_on(file.name(), "is cut short: its {} bytes end before the zip directory.", file.size());
}

void apply_zip64(std::string_view extra, ZipEntry& entry) {
  while (extra.size() >= 4) {
    const std::string_view data = part(extra, 4, field<std::uint16_t>(extra, 2));
    if (field<std::uint16_t>(extra, 0) == 1) {
      std::size_t at = 0;
      for (std::uint64_t* value : {&entry.size, &entry.compressed_size, &entry.header_offset}) {
        if (*value != see_zip64) continue;
        *value = checked_add(field<std::uint64_t>(data, at), 0);
        at += 8;
      }
    }
    extra.remove_prefix(4 + data.size());
  }
}

std::vector<ZipEntry> parse_directory(std::string_view rest) {
  std::vector<ZipEntry> entries;
  while (!rest.empty()) {
    if (!rest.starts_with("PK\1\2")) fail("its zip directory has a record with no signature.");
    const std::size_t name_size = field<std::uint16_t>(rest, 28);
    const std::size_t extra_size = field<std::uint16_t>(rest, 30);
    const std::size_t comment_size = field<std::uint16_t>(rest, 32);
    ZipEntry entry{.name = std::string(part(rest, entry_size, name_size)),
                   .flags = field<std::uint16_t>(rest, 8),
                   .method = field<std::uint16_t>(rest, 10),
                   .crc = field<std::uint32_t>(rest, 16),
                   .compressed_size = field<std::uint32_t>(rest, 20),
                   .size = field<std::uint32_t>(rest, 24),
                   .header_offset = field<std::uint32_t>(rest, 42)};
    apply_zip64(part(rest, entry_size + name_size, extra_size), entry);
    rest.remove_prefix(part(rest, 0, entry_size + name_size + extra_size + comment_size).size());
    entries.push_back(std::move(entry));
  }
  return entries;
}

/// Members that share their bytes would let a small file expand without bound.
void require_disjoint(const std::vector<ZipEntry>& entries) {
  std::vector<const ZipEntry*> order;
  order.reserve(entries.size());
  for (const ZipEntry& entry : entries) order.push_back(&entry);
  std::ranges::stable_sort(order, {}, &ZipEntry::header_offset);
  for (std::size_t i = 1; i < order.size(); ++i) {
    const ZipEntry& first = *order[i - 1];
    const std::uint64_t least = local_header_size + first.name.size() + first.compressed_size;
    if (least > order[i]->header_offset - first.header_offset) {
      fail("its members {} and {} overlap.", excerpt(first.name), excerpt(order[i]->name));
    }
  }
}

std::uint64_t find_data(const Source& file, const ZipEntry& entry, const std::string& name,
                        const Task& task) {
  const ByteRange range = local_header_of(entry);
  const std::string header = file.read_text(range.begin, range.size(), task);
  const std::size_t name_size = field<std::uint16_t>(header, 26);
  if (!header.starts_with("PK\3\4") || name_size != entry.name.size() ||
      !header.ends_with(entry.name)) {
    fail_on(name, "is damaged: its local header does not match the zip directory.");
  }
  return range.end + field<std::uint16_t>(header, 28);
}

}  // namespace

ByteRange local_header_of(const ZipEntry& entry) {
  return {entry.header_offset, entry.header_offset + local_header_size + entry.name.size()};
}

std::vector<ZipEntry> read_zip_directory(const Source& file) {
  return within(file.name(), "is damaged", [&] {
    const Directory directory = find_directory(file);
    if (directory.size > GiB) fail("its zip directory is over the limit of 1 GiB.");
    auto entries = parse_directory(file.read_text(directory.offset, directory.size));
    require_disjoint(entries);
    return entries;
  });
}

std::shared_ptr<const CrcChecked> open_zip_member(const std::shared_ptr<const Source>& file,
                                                  const ZipEntry& entry, const std::string& name,
                                                  const Task& task) {
  if ((entry.flags & 1) != 0) fail_on(name, "is encrypted.");
  if (entry.method != method_stored && entry.method != method_deflated) {
    fail_on(name,
            "is compressed with zip method {}, but only stored and deflated members are read.",
            entry.method);
  }
  const std::uint64_t offset =
      entry.data_offset ? *entry.data_offset : find_data(*file, entry, name, task);
  if (entry.method == method_stored && entry.size != entry.compressed_size) {
    fail_on(name, "is damaged: it is stored, yet its sizes differ ({} and {}).", entry.size,
            entry.compressed_size);
  }
  std::shared_ptr<const Source> bytes =
      std::make_shared<Window>(file, name, offset, entry.compressed_size);
  if (entry.method == method_deflated) bytes = inflate(read_ahead(std::move(bytes)), entry.size);
  return std::make_shared<CrcChecked>(std::move(bytes), entry.crc);
}

}  // namespace shardwise
