#include "formats/open/opener.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/holes.hpp"
#include "formats/model_index.hpp"
#include "formats/open/layouts.hpp"
#include "formats/open/raw.hpp"
#include "formats/shard_names.hpp"

namespace shardwise {
namespace {

using Kind = Location::Kind;

constexpr int attempts_against_writers = 4;

/// A loop that opens a folder's shards one by one must not parse the list of them for each.
std::shared_ptr<const Manifest> parse_unless_last(const std::string& path, std::string text) {
  thread_local std::string last_text;
  thread_local std::shared_ptr<const Manifest> last;
  if (!last || last->path != path || last_text != text) {
    last = std::make_shared<const Manifest>(parse_manifest(path, text));
    last_text = std::move(text);
  }
  return last;
}

/// A server that gives one file need not list its folder, nor admit that a neighbour is missing.
std::optional<std::string> read_remote_manifest(const Place& place, const std::string& path) {
  try {
    if (!place.exists(path)) return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
  return read_small_file(place, path);
}

}  // namespace

void Opener::attempt(const OpenOptions& options, const std::function<void(Opener&)>& work) {
  os::as_task(options.execution, "opening", [&](const Task& task) {
    const Places places(task, options.mmap);
    for (int attempt = 1;; ++attempt) {
      Opener opener(places, options);
      const std::string* changed = nullptr;
      try {
        work(opener);
        changed = opener.changed_folder();
        if (changed == nullptr) return;
      } catch (const Error&) {
        changed = opener.changed_folder();
        if (changed == nullptr) throw;
      }
      if (attempt == attempts_against_writers) {
        fail_on(ErrorKind::io, *changed,
                "keeps being rewritten while it is opened.\nTry again later.");
      }
    }
  });
}

void Opener::for_each_header(const Place& place, std::size_t count, const os::Work& work) const {
  os::for_each_file(count, place.latency().with_threads(options_.execution), "reading headers",
                    work, places_.task());
}

const std::string* Opener::changed_folder() const {
  for (const auto& [path, seen] : inventories_) {
    if (!seen.is_current()) return &seen.name();
  }
  for (const auto& [path, seen] : neighbourhoods_) {
    if (seen.folder && !seen.folder->is_current()) return &seen.folder->name();
  }
  return nullptr;
}

const Inventory& Opener::inventory(const std::string& folder) {
  const auto [found, is_new] = inventories_.try_emplace(folder, places_.of(folder), folder);
  if (is_new) found->second.take();
  return found->second;
}

void Opener::choose(Location location, Choice& choice) {
  const std::size_t before = choice.parts.size();
  if (options_.raw) {
    choose_raw(*this, location, choice);
  } else if (location.kind == Kind::glob) {
    choose_matches(location, choice);
  } else if (location.kind == Kind::folder) {
    const Inventory& folder = inventory(location.path);
    layout_of(folder).choose(*this, folder, location.key, choice);
    choice.keep_together(before);
  } else if (is_model_index(shown(location.path))) {
    choice.parts.push_back(find_tensor(*this, location.path, location.key));
  } else {
    choice.parts.push_back(part_of_file(std::move(location), true));
  }
}

void Opener::choose_all(const std::vector<Location>& locations, Choice& choice) {
  const std::size_t first = choice.parts.size();
  for (const Location& location : locations) choose(location, choice);
  if (!locations.front().key) return;
  if (auto holder = holder_of_key(std::span(choice.parts).subspan(first))) {
    choice.parts.resize(first, *holder);
    choice.parts.push_back(std::move(*holder));
  }
}

std::optional<Part> Opener::holder_of_key(std::span<const Part> parts) const {
  std::vector<std::string> paths;
  for (const Part& part : parts) {
    if (part.location.kind != Kind::file || !part.location.key) return std::nullopt;
    paths.push_back(part.location.path);
  }
  if (paths.size() < 2) return std::nullopt;
  const Place& place = places_.of(paths.front());
  std::vector<std::string> names;
  std::vector<std::size_t> owners;
  // Two files are enough to show that they are to be joined, as they usually are.
  for (const std::vector<std::string>& some : {std::vector{paths[0], paths[1]}, paths}) {
    names.clear();
    owners.clear();
    const auto files = open_files(place, some);
    for (std::size_t i = 0; i < files.size(); ++i) {
      std::ranges::copy(files[i]->keys(), std::back_inserter(names));
      owners.resize(names.size(), i);
    }
    if (std::unordered_set<std::string_view>(names.begin(), names.end()).size() < names.size())
      return std::nullopt;
  }
  // Files of one array each are one array, whatever they call it.
  if (std::ranges::adjacent_find(owners) == owners.end()) return std::nullopt;
  const std::string set = fmt::format("the set that begins with {}", shown(paths.front()));
  return parts[owners[find_key(names, set, parts.front().location.key)]];
}

void Opener::choose_member(const Inventory& folder, const std::optional<std::string>& key,
                           Choice& choice) {
  // What the options say of joining and selecting applies to the member, and not within it.
  const OpenOptions plain{.dtype = options_.dtype,
                          .stored_as = options_.stored_as,
                          .allow_gaps = options_.allow_gaps,
                          .execution = options_.execution,
                          .verify = options_.verify,
                          .allow_overflow = options_.allow_overflow,
                          .mmap = options_.mmap};
  Opener inner(places_, plain);
  const auto look = [&] {
    Members members(inner, key);
    members.add_folder(folder);
    return members.find(folder.name(), key);
  };
  // Whether or not it is found, a commit in any folder that was seen must be noticed.
  const auto keep_inventories = [&] { inventories_.merge(inner.inventories_); };
  try {
    choice.parts.push_back(part_of_member(folder.path, look()));
  } catch (const Error&) {
    keep_inventories();
    throw;
  }
  keep_inventories();
}

void Opener::choose_matches(const Location& glob, Choice& choice) {
  const Place& place = places_.of(glob.path);
  Matches matches = expand_glob(places_, glob.path);
  // A glob sees neither a commit nor a lost last shard, but the folders that it reaches into do.
  std::map<std::string, const Manifest*> published;
  for (const std::string& path : matches.paths) {
    if (shard_number(os::file_name(path)) && !published.contains(os::parent(path)))
      published[os::parent(path)] = manifest_beside(path);
  }
  if (!published.empty()) matches = expand_glob(places_, glob.path);  // Now changes are noticed.
  for (const auto& [folder, manifest] : published) {
    if (manifest == nullptr) continue;
    const auto names = shards_among(place.folder(folder, key_shard_name)->list());
    match_files(*manifest, shown(folder), names, options_.allow_gaps);
  }

  sort_paths(matches.paths);
  for (const Series& series : group_into_series(matches.paths)) require_no_twins("", series);
  // Corpus shards are numbered by their seeds, so a glob of them means what it names.
  const bool is_of_corpus = matches.kind == Kind::folder &&
                            &layout_of(inventory(matches.paths.front())) == &corpus_layout;
  if (!options_.allow_gaps && !is_of_corpus) {
    require_no_hole(matches.paths, matches.pattern,
                    [&](const std::string& path) { return place.exists(path); });
  }
  for (std::string& path : matches.paths) {
    if (matches.kind == Kind::folder) {
      choose({Kind::folder, std::move(path), glob.key}, choice);
    } else {
      choice.parts.push_back(part_of_file({Kind::file, std::move(path), glob.key}, false));
    }
  }
  for (const std::string& path : matches.ignored) {
    if (const FileFormat* format = format_by_name(path))
      choice.left_out.push_back({shown(path), fmt::format("it is {}", format->description)});
  }
}

Part Opener::part_of_file(Location file, bool is_named) {
  const std::string path = shown(file.path);
  const std::string_view name = os::file_name(path);
  const bool is_wanted = shard_number(name) && (options_.verify || !is_named);
  const Manifest* manifest = is_wanted ? manifest_beside(file.path) : nullptr;
  const auto entry = manifest != nullptr ? manifest->find(name) : std::nullopt;
  if (!entry) return part_behind_link(std::move(file));
  return {std::move(file), manifest, *entry, is_named};
}

Part Opener::part_behind_link(Location file) {
  constexpr int most_links = 40;
  const bool may_be_link = options_.verify && !places_.of(file.path).is_remote();
  std::string path = file.path;
  for (int links = 0; may_be_link && links < most_links; ++links) {
    const auto target = os::read_link(path);
    if (!target) break;
    path = target->starts_with('/') ? *target : os::join(os::parent(path), *target);
    const std::string_view name = os::file_name(path);
    const Manifest* manifest =
        shard_number(name) && os::status(path) ? manifest_beside(path) : nullptr;
    if (const auto entry = manifest != nullptr ? manifest->find(name) : std::nullopt)
      return {std::move(file), manifest, *entry, true};
  }
  return {std::move(file)};
}

const Manifest* Opener::manifest_beside(const std::string& file) {
  const Place& place = places_.of(file);
  const std::string path = place.beside(file, manifest_name);
  const auto [found, is_new] = neighbourhoods_.try_emplace(path);
  auto& [folder, manifest] = found->second;
  if (!is_new) return manifest.get();
  if (!place.is_remote()) folder = place.folder(os::parent(file), key_shard_name);
  if (folder && folder->is_mid_commit()) {
    fail_on(ErrorKind::io, folder->name(),
            "is in the middle of being rewritten, so only part of it could be read by name.\nName "
            "the folder itself.");
  }
  if (folder && growth_of(os::parent(file)).first) {
    fail_on(ErrorKind::io, folder->name(),
            "has a Writer that has not closed, so its files do not show its last commit.\nName the "
            "folder itself.");
  }
  if (auto text = folder ? folder->read(manifest_name) : read_remote_manifest(place, path))
    manifest = parse_unless_last(shown(path), std::move(*text));
  return manifest.get();
}

std::vector<Part> Opener::parts_of(const Inventory& inventory, const Series& series) {
  require_no_twins(inventory.name(), series);
  if (!options_.allow_gaps) require_no_hole(inventory.name(), series);
  if (!options_.allow_gaps && !reports_lost_shards_ && inventory.sample && series.is_of_shards()) {
    const std::size_t count = inventory.sample->per_shard_rows.size();
    if (series.names.size() < count) {
      fail_for_hole(inventory.name_of(shard_name(series.names.size())),
                    fmt::format("{} lists {} shards", sample_meta_name, count));
    }
  }
  const Manifest* manifest =
      inventory.manifest && series.is_of_shards() ? &*inventory.manifest : nullptr;
  const auto entries = manifest != nullptr ? match_files(*manifest, inventory.name(), series.names,
                                                         options_.allow_gaps)
                                           : std::vector<std::size_t>(series.names.size());
  std::vector<Part> parts;
  parts.reserve(entries.size());
  const bool follows_links =
      manifest == nullptr && !inventory.place.is_remote() && os::may_hold_links(inventory.path);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    Location file{Kind::file, inventory.folder->path_of(series.names[i])};
    parts.push_back(follows_links ? part_behind_link(std::move(file))
                                  : Part{std::move(file), manifest, entries[i]});
  }
  return parts;
}

std::vector<std::shared_ptr<const Archive>> Opener::open_files(
    const Place& place, const std::vector<std::string>& paths) const {
  std::vector<std::shared_ptr<const Archive>> files(paths.size());
  for_each_header(place, paths.size(), [&](std::size_t i, const Task& task) {
    files[i] = open_archive(place.open_within(task, paths[i]));
  });
  return files;
}

}  // namespace shardwise
