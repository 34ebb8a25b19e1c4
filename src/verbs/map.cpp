// Files can be mapped side by side when each payload has the same place within a page in its file
// as in the array. A page that two shards share belongs to neither file, so it is copied.

#include <algorithm>
#include <map>

#include "array/array_impl.hpp"
#include "base/arithmetic.hpp"
#include "base/os/memory.hpp"
#include "base/os/resources.hpp"
#include "base/os/workers.hpp"
#include "shardwise/load.hpp"
#include "storage/crc_checked.hpp"
#include "storage/file_source.hpp"
#include "storage/source.hpp"
#include "verbs/shard_writer.hpp"

namespace shardwise {
namespace {

using Addresses = Range<struct AddressTag>;

/// Mappings that the rest of the process may still need, for threads and for malloc.
constexpr std::uint64_t spare_mappings = 512;

struct Placement {
  const FileSource* file;
  std::uint64_t offset;
  Addresses payload;  ///< From the start of the reserved range.
  Addresses mapped;   ///< Whole pages, or empty.
};

std::pair<const FileSource*, std::uint64_t> place_in_file(const Extent& extent) {
  const Source* source = extent.source;
  std::uint64_t offset = extent.offset;
  for (;;) {
    if (const auto* window = dynamic_cast<const Window*>(source)) {
      offset += window->offset();
      source = window->whole().get();
    } else if (const auto* member = dynamic_cast<const CrcChecked*>(source)) {
      source = member->unchecked().get();
    } else {
      break;
    }
  }
  const auto* file = dynamic_cast<const FileSource*>(source);
  if (file == nullptr)
    fail_to_map(extent.source->name(), "it is a compressed member of a zip archive");
  return {file, offset};
}

[[noreturn]] void fail_for_layout(const std::string& name, std::uint64_t in_file,
                                  std::uint64_t in_array, std::uint64_t page) {
  if (in_file % shard_alignment == in_array % shard_alignment) {
    fail_on(name,
            "cannot be mapped: the shards are aligned to {} bytes, but this system's pages have "
            "{}.\nLoad them without mmap, or join them with `shardwise reshard --num-shards 1`.",
            shard_alignment, page);
  }
  fail_to_map(name,
              fmt::format("its data begins {} bytes into a page, but would have to begin at {} "
                          "to follow the shard before it",
                          in_file, in_array));
}

std::vector<Placement> place(const std::vector<Extent>& extents) {
  const std::uint64_t page = os::page_size();
  std::vector<Placement> placements;
  for (const Extent& extent : extents) {
    const auto [file, offset] = place_in_file(extent);
    const std::uint64_t begin = placements.empty() ? offset % page : placements.back().payload.end;
    if (begin % page != offset % page) {
      fail_for_layout(extent.source->name(), offset % page, begin % page, page);
    }
    const std::uint64_t end = begin + extent.size;
    // The array's first and last pages are shared with no other shard.
    const std::uint64_t first = placements.empty() ? 0 : round_up(begin, page);
    const std::uint64_t last =
        &extent == &extents.back() ? round_up(end, page) : round_down(end, page);
    placements.push_back({file, offset, {begin, end}, {first, std::max(first, last)}});
  }
  return placements;
}

void require_mappings(const std::vector<Placement>& placements, const std::string& name) {
  std::uint64_t needed = 0;
  std::uint64_t next = 0;
  for (const Placement& placement : placements) {
    if (placement.mapped.empty()) continue;
    needed += placement.mapped.begin == next ? 1 : 2;  // Copied pages between are one more.
    next = placement.mapped.end;
  }
  if (needed < spare_mappings) return;
  if (const std::uint64_t left = os::mappings_left(); needed + spare_mappings > left) {
    fail_on(
        name,
        "cannot be mapped: its {} shards need {} mappings, but vm.max_map_count leaves {}.\nMake "
        "fewer shards with `shardwise reshard`, raise that limit, or load without mmap.",
        placements.size(), needed, left - std::min(left, spare_mappings));
  }
}

void fill_pages(const os::AddressRange& range, const Placement& placement) {
  const auto offset_of = [&](std::uint64_t address) {
    return placement.offset + address - placement.payload.begin;
  };
  const Addresses mapped = placement.mapped;
  if (!mapped.empty()) {
    range.map_file(mapped.begin, placement.file->reopen(), offset_of(mapped.begin), mapped.size());
  }
  for (const Addresses edge : {Addresses{0, mapped.begin}, Addresses{mapped.end, max_size}}) {
    const Addresses copied = intersect(placement.payload, edge);
    if (copied.empty()) continue;
    range.make_writable(round_down(copied.begin, os::page_size()), os::page_size());
    placement.file->read_at(offset_of(copied.begin),
                            {range.start().get() + copied.begin, copied.size()});
  }
}

std::vector<Extent> extents_of(const Array::Impl& source, const Execution& execution) {
  if (execution.settings != LoadSettings{.threads = execution.settings.threads}) {
    fail(
        "a mapped array is not read, so task_bytes, tile_order and read_method cannot apply to "
        "it.\nLoad it without mmap, or without those settings.");
  }
  if (source.access(source.all()).latency.waiting_reads > 0) {
    fail_on(source.name(),
            "cannot be mapped: it is read over a network.\nLoad it without mmap, or copy it here "
            "with `shardwise reshard`.");
  }
  std::vector<Extent> extents;
  source.locate(source.all(), extents);
  return extents;
}

using Writes = os::AddressRange::Writes;

std::shared_ptr<std::byte> map_extents(const std::vector<Extent>& extents, const std::string& name,
                                       Writes writes, const Execution& execution) {
  const std::vector<Placement> placements = place(extents);
  require_mappings(placements, name);
  const os::AddressRange range(placements.back().payload.end, name, writes);
  os::for_each_file(placements.size(), execution, "mapping",
                    [&](std::size_t i, const Task& /*task*/) { fill_pages(range, placements[i]); });
  range.seal();
  return {range.start(), range.start().get() + placements.front().payload.begin};
}

}  // namespace

MappedArray map(const Array& array, const Execution& execution) {
  const Array::Impl& source = array.impl();
  if (array.spec().bytes() == 0) return {array.spec(), os::allocate(0, source.name())};
  return {array.spec(),
          map_extents(extents_of(source, execution), source.name(), Writes::refused, execution)};
}

std::vector<LoadedArray> map(const ArraySet& set, const Execution& execution) {
  // An archive is mapped once, however many arrays it holds.
  std::map<const FileSource*, std::shared_ptr<std::byte>> archives;
  const auto mapped = [&](const Array::Impl& source) -> std::shared_ptr<std::byte> {
    if (source.spec().bytes() == 0) return os::allocate(0, source.name());
    const auto extents = extents_of(source, execution);
    if (extents.size() > 1)
      return map_extents(extents, source.name(), Writes::copy_the_page, execution);
    const auto [file, offset] = place_in_file(extents.front());
    auto& whole = archives[file];
    if (!whole)
      whole =
          map_extents({{file, 0, file->size()}}, file->name(), Writes::copy_the_page, execution);
    return {whole, whole.get() + offset};
  };
  std::vector<LoadedArray> all;
  for (const Array& array : set.arrays(execution))
    all.push_back({array.spec(), mapped(array.impl())});
  return all;
}

}  // namespace shardwise
