#include "verbs/archive_writer.hpp"

#include <algorithm>
#include <atomic>
#include <deque>
#include <numeric>

#include "array/array_impl.hpp"
#include "base/os/file.hpp"
#include "base/text.hpp"
#include "formats/npy.hpp"
#include "formats/safetensors.hpp"
#include "formats/zip_records.hpp"
#include "verbs/digester.hpp"
#include "verbs/shard_writer.hpp"

namespace shardwise {
namespace {

void write_and_digest(Contents& contents, const std::vector<Slot>& slots,
                      const Execution& execution, const TileVisitor& observe = {}) {
  std::deque<Digester> digesters;
  for (const Array& array : contents.arrays) digesters.emplace_back(array.spec());
  write_arrays(contents.arrays, slots, execution,
               [&](std::size_t i, ElementRange range, std::span<const std::byte> bytes) {
                 digesters[i].add(range, bytes);
                 if (observe) observe(i, range, bytes);
               });
  for (std::size_t i = 0; i < digesters.size(); ++i)
    contents.infos[i].digest = digesters[i].finish();
}

/// The format allows no padding, so the widest go first unless all are aligned as they come.
std::vector<std::size_t> aligned_order(std::span<const ArrayInfo> infos) {
  std::vector<std::size_t> order(infos.size());
  std::iota(order.begin(), order.end(), 0);
  std::uint64_t at = 0;
  for (const ArrayInfo& one : infos) {
    if (at % std::max<std::size_t>(1, one.spec.dtype.itemsize()) != 0) {
      std::ranges::stable_sort(order, std::greater(),
                               [&](std::size_t i) { return infos[i].spec.dtype.itemsize(); });
      break;
    }
    at += one.spec.bytes();
  }
  return order;
}

/// NumPy would save such a type as void, and what it was would be lost.
std::string lossless_npy_header(const ArrayInfo& array) {
  const DType& dtype = array.spec.dtype;
  if (parse_descr(parse_literal(format_descr(dtype), Encoding::utf8)).dtype != dtype) {
    fail(
        "{} has dtype {}, which an .npy or .npz file cannot name.\nSave that array to a "
        ".safetensors file or a folder.",
        excerpt(array.name), dtype.name());
  }
  return make_npy_header(array.spec);
}

}  // namespace

void write_arrays(std::span<const Array> arrays, const std::vector<Slot>& slots,
                  const Execution& execution, const TileVisitor& observe) {
  const auto write = [&](std::size_t i, ElementRange range, std::span<const std::byte> bytes) {
    if (observe) observe(i, range, bytes);
    os::write_part(slots[i].path, slots[i].offset + range.begin * arrays[i].impl().itemsize(),
                   bytes);
  };
  for_each_tile_to_write(arrays, execution, write);
}

void write_safetensors(Contents& contents, std::span<const SafetensorsFile> files,
                       std::vector<std::pair<std::string, std::string>> metadata,
                       const Execution& execution) {
  for (const ArrayInfo& array : contents.infos) {
    if (fits_safetensors(array.spec.dtype)) continue;
    fail("{} has dtype {}, which safetensors cannot hold.\nSave that array to an .npz file.",
         excerpt(array.name), array.spec.dtype.name());
  }
  // Some releases of Transformers open no file without it.
  if (std::ranges::count(metadata, "format", [](const auto& item) { return item.first; }) == 0)
    metadata.emplace_back("format", "pt");
  std::vector<Slot> slots(contents.infos.size());
  std::size_t first = 0;
  for (const auto& [path, count] : files) {
    const auto own = std::span(contents.infos).subspan(first, count);
    std::vector<std::uint64_t> offsets(count);
    std::uint64_t at = 0;
    for (const std::size_t i : aligned_order(own))
      offsets[i] = std::exchange(at, checked_add(at, own[i].spec.bytes()));
    // The header keeps the order of the set, which for a model's layers is that of execution.
    std::vector<std::pair<std::string, ArraySpec>> tensors;
    tensors.reserve(count);
    for (const ArrayInfo& array : own) tensors.emplace_back(array.name, array.spec);
    const std::string header = make_safetensors_header(tensors, metadata, offsets);
    os::write_new_file(path, header);
    for (std::size_t i = 0; i < count; ++i)
      slots[first + i] = {path, checked_add(header.size(), offsets[i])};
    first += count;
  }
  write_and_digest(contents, slots, execution);
}

void write_npz(Contents& contents, const std::string& path, const Execution& execution) {
  std::vector<ZipEntry> entries;
  std::vector<std::string> headers;
  std::vector<Slot> slots;
  std::uint64_t at = 0;
  for (const ArrayInfo& array : contents.infos) {
    const std::string& header = headers.emplace_back(lossless_npy_header(array));
    const ZipEntry& entry =
        entries.emplace_back(ZipEntry{.name = array.name + ".npy",
                                      .size = header.size() + array.spec.bytes(),
                                      .header_offset = at});
    slots.push_back({path, at + make_local_header(entry).size() + header.size()});
    at = checked_add(slots.back().offset, array.spec.bytes());
  }
  os::write_new_file(path, "");
  std::vector<std::atomic<std::uint32_t>> crcs(entries.size());
  write_and_digest(contents, slots, execution,
                   [&](std::size_t i, ElementRange range, std::span<const std::byte> bytes) {
                     const std::uint64_t skipped =
                         range.begin * contents.arrays[i].impl().itemsize();
                     crcs[i] ^= crc_share(headers[i].size() + skipped, bytes, entries[i].size);
                   });

  os::File file = os::File::open_for_writing(path);
  const auto bytes_of = [](const std::string& text) { return std::as_bytes(std::span(text)); };
  for (std::size_t i = 0; i < entries.size(); ++i) {
    entries[i].crc = crcs[i] ^ crc_share(0, bytes_of(headers[i]), entries[i].size);
    file.write_at(entries[i].header_offset, bytes_of(make_local_header(entries[i]) + headers[i]));
  }
  file.write_at(at, bytes_of(make_zip_directory(entries, at)));
  file.close();
}

void write_npy(Contents& contents, const std::string& path, const Execution& execution) {
  const std::string header = lossless_npy_header(contents.infos.front());
  os::write_new_file(path, header);
  write_and_digest(contents, {Slot{path, header.size()}}, execution);
}

}  // namespace shardwise
