// A corpus shard. As one array it is its payload; as a set, also what turns that into series.

#include <algorithm>

#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "formats/corpus/stored_shard.hpp"
#include "formats/file_formats.hpp"
#include "formats/holes.hpp"
#include "formats/open/layouts.hpp"
#include "formats/shard_names.hpp"

namespace shardwise {
namespace {

bool is_corpus_shard(const Inventory& inventory) {
  return !inventory.folder->has(key_shard_name) && corpus::is_shard(*inventory.folder);
}

void choose_payload(Opener& opener, const Inventory& inventory,
                    const std::optional<std::string>& key, Choice& choice) {
  if (key) return opener.choose_member(inventory, key, choice);
  choice.parts.push_back({{Location::Kind::folder, inventory.path}});
}

void gather_shard(Members& members, const Inventory& inventory) {
  const Opener& opener = members.opener();
  const Part part{{Location::Kind::folder, inventory.path}};
  members.add("series",
              join({&part, 1}, read_headers(opener.places(), {&part.location, 1}, opener.options()),
                   opener.options(), StoredAs::void_only));
  members.mark_as_folder(members.size() - 1);

  const auto stem = [](std::string_view file) {
    return std::string(file.substr(0, file.find('.')));
  };
  const auto open = [&](std::string_view file) {
    return inventory.place.open(inventory.folder->path_of(file));
  };
  for (const auto& [file, scalar] : {std::pair{corpus::means_file, Scalar::float32},
                                     {corpus::deviations_file, Scalar::float32},
                                     {corpus::scale_factors_file, Scalar::float32},
                                     {corpus::label_ids_file, Scalar::uint16}}) {
    if (!inventory.folder->has(file)) continue;
    const auto source = open(file).lasting;
    const DType dtype = scalar;
    members.add(stem(file), stored_array({source, {{dtype}, {source->size() / dtype.itemsize()}}}));
  }
  for (const std::string_view file : {corpus::offsets_file, corpus::lengths_file})
    members.add_file(stem(file), open_archive(open(file)));
  gather_tree(members, inventory, corpus::shard_files);
}

bool is_begun(const Place& place, const std::string& path) {
  const auto folder = place.folder(path, corpus::lengths_file);
  return corpus::is_shard(*folder) || folder->has(corpus::deviations_file) ||
         folder->has(corpus::scale_factors_file) || corpus::has_unfinished_build(place, path);
}

void require_every_shard(const Folder& parent, const Series& series) {
  try {
    require_no_hole(parent.name(), series);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found) throw;
    // The usual advice is --allow-gaps, which a corpus does not take.
    fail_on(ErrorKind::not_found, error.object(),
            "is missing from the numbered shards.\nBuild or restore it, or name the shards that "
            "you want: in a list, or with a glob such as {}.",
            shell_path(series.source(parent.name(), {})));
  }
}

}  // namespace

const FolderLayout corpus_layout{is_corpus_shard, choose_payload, gather_shard};

std::vector<std::string> find_corpus_shards(const Places& places, const Location& location) {
  const std::string& source = location.path;
  const Place& place = places.of(source);
  std::vector<std::string> shards;
  if (location.kind == Location::Kind::glob) {
    shards = expand_glob(places, source).paths;
  } else if (location.kind == Location::Kind::folder && place.can_list(source)) {
    const auto parent = place.folder(source, corpus::lengths_file);
    if (corpus::is_shard(*parent)) return {source};
    for (const Series& series : group_into_series(parent->folders())) {
      std::vector<std::string> paths;
      paths.reserve(series.names.size());
      for (const std::string& name : series.names) paths.push_back(os::join(source, name));
      // A folder that is named like the shards is one, even if nothing has reached it yet.
      if (std::ranges::none_of(paths, [&](const auto& path) { return is_begun(place, path); }))
        continue;
      require_every_shard(*parent, series);
      std::ranges::move(paths, std::back_inserter(shards));
    }
  }
  sort_paths(shards);
  return shards.empty() ? std::vector{source} : shards;
}

}  // namespace shardwise
