#include "verbs/shard_writer.hpp"
#include <algorithm>
#include <bit>
#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/model_index.hpp"
#include "formats/npy.hpp"
#include "formats/sample_meta.hpp"
#include "formats/series.hpp"
#include "formats/shard_names.hpp"
#include "storage/file_source.hpp"
#include "verbs/tiles.hpp"

namespace shardwise {
namespace {

using Bytes = Range<struct ByteTag>;

bool could_be_rows(const std::string& path, const ArraySpec& spec) {
  try {
    const Layout layout = read_npy_header(OpenFile(path, os::current_folder()));
    return layout.type.dtype == spec.dtype && !layout.shape.empty() && !spec.shape.empty() &&
           std::ranges::equal(std::span(layout.shape).subspan(1), std::span(spec.shape).subspan(1));
  } catch (const Error&) {
    return false;  // No load gives it today, so none can lose it.
  }
}

}  // namespace

void for_each_tile_to_write(std::span<const Array> arrays, const Execution& execution,
                            const TileVisitor& visit) {
  constexpr unsigned most_writers = 16;
  const std::vector<ArrayCosts> costs = costs_of(arrays);
  const bool waits = std::ranges::any_of(
      costs, [](const ArrayCosts& one) { return one.access.latency.waiting_reads > 0; });
  // A thread that casts and transposes holds several times its tile. One that waits needs a large
  // tile to be worth a request.
  const std::uint64_t budget = waits ? 32 * MiB : 16 * MiB;
  Execution bounded = execution;
  if (os::thread_count(execution) > most_writers) bounded.threads = most_writers;
  const std::uint64_t share = std::bit_floor(budget / os::thread_count(bounded));
  for_each_tile(costs, {std::min(share, 2 * MiB), std::min(share, 16 * MiB)}, bounded, "writing",
                [&](std::size_t i, ElementRange range, const Task& task) {
                  visit(i, range, Tile(arrays[i].impl(), range, task).bytes());
                });
}

void write_npy_files(const Array& array, const std::vector<NpyFile>& files, Headers headers,
                     const Execution& execution, Digester* digester, std::uint64_t start) {
  const Array::Impl& source = array.impl();
  std::vector<std::uint64_t> starts{0};  // In bytes of the array, with the total at the end.
  for (const NpyFile& file : files) {
    starts.push_back(starts.back() + file.rows * source.row_elements() * source.itemsize());
  }

  std::vector<std::uint64_t> header_sizes(files.size());
  os::for_each_file(
      files.size(), execution, "creating files", [&](std::size_t i, const Task& /*task*/) {
        ArraySpec spec = source.spec();
        if (!spec.shape.empty()) spec.shape.front() = files[i].rows;
        const std::string header = make_npy_header(
            spec, headers == Headers::mappable
                      ? HeaderPadding{shard_alignment,
                                      (start * source.itemsize() + starts[i]) % shard_alignment}
                      : HeaderPadding{});
        os::write_new_file(files[i].path, header);
        header_sizes[i] = header.size();
      });

  const auto write_tile = [&](std::size_t /*only*/, ElementRange range,
                              std::span<const std::byte> bytes) {
    if (digester != nullptr) digester->add({start + range.begin, start + range.end}, bytes);
    const Bytes place{range.begin * source.itemsize(), range.end * source.itemsize()};
    auto i =
        static_cast<std::size_t>(std::ranges::upper_bound(starts, place.begin) - starts.begin()) -
        1;
    for (; starts[i] < place.end; ++i) {
      const Bytes part = intersect(place, {starts[i], starts[i + 1]});
      if (part.empty()) continue;
      os::write_part(files[i].path, header_sizes[i] + (part.begin - starts[i]),
                     bytes.subspan(part.begin - place.begin, part.size()));
    }
  };
  for_each_tile_to_write({&array, 1}, execution, write_tile);
}

std::vector<NpyFile> stage_shards(const os::Publication& publication,
                                  const std::vector<std::uint64_t>& rows) {
  publication.begin();
  std::vector<NpyFile> files;
  files.reserve(rows.size());
  for (const std::uint64_t count : rows) {
    files.push_back({publication.staged(shard_name(files.size())), count});
  }
  return files;
}

std::vector<std::string> published_files(const std::string& folder) {
  auto all = os::list_files(folder);
  const bool has_manifest = std::ranges::find(all, manifest_name) != all.end();
  auto names = shards_among(std::move(all));
  if (has_manifest) names.emplace_back(manifest_name);
  return names;
}

std::vector<std::string> replaced_files(const std::string& folder) {
  std::vector<std::string> files = published_files(folder);
  if (!files.empty() && meta_owner(folder) == MetaOwner::sample)
    files.emplace_back(sample_meta_name);
  return files;
}

void refuse_to_replace(const std::string& folder, const std::vector<std::string>& files,
                       bool overwrite) {
  if (files.empty() || overwrite) return;
  fail_on(ErrorKind::exists, os::join(folder, files.front()),
          "exists already.\nTo replace the folder's shards, pass --overwrite (overwrite=True).");
}

void commit_shards(os::Publication& publication, std::uint64_t count, std::string_view sidecar,
                   std::vector<std::string> stale, const Execution& execution) {
  os::Change change{{std::string(sidecar)}, std::move(stale)};
  for (std::uint64_t i = count; i > 0; --i) change.install.push_back(shard_name(i - 1));
  publication.commit(change, execution);
}

bool decides_layout(const std::string& name) {
  return name == corpus_payload_name || name == usual_model_file || name == torch_model_file ||
         is_model_index(name) || has_extension(name, ".distcp");
}

std::vector<std::string> find_hidden_arrays(const std::string& folder, const ArraySpec& spec,
                                            bool overwrite) {
  std::vector<std::string> names = os::list_files(folder);
  std::vector<std::string> hidden;
  for (const std::string& name : names) {
    if (decides_layout(name)) hidden.push_back(os::join(folder, name));
  }
  std::erase_if(names, [](const std::string& name) {
    return name.starts_with('.') || !has_extension(name, ".npy") || shard_number(name);
  });
  for (const Series& series : group_into_series(std::move(names))) {
    if (!series.is_numbered() && !could_be_rows(os::join(folder, series.names.front()), spec))
      continue;
    for (const std::string& name : series.names) hidden.push_back(os::join(folder, name));
  }
  if (hidden.empty() || overwrite) return hidden;
  fail_on(ErrorKind::exists, hidden.front(),
          "exists already, and shards beside it would hide it from loads of the folder.\nWrite to "
          "another folder. To write here all the same, pass --overwrite (overwrite=True), which "
          "leaves the file in place.");
}

}  // namespace shardwise
