#include "formats/open/inventory.hpp"

#include <algorithm>

#include "base/os/path.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/shard_names.hpp"

namespace shardwise {

Inventory::Inventory(const Place& where, std::string folder_path)
    : place(where), path(std::move(folder_path)), folder(place.folder(path, key_shard_name)) {}

void Inventory::take() {
  std::vector<std::string> numbered;
  std::vector<std::string> loose;
  std::vector<std::string> packed;
  bool has_meta = false;
  for (const std::string& file : folder->list()) {
    has_meta = has_meta || file == sample_meta_name;
    if (file.starts_with('.') || file == manifest_name || file == sample_meta_name) continue;
    auto& kind = shard_number(file)            ? numbered
                 : has_extension(file, ".npy") ? loose
                 : is_readable_name(file)      ? packed
                                               : others;
    kind.push_back(file);
  }
  if (auto text = folder->read(manifest_name)) {
    manifest = parse_manifest(name_of(manifest_name), std::move(*text));
  } else if (has_meta) {
    try {
      if (auto meta = folder->read(sample_meta_name))
        sample = parse_sample_meta(name_of(sample_meta_name), std::move(*meta));
    } catch (const Error& error) {
      sample_problem = error.what();
    }
  }
  if (has_meta && !sample) others.emplace_back(sample_meta_name);

  // With no sidecar to go by, shard_09 may be followed by shard_0a.
  if (!numbered.empty() && (loose.empty() || manifest || sample)) {
    arrays.push_back({shards_among(std::move(numbered))});
  } else {
    std::ranges::move(numbered, std::back_inserter(loose));
  }
  std::ranges::move(group_into_series(std::move(loose)), std::back_inserter(arrays));
  archives = group_into_series(std::move(packed));
  std::ranges::sort(others);
}

std::string Inventory::name_of(std::string_view file) const { return os::join(name(), file); }

const Series* Inventory::shards() const {
  const auto found = std::ranges::find_if(arrays, &Series::is_of_shards);
  return found == arrays.end() ? nullptr : &*found;
}

std::vector<std::string> Inventory::subfolders() const {
  std::vector<std::string> names = folder->folders();
  sort_paths(names);
  return names;
}

std::string Inventory::source_of(const Series& series) const {
  std::vector<std::string> rest;
  for (const auto* kind : {&arrays, &archives}) {
    for (const Series& other : *kind) {
      if (&other != &series) rest.insert(rest.end(), other.names.begin(), other.names.end());
    }
  }
  return series.source(name(), rest);
}

}  // namespace shardwise
