// Any folder of files. As one array it is its series; as a set, all that it and its subfolders
// hold.

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/not_one_array.hpp"
#include "formats/npy.hpp"
#include "formats/open/dataset.hpp"
#include "formats/open/layouts.hpp"
#include "formats/shard_names.hpp"

namespace shardwise {
namespace {

std::string quoted_source(const Inventory& inventory, const Series& series) {
  return shell_path(inventory.source_of(series));
}

std::shared_ptr<const Archive> open_in(const Inventory& inventory, const std::string& file) {
  return open_archive(inventory.place.open(inventory.folder->path_of(file)));
}

[[noreturn]] void fail_for_no_npy(const Inventory& inventory) {
  for (const std::string& name : inventory.folder->list()) {
    if (name != "zarr.json" && name != ".zarray" && name != ".zgroup") continue;
    fail_on(ErrorKind::not_found, inventory.name(),
            "is a Zarr store, which only Python reads.\nOpen it with zarr.open, and pass that on.");
  }
  std::string advice;
  if (!inventory.archives.empty()) {
    // Files that share one set of names, as a model's do, cannot be joined.
    const Series& series = inventory.archives.front();
    const auto first = open_in(inventory, series.names.front());
    const bool can_join = first->keys() == open_in(inventory, series.names.back())->keys();
    const std::string source =
        can_join ? inventory.source_of(series) : inventory.name_of(series.names.front());
    if (!first->keys().empty()) {
      advice = fmt::format("\nTo read its archives, name an array, as in {}.",
                           shell_path(source + ':' + first->keys().front()));
    }
  }
  for (const std::string& name : inventory.others) {
    if (!advice.empty() || (format_by_name(name) == nullptr && !name.ends_with(".bin"))) continue;
    const FileFormat* format =
        format_of(*inventory.place.open(inventory.folder->path_of(name)).now);
    if (format == &torch_format) {
      const auto file = open_in(inventory, name);
      if (file->keys().empty()) continue;
      const std::string key = file->is_named() ? ':' + file->keys().front() : "";
      advice = fmt::format("\nTo read a file from torch.save, name it, as in {}.",
                           shell_path(inventory.name_of(name) + key));
    } else if (format != nullptr && format->open == nullptr) {
      advice = fmt::format(" {} is {}.\n{}", excerpt(name), format->description, format->advice);
    }
  }
  if (const auto folders = inventory.subfolders(); advice.empty() && !folders.empty()) {
    advice = fmt::format("\nIts subfolders are not searched: name one, such as {}.",
                         shell_path(inventory.name_of(folders.front())));
  }
  if (advice.empty() && !inventory.others.empty()) advice = fmt::format("\n{}", way_to_read_raw);
  throw NotOneArray(inventory.name(), "has no .npy files." + advice, ErrorKind::not_found);
}

/// Empty for Python objects. A file that is damaged might be anything, so it is an error.
std::optional<Layout> layout_of_file(const Place& place, const std::string& path) {
  try {
    return read_npy_header(*place.open(path).now);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(holds_objects) == std::string_view::npos) throw;
    return std::nullopt;
  }
}

/// The folder's other series that could be rows of this one.
std::vector<const Series*> series_like(const Opener& opener, const Inventory& inventory,
                                       const Series& series) {
  const auto& all = inventory.arrays;
  std::vector<std::optional<Layout>> layouts(all.size());
  std::vector<std::string> paths;
  paths.reserve(all.size());
  for (const Series& one : all) paths.push_back(inventory.folder->path_of(one.names.front()));
  opener.for_each_header(inventory.place, all.size(), [&](std::size_t i, const Task& /*task*/) {
    layouts[i] = layout_of_file(inventory.place, paths[i]);
  });
  const auto& own = layouts[static_cast<std::size_t>(&series - all.data())];
  std::vector<const Series*> alike;
  for (std::size_t i = 0; own && i < all.size(); ++i) {
    if (&all[i] != &series && layouts[i] && have_like_rows(*own, *layouts[i], opener.options()))
      alike.push_back(&all[i]);
  }
  return alike;
}

/// ", or join them all with GLOB", if that would work.
std::string way_to_join(const Opener& opener, const Inventory& inventory) {
  const auto& all = inventory.arrays;
  if (series_like(opener, inventory, all.front()).size() + 1 < all.size()) return {};
  const bool is_lower_case = std::ranges::all_of(all, [](const Series& series) {
    return std::ranges::all_of(series.names,
                               [](const auto& name) { return name.ends_with("npy"); });
  });
  return ", or join them all with " +
         shell_path(
             os::join(escape_glob(inventory.name()), is_lower_case ? "*.npy" : "*.[nN][pP][yY]"));
}

/// Going by the names alone.
const Series& likely_series(const Opener& opener, const Inventory& inventory) {
  if (const Series* shards = inventory.shards()) return *shards;
  if (inventory.manifest) match_files(*inventory.manifest, inventory.name(), {}, false);
  const auto& all = inventory.arrays;
  if (all.empty()) fail_for_no_npy(inventory);
  if (all.size() == 1) return all.front();
  std::vector<const Series*> numbered;
  for (const Series& series : all) {
    if (series.is_numbered()) numbered.push_back(&series);
  }
  if (numbered.size() == 1) return *numbered.front();
  if (numbered.empty()) {
    throw NotOneArray(
        inventory.name(),
        fmt::format(
            "is not one array: it holds {} files whose names are no series.\nName one, such as {} "
            "or {}{}.",
            all.size(), quoted_source(inventory, all[0]), quoted_source(inventory, all[1]),
            way_to_join(opener, inventory)));
  }
  fail_on(inventory.name(),
          "is ambiguous: it holds {} numbered series of files.\nChoose one with a glob, such as {} "
          "or {}{}.",
          numbered.size(), quoted_source(inventory, *numbered[0]),
          quoted_source(inventory, *numbered[1]), way_to_join(opener, inventory));
}

const Series& series_of(const Opener& opener, const Inventory& inventory) {
  const Series& series = likely_series(opener, inventory);
  if (inventory.arrays.size() == 1 || inventory.is_settled()) return series;
  const auto alike = series_like(opener, inventory, series);
  if (alike.empty()) return series;
  fail_on(inventory.name(),
          "is ambiguous: {} is not named like {}, but could be rows of the same array.\nRead the "
          "series alone with {}{}.",
          printable(alike.front()->names.front()), printable(series.names.front()),
          quoted_source(inventory, series), way_to_join(opener, inventory));
}

void choose_series(Opener& opener, const Inventory& inventory,
                   const std::optional<std::string>& key, Choice& choice) {
  if (key) return opener.choose_member(inventory, key, choice);
  const Series& chosen = series_of(opener, inventory);
  std::ranges::move(opener.parts_of(inventory, chosen), std::back_inserter(choice.parts));
  leave_out_beside(inventory, &chosen, choice);
}

std::string extension_of(const std::string& name) { return name.substr(name.rfind('.')); }

/// One member for each key if its files can be joined, and otherwise for each file. True if that
/// makes one array.
bool gather_series(Members& members, const Inventory& inventory, const Series& series,
                   const std::string& name) {
  Opener& opener = members.opener();
  std::vector<std::string> paths;
  paths.reserve(series.names.size());
  for (const std::string& file : series.names) paths.push_back(inventory.folder->path_of(file));
  const auto files = opener.open_files(inventory.place, paths);
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (const std::uint64_t spare = files[i]->spare_bytes(); spare > 0)
      members.leave_out(inventory.name_of(series.names[i]), describe_spare_bytes(spare));
  }
  const auto parts = [&] { return opener.parts_of(inventory, series); };
  if (!series.is_numbered()) {
    members.add_file(name, files.front());
  } else if (!members.add_joined(name, files, parts)) {
    if (series.is_of_shards())  // These must agree, and joining them says how they do not.
      join(parts(), read_headers(opener.places(), locations_of(parts()), opener.options()),
           opener.options(), StoredAs::void_only);
    for (std::size_t i = 0; i < files.size(); ++i) {
      const std::string& file = series.names[i];
      members.add_file(has_extension(file, ".npy") ? file.substr(0, file.size() - 4) : file,
                       files[i]);
    }
    return false;
  }
  return !files.front()->is_named();
}

