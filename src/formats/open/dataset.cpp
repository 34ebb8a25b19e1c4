#include "formats/open/dataset.hpp"

#include <algorithm>
#include <string_view>

#include "array/array_impl.hpp"
#include "base/fail.hpp"
#include "base/os/resources.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/open/arrange.hpp"
#include "formats/open/opener.hpp"
#include "formats/series.hpp"
#include "formats/shard_names.hpp"

namespace shardwise {
namespace {

std::vector<Header> headers_of(const Opener& opener, const std::vector<Part>& parts,
                               const Purpose& purpose) {
  std::vector<Location> files;
  for (const Part& part : parts) {
    if (!part.opened) files.push_back(part.location);
  }
  std::vector<Header> read = purpose.reader
                                 ? purpose.reader(files)
                                 : read_headers(opener.places(), files, opener.options());
  if (read.size() == parts.size()) return read;
  std::vector<Header> headers;
  auto next = read.begin();
  for (const Part& part : parts) {
    if (part.opened) {
      headers.push_back({{nullptr, {{part.opened->spec().dtype}, part.opened->spec().shape}}});
    } else {
      headers.push_back(std::move(*next++));
    }
  }
  return headers;
}

void require_mappable(const Places& places, std::span<const Part> parts) {
  // The rest of the process needs some too, for threads and for malloc.
  constexpr std::uint64_t kept_back = 512;
  for (const Part& part : parts) {
    if (places.of(part.location.path).is_remote())
      fail_to_map(shown(part.location.path), "it is read over a network");
  }
  if (parts.size() > kept_back && parts.size() + kept_back > os::mappings_left()) {
    fail_to_map(
        shown(parts.front().location.path),
        fmt::format("it is one of {} files, which vm.max_map_count has no room for", parts.size()));
  }
}

/// A folder's set has already joined a member's files by rows, so they cannot be joined otherwise.
/// A checkpoint's chunks are not files of arrays, and make one tensor however it is used.
void refuse_joined_member(const std::string& source, const Array& member) {
  const std::vector<ShardInfo> files = member.shards();
  if (files.size() < 2) return;
  std::string_view head = files.front().name;
  std::string_view tail = head;
  for (const ShardInfo& file : files) {
    while (!file.name.starts_with(head)) head.remove_suffix(1);
    while (!file.name.ends_with(tail)) tail.remove_prefix(1);
  }
  constexpr std::string_view digits = "0123456789";
  head = head.substr(0, head.find_last_not_of(digits) + 1);
  tail.remove_prefix(std::min(tail.size(), tail.find_first_not_of(digits)));
  const std::string_view ending = tail.substr(0, tail.find(':'));
  if (format_by_name(fmt::format("{}0{}", head, ending)) == nullptr) return;
  const std::string glob = escape_glob(std::string(head)) + '*' + escape_glob(std::string(ending));
  fail_on(shown(source),
          "is {} files that are already joined by rows, so axis and stack cannot apply to them.\n"
          "Name the files, as in {}.",
          files.size(), shell_path(glob + std::string(tail.substr(ending.size()))));
}

}  // namespace

Dataset join_choice(const Opener& opener, Choice choice, const Purpose& purpose) {
  require_shard_count(choice.parts.size());
  std::vector<Header> headers = headers_of(opener, choice.parts, purpose);
  std::optional<DType> stored_dtype = headers.front().stored.layout.type.dtype;
  for (const auto& [stored, spare_bytes, digest, left_out] : headers) {
    std::ranges::copy(left_out, std::back_inserter(choice.left_out));
    if (stored.layout.type.dtype != stored_dtype) stored_dtype.reset();
    if (spare_bytes > 0)
      choice.left_out.push_back({stored.source->name(), describe_spare_bytes(spare_bytes)});
  }
  if (opener.options().stored_as) stored_dtype = opener.options().stored_as;
  return {arrange(choice.parts, std::move(headers), opener.options(), purpose.stored_as),
          std::move(stored_dtype), std::move(choice.left_out)};
}

Dataset open_choice(Opener& opener, const std::vector<std::string>& sources,
                    const Purpose& purpose) {
  if (purpose.verifies_sample) opener.report_lost_shards();
  const OpenOptions& options = opener.options();
  if (!options.raw && (options.row_shape || options.offset))
    fail("row_shape and offset describe raw files, so their type must be given (raw=, --raw).");
  Choice choice;
  const Inventory* folder = nullptr;
  for (const std::string& source : sources) {
    const auto locations = resolve_all(opener.places(), source, options.raw.has_value());
    opener.choose_all(locations, choice);
    const auto& [kind, path, key] = locations.front();
    if (sources.size() > 1 || locations.size() > 1 || kind != Location::Kind::folder) continue;
    if (!key) {
      folder = &opener.inventory(path);
    } else if (const std::optional<Array>& member = choice.parts.front().opened) {
      if (!joins_rows(options, member->spec().shape)) refuse_joined_member(source, *member);
    }
  }
  if (folder != nullptr && purpose.lists_subfolders) {
    for (const std::string& name : folder->subfolders())
      choice.left_out.push_back({folder->name_of(name), "it is a subfolder"});
  }
  if (folder != nullptr) {  // Of one folder, it is the files that are stacked.
    for (Part& part : choice.parts) part.follows_in_folder = false;
  }
  if (options.mmap) require_mappable(opener.places(), choice.parts);
  Dataset dataset = join_choice(opener, std::move(choice), purpose);
  // What a folder records is of its files end to end.
  if (folder == nullptr || describes_one_array(options)) return dataset;
  if (folder->manifest && folder->manifest->spec == dataset.array.spec() && options.verify)
    dataset.digest = folder->manifest->digest;
  dataset.sample = folder->sample;
  dataset.sample_problem = folder->sample_problem;
  return dataset;
}

Dataset open_dataset(const std::vector<std::string>& sources, const OpenOptions& options,
                     const Purpose& purpose) {
  if (sources.empty()) fail("the list of sources is empty.");
  std::optional<Dataset> dataset;
  Opener::attempt(options,
                  [&](Opener& opener) { dataset = open_choice(opener, sources, purpose); });
  return std::move(dataset).value();
}

std::optional<std::string> disagreement_with_record(const Dataset& dataset,
                                                    const std::string& digest) {
  if (!dataset.digest || *dataset.digest == digest) return std::nullopt;
  return fmt::format("the digest is {}, but {} records {}", digest, manifest_name, *dataset.digest);
}

Array open(const std::string& source, const OpenOptions& options) {
  return open_dataset({source}, options).array;
}

Array open_all(const std::vector<std::string>& sources, const OpenOptions& options) {
  return open_dataset(sources, options).array;
}

}  // namespace shardwise
