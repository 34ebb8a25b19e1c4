#include "formats/open/join.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "array/check.hpp"
#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/memory.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/corpus/stored_shard.hpp"
#include "formats/file_formats.hpp"
#include "formats/not_one_array.hpp"
#include "formats/open/raw.hpp"
#include "shardwise/views.hpp"
#include "simd/cast.hpp"
#include "storage/crc_checked.hpp"

namespace shardwise {
namespace {

Header read_header(const Places& places, const Location& file, bool verify, bool is_alone,
                   const Task& task) {
  if (file.kind == Location::Kind::folder) {
    const corpus::StoredShard shard = corpus::open_shard(places, file.path, verify);
    return {corpus::stored_payload(shard), 0, shard.payload_digest};
  }
  const auto archive = open_archive(places.of(file.path).open_within(task, file.path));
  const std::size_t index = find_member(*archive, shown(file.path), file.key);
  if (!file.key && !is_alone && !archive->may_be_rows()) {
    throw NotOneArray(
        shown(file.path),
        fmt::format(
            "is part of a checkpoint, so it is not joined to other files by rows.\nLoad them "
            "with sw.load_set, or end the source with {} to join that array.",
            excerpt(':' + archive->keys()[index])));
  }
  Header header{archive->member(index, task), archive->spare_bytes()};
  if (file.key) return header;
  for (const auto& [key, reason] : archive->remarks().left_out)
    header.left_out.push_back({shown(file.path) + ':' + key, reason});
  return header;
}

Array make_shard(const Part& part, Stored stored, const OpenOptions& options, StoredAs stored_as) {
  DType& dtype = stored.layout.type.dtype;
  if (part.opened) {
    if (options.stored_as && dtype != options.stored_as && dtype != options.dtype) {
      fail_on(part.opened->impl().name(), "has dtype {}, so it cannot be stored as {}.",
              dtype.name(), options.stored_as->name());
    }
    return *part.opened;
  }
  if (!options.verify) stored.source = without_crc(stored.source);
  if (part.manifest != nullptr) {
    require_agreement(*part.manifest, part.entry, shown(part.location.path),
                      {dtype, stored.layout.shape});
    if (!part.is_named) dtype = part.manifest->spec.dtype;
  }
  if (options.stored_as && (stored_as == StoredAs::all || is_void(dtype)))
    reinterpret(stored, *options.stored_as);
  return stored_array(std::move(stored));
}

/// How many of the first parts are neighbours in one saved folder.
std::size_t count_neighbours(std::span<const Part> parts) {
  const Part& first = parts.front();
  std::size_t count = 1;
  while (first.manifest != nullptr && count < parts.size() &&
         parts[count].manifest == first.manifest && parts[count].entry == first.entry + count &&
         parts[count].is_named == first.is_named) {
    ++count;
  }
  return count;
}

/// One digest for a whole folder can be tested in passing only if its shards are joined in order.
/// If they are all there in another way, they are read for it now. `ends` are those of the groups
/// of parts that are joined.
void check_scattered(std::span<const Part> parts, const std::vector<Array>& shards,
                     std::span<const std::size_t> ends, const Execution& execution) {
  std::map<const Manifest*, std::map<std::size_t, Array>> folders;
  for (std::size_t i = 0, count = 0; i < parts.size(); i += count) {
    const Manifest* manifest = parts[i].manifest;
    count = count_neighbours(parts.first(*std::ranges::upper_bound(ends, i)).subspan(i));
    if (manifest == nullptr || !manifest->checksums.empty() || count == manifest->files.size())
      continue;
    for (std::size_t k = i; k < i + count; ++k)
      folders[manifest].emplace(parts[k].entry, shards[k]);
  }
  for (const auto& [manifest, by_entry] : folders) {
    auto checksums = manifest->checksums_of(0, by_entry.size());
    if (!checksums) continue;
    std::vector<Array> in_order;
    for (const auto& [entry, shard] : by_entry) in_order.push_back(shard);
    const Array whole = checked(concatenate(std::move(in_order)), std::move(*checksums));
    const Array::Impl& array = whole.impl();
    const std::uint64_t step = divide_up(4 * MiB, array.itemsize());
    os::for_each_file(
        divide_up(array.all().end, step), execution, "verifying",
        [&](std::size_t i, const Task& task) {
          const ElementRange range = intersect(array.all(), {i * step, (i + 1) * step});
          const os::Scratch bytes(range.size() * array.itemsize());
          array.read_one(range, bytes.data(), task);
        });
  }
}

Array join_shards(std::span<const Part> parts, std::span<Header> headers,
                  std::span<const Array> shards, const OpenOptions& options) {
  std::vector<Array> runs;
  for (std::size_t i = 0, count = 0; i < parts.size(); i += count) {
    count = count_neighbours(parts.subspan(i));
    const auto neighbours = shards.subspan(i, count);
    Array run = concatenate({neighbours.begin(), neighbours.end()});
    std::optional<Checksums> checksums;
    if (parts[i].manifest != nullptr) {
      checksums = parts[i].manifest->checksums_of(parts[i].entry, count);
    } else if (auto& digest = headers[i].digest) {
      const std::string record = os::join(shown(parts[i].location.path), corpus::record_file);
      checksums = Checksums::of_digest(record, run.spec(), std::move(*digest));
    }
    if (checksums && options.verify) run = checked(run, std::move(*checksums));
    const Overflow overflow = options.allow_overflow ? Overflow::allow : Overflow::refuse;
    runs.push_back(options.dtype ? cast(run, *options.dtype, overflow) : run);
  }
  return concatenate(std::move(runs));
}

std::vector<Array> join_groups(std::span<const Part> parts, std::vector<Header> headers,
                               const std::vector<std::size_t>& ends, const OpenOptions& options,
                               StoredAs stored_as) {
  std::vector<Array> shards;
  shards.reserve(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i)
    shards.push_back(make_shard(parts[i], std::move(headers[i].stored), options, stored_as));
  if (options.verify) check_scattered(parts, shards, ends, options.execution);

  std::vector<Array> groups;
  groups.reserve(ends.size());
  for (std::size_t begin = 0; const std::size_t end : ends) {
    groups.push_back(join_shards(parts.subspan(begin, end - begin),
                                 std::span(headers).subspan(begin),
                                 std::span(shards).subspan(begin), options));
    begin = end;
  }
  return groups;
}

}  // namespace

std::vector<Location> locations_of(std::span<const Part> parts) {
  std::vector<Location> locations;
  locations.reserve(parts.size());
  for (const Part& part : parts) locations.push_back(part.location);
  return locations;
}

std::string describe_spare_bytes(std::uint64_t count) {
  return fmt::format("its last {} are past the end of its array, as its header gives it",
                     format_count(count, "byte"));
}

std::vector<Header> read_headers(const Places& places, std::span<const Location> files,
                                 const OpenOptions& options) {
  Latency latency;
  for (const Location& file : files) latency = latency.with(places.of(file.path).latency());
  std::vector<Header> headers(files.size(), {{nullptr, {{Scalar::boolean}, {}}}});
  os::for_each_file(
      files.size(), latency.with_threads(options.execution), "reading headers",
      [&](std::size_t i, const Task& task) {
        try {
          headers[i] = options.raw
                           ? raw_header(places, files[i], options, task)
                           : read_header(places, files[i], options.verify, files.size() == 1, task);
        } catch (const NotOneArray& error) {
          // A shard that holds several arrays is a fault in its series, and does not make it a set.
          if (files.size() > 1 && has_extension(error.object(), ".npy")) throw Error(error);
          throw;
        }
      },
      places.task());
  return headers;
}

bool have_like_rows(const Layout& a, const Layout& b, const OpenOptions& options) {
  const auto becomes_dtype = [&](const Layout& layout) {
    return options.dtype && simd::can_cast(layout.type.dtype.scalar(), options.dtype->scalar());
  };
  const auto axes = static_cast<std::int64_t>(a.shape.size());
  const std::int64_t given = options.axis.value_or(0);
  const std::int64_t along = options.stack ? -1 : given + (given < 0 ? axes : 0);
  bool fits = a.shape.size() == b.shape.size() && (options.stack || axes > 0);
  for (std::size_t i = 0; fits && i < a.shape.size(); ++i)
    fits = std::cmp_equal(i, along) || a.shape[i] == b.shape[i];
  return fits && (a.type.dtype == b.type.dtype || (becomes_dtype(a) && becomes_dtype(b)));
}

Array join(std::span<const Part> parts, std::vector<Header> headers, const OpenOptions& options,
           StoredAs stored_as) {
  return join_groups(parts, std::move(headers), {parts.size()}, options, stored_as).front();
}

std::vector<Array> join_each_folder(std::span<const Part> parts, std::vector<Header> headers,
                                    const OpenOptions& options, StoredAs stored_as) {
  std::vector<std::size_t> ends;
  for (std::size_t end = 1; end <= parts.size(); ++end) {
    if (end == parts.size() || !parts[end].follows_in_folder) ends.push_back(end);
  }
  return join_groups(parts, std::move(headers), ends, options, stored_as);
}

}  // namespace shardwise