void gather_all(Members& members, const Inventory& inventory) {
  gather_tree(members, inventory, {});
}

/// A `Writer`'s named array goes by the name of its folder alone.
void gather_subfolder(Members& members, const Inventory& inner, const std::string& name) {
  if (!inner.manifest || inner.manifest->array_name.empty())
    return members.add_folder(inner, name + '/');
  Choice choice;
  members.opener().choose({Location::Kind::folder, inner.path}, choice);
  Dataset dataset =
      join_choice(members.opener(), std::move(choice), {.stored_as = StoredAs::void_only});
  members.add(name, dataset.array);
  for (auto& [file, reason] : dataset.left_out) members.leave_out(file, reason);
}

}  // namespace

void leave_out_beside(const Inventory& inventory, const Series* chosen, Choice& choice) {
  const auto leave_out = [&](const Series& series, std::string_view reason) {
    for (const std::string& name : series.names)
      choice.left_out.push_back({inventory.name_of(name), std::string(reason)});
  };
  for (const Series& series : inventory.arrays) {
    if (&series == chosen) continue;
    leave_out(series, inventory.is_settled()
                          ? fmt::format("{} does not list it",
                                        inventory.manifest ? manifest_name : sample_meta_name)
                          : "its type or the shape of its rows is not that of the series");
  }
  for (const Series& series : inventory.archives) leave_out(series, "it is not an .npy file");
  for (const std::string& name : inventory.others) {
    if (const FileFormat* format = format_by_name(name))
      leave_out({{name}}, fmt::format("it is {}", format->description));
  }
}

