#include "formats/open/inventory.hpp"

#include <algorithm>
#include <tuple>

#include "base/os/journal.hpp"
#include "base/os/path.hpp"
#include "base/os/publication.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/shard_names.hpp"

namespace shardwise {

namespace {

/// The folder above may be closed to us, and then holds no array of ours.
bool has_journal(const std::string& root) {
  bool has = false;
  os::try_quietly(
      [&] { has = os::status(os::join(os::rows_folder(root), os::journal_name)).has_value(); });
  return has;
}

}  // namespace

Inventory::Inventory(const Place& where, std::string folder_path)
    : place(where),
      path(std::move(folder_path)),
      folder(place.folder(path, key_shard_name)),
      versions_(versions()) {}

std::pair<std::optional<Growth>, std::optional<std::size_t>> growth_of(const std::string& folder) {
  if (auto own = Growth::read(folder)) {
    const bool is_one = !own->arrays.empty() && own->arrays.front().name.empty();
    return {std::move(own), is_one ? std::optional<std::size_t>(0) : std::nullopt};
  }
  const std::string above = os::join(folder, "..");
  if (!has_journal(above)) return {};
  auto outer = Growth::read(above);
  for (std::size_t i = 0; outer && i < outer->arrays.size(); ++i) {
    if (os::is_same_file(outer->home_of(outer->arrays[i].name), folder))
      return {std::move(outer), i};
  }
  return {};
}

std::pair<std::optional<os::Identity>, bool> Inventory::versions() const {
  if (place.is_remote()) return {};
  const auto found = os::status(os::join(path, manifest_name));
  return {found ? std::optional(found->identity) : std::nullopt, has_journal(path)};
}

// While a journal stands, nothing that it names goes away, whatever is being published.
bool Inventory::is_current() const {
  if (!growth) return folder->is_current() && versions() == versions_;
  const auto now = Growth::read(growth->root);
  return now && now->token == growth->token;
}

void Inventory::read_sidecars(bool has_meta) {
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
}

void Inventory::take() {
  if (!place.is_remote()) std::tie(growth, growing_array) = growth_of(path);
  const bool hides_shards =
      growth && (growing_array || std::ranges::count(growth->replaced, std::string()) > 0);
  std::vector<std::string> numbered;
  std::vector<std::string> loose;
  std::vector<std::string> packed;
  bool has_meta = false;
  for (const std::string& file : folder->list()) {
    has_meta = has_meta || file == sample_meta_name;
    if (file.starts_with('.') || file == manifest_name || file == sample_meta_name) continue;
    if (hides_shards && shard_number(file)) continue;
    auto& kind = shard_number(file)            ? numbered
                 : has_extension(file, ".npy") ? loose
                 : is_readable_name(file)      ? packed
                                               : others;
    kind.push_back(file);
  }
  if (!hides_shards) {
    read_sidecars(has_meta);
  } else if (growing_array) {
    manifest = growth->arrays[*growing_array].manifest;
  }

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
  if (growth && !growing_array) {
    std::erase_if(names, [&](const std::string& name) {
      return std::ranges::count(growth->arrays, name, &GrowingArray::name) > 0;
    });
  }
  if (growth && growth->root == path) {
    std::erase_if(names, [&](const std::string& name) {
      return std::ranges::count(growth->replaced, name) > 0;
    });
  }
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