void gather_tree(Members& members, const Inventory& inventory,
                 std::span<const std::string_view> taken) {
  const Series* chosen = nullptr;
  if (taken.empty() && (inventory.manifest || !inventory.arrays.empty())) {
    try {
      chosen = &series_of(members.opener(), inventory);
    } catch (const Error&) {
      if (inventory.manifest) throw;  // Otherwise it is no one array, but still a set.
    }
  }
  std::multiset<std::string> stems;
  const auto plain_name = [](const Series& series) {
    const std::string& first = series.names.front();
    return series.stem() + (has_extension(first, ".npy") ? "" : extension_of(first));
  };
  for (const auto* kind : {&inventory.arrays, &inventory.archives}) {
    for (const Series& series : *kind) stems.insert(plain_name(series));
  }
  for (const auto* kind : {&inventory.arrays, &inventory.archives}) {
    for (const Series& series : *kind) {
      if (std::ranges::count(taken, series.names.front()) > 0) continue;
      std::string name = plain_name(series);
      if (stems.count(name) > 1 && series.is_numbered())  // As emb_0.npy is beside emb.npy.
        name = series.source("", {});
      members.unless_refused(inventory.name_of(series.names.front()), [&] {
        if (gather_series(members, inventory, series, name) && &series == chosen)
          members.mark_as_folder(members.size() - 1);
      });
    }
  }
  for (const auto& found : members.recognise_others(inventory, taken)) {
    const std::string& name = found.first;
    members.unless_refused(inventory.name_of(name),
                           [&] { members.add_file(name, open_in(inventory, name)); });
  }
  members.for_each_subfolder(inventory, [&](const Inventory& inner, const std::string& name) {
    gather_subfolder(members, inner, name);
  });
}

const FolderLayout tree_layout{[](const Inventory& /*inventory*/) { return true; }, choose_series,
                               gather_all};

}  // namespace shardwise
