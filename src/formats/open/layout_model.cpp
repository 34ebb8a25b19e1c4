// A model as Hugging Face's libraries save it. It is its weights, and nothing else in its folder.

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/model_index.hpp"
#include "formats/numbered_name.hpp"
#include "formats/open/layouts.hpp"

namespace shardwise {
namespace {

constexpr std::string_view config_name = "config.json";

bool is_index(const std::string& name) { return has_extension(name, model_index_suffix); }

bool lists(const Inventory& inventory, std::string_view name) {
  return std::ranges::count(inventory.folder->list(), name) > 0;
}

/// The index, or else the one file of weights.
std::optional<std::string> find_weights(const Inventory& inventory) {
  if (inventory.is_settled()) return std::nullopt;
  const auto index = std::ranges::find_if(inventory.others, is_index);
  if (index != inventory.others.end()) return *index;
  if (lists(inventory, usual_model_file)) return std::string(usual_model_file);
  if (!inventory.arrays.empty() || inventory.archives.size() != 1) return std::nullopt;
  const auto& names = inventory.archives.front().names;
  if (names.size() != 1 || format_by_name(names.front()) != &safetensors_format)
    return std::nullopt;
  const bool is_alone =
      std::ranges::none_of(inventory.others, format_by_name) && inventory.subfolders().empty();
  return is_alone || lists(inventory, config_name) ? std::optional(names.front()) : std::nullopt;
}

std::string weights_of(const Inventory& inventory) {
  std::vector<std::string> indices;
  std::ranges::copy_if(inventory.others, std::back_inserter(indices), is_index);
  if (indices.size() > 1) {
    fail_on(inventory.name(), "has several indices: {}.\nName one, as in {}.",
            list_excerpts(indices, 10), shell_path(inventory.name_of(indices.front())));
  }
  std::string weights = find_weights(inventory).value_or("");
  const NumberedName name(weights);
  if (const auto run = name.index_of_total(); run && parse_unsigned(name.runs()[*run + 1]) != 1U) {
    fail_on(inventory.name(), "has only {}, which is part of a model, and no index.",
            excerpt(weights));
  }
  return weights;
}

std::vector<IndexEntry> read_index(const Place& place, const std::string& path) {
  return parse_model_index(shown(path), read_small_file(place, path));
}

/// The index and its files must agree, or a tensor could go uncompared. Returns the files.
std::set<std::string> gather_weights(Members& members, const std::string& path) {
  const Place& place = members.opener().places().of(path);
  const std::string index = shown(path);
  const auto entries = read_index(place, path);
  std::set<std::string> names;
  for (const IndexEntry& entry : entries) names.insert(entry.file);
  std::vector<std::string> paths;
  paths.reserve(names.size());
  for (const std::string& name : names) paths.push_back(place.beside(path, name));
  const auto archives = members.opener().open_files(place, paths);

  struct File {
    std::shared_ptr<const Archive> archive;
    std::map<std::string_view, std::size_t> unlisted{};
  };
  std::map<std::string_view, File> files;
  for (const std::string& name : names) {
    File file{archives[files.size()]};
    for (std::size_t i = 0; i < file.archive->keys().size(); ++i)
      file.unlisted.emplace(file.archive->keys()[i], i);
    files.emplace(name, std::move(file));
  }
  std::unordered_map<std::string_view, std::string_view> homes;
  for (const auto& [tensor, name] : entries) {
    File& file = files.at(name);
    const auto found = file.unlisted.extract(tensor);
    if (!found) fail_on(index, "puts {} in {}, which lacks it.", excerpt(tensor), excerpt(name));
    members.add(tensor, file.archive, found.mapped());
    homes.emplace(tensor, name);
  }
  for (const auto& [name, file] : files) {
    for (const auto& [tensor, position] : file.unlisted) {
      const auto home = homes.find(tensor);
      if (home == homes.end())
        fail_on(index, "does not list {}, which {} has.", excerpt(tensor), excerpt(name));
      members.leave_out(fmt::format("{}:{}", shown(place.beside(path, name)), tensor),
                        fmt::format("the index takes that tensor from {}", home->second));
    }
  }
  return names;
}

/// Why a file of arrays, at this path within the folder, is no other candidate for the model.
std::optional<std::string_view> why_beside_the_point(const std::string& path) {
  const auto matches = [](const std::string& text, std::string_view patterns) {
    return std::ranges::any_of(split(patterns, ' '), [&](std::string_view pattern) {
      return os::name_matches(std::string(pattern), text);
    });
  };
  // No training framework writes these.
  if (has_extension(path, ".npy") || has_extension(path, ".npz")) return std::nullopt;
  if (matches(std::string(os::file_name(path)),
              "optimizer* scheduler* scaler* rng_state* random_states* training_args*") ||
      matches(path, "global_step*/*")) {
    return "it is training state";
  }
  if (!is_readable_name(path) &&
      matches(
          path,
          "pytorch_model* diffusion_pytorch_model* tf_model.* flax_model.* rust_model.* model.* "
          "consolidated* original/* *.onnx *.gguf")) {
    return "it is a second copy of the model, in another format";
  }
  return std::nullopt;
}

Error ambiguity(const Inventory& model, const std::string& weights, const std::string& other) {
  return {ErrorKind::invalid,
          fmt::format("{} is ambiguous: beside the model it has {}, which holds arrays too.\nName "
                      "the one or the other: {} or {}.",
                      model.name(), printable(other), shell_path(model.name_of(weights)),
                      shell_path(model.name_of(other))),
          model.name()};
}

void leave_out_the_rest(Members& members, const Inventory& model, const std::string& weights,
                        const std::set<std::string>& own, const Inventory& inventory,
                        const std::string& prefix) {
  std::vector<std::string> names;
  for (const auto* kind : {&inventory.arrays, &inventory.archives}) {
    for (const Series& series : *kind) std::ranges::copy(series.names, std::back_inserter(names));
  }
  const std::string_view taken = prefix.empty() ? weights : std::string_view();
  for (auto& found : members.recognise_others(inventory, {&taken, 1}))
    names.push_back(std::move(found.first));
  for (const std::string& name : names) {
    if (own.contains(prefix + name)) continue;
    const std::string file = inventory.name_of(name);
    if (const auto why = why_beside_the_point(prefix + name)) {
      members.leave_out(file, std::string(*why));
      continue;
    }
    members.object(file, ambiguity(model, weights, prefix + name));
  }
  members.for_each_subfolder(inventory, [&](const Inventory& inner, const std::string& name) {
    leave_out_the_rest(members, model, weights, own, inner, prefix + name + '/');
  });
}

void gather_model(Members& members, const Inventory& inventory) {
  const std::string weights = weights_of(inventory);
  const std::string path = inventory.folder->path_of(weights);
  std::set<std::string> own{weights};
  if (is_index(weights)) {
    for (std::string_view name : gather_weights(members, path)) {
      while (name.starts_with("./")) name.remove_prefix(2);
      own.emplace(name);
    }
  } else {
    members.add_file("", open_archive(inventory.place.open(path)));
  }
  leave_out_the_rest(members, inventory, weights, own, inventory, "");
}

void choose_tensor(Opener& opener, const Inventory& inventory,
                   const std::optional<std::string>& key, Choice& choice) {
  const std::string weights = weights_of(inventory);
  if (!key && !inventory.arrays.empty()) {
    // A series of .npy files stays the folder's array, whatever model made it.
    if (std::ranges::none_of(inventory.arrays, &Series::is_numbered) &&
        (is_index(weights) || lists(inventory, config_name))) {
      throw ambiguity(inventory, weights, inventory.arrays.front().names.front());
    }
    tree_layout.choose(opener, inventory, key, choice);
    return;
  }
  const std::string path = inventory.folder->path_of(weights);
  choice.parts.push_back(is_index(weights) ? find_tensor(opener, path, key)
                                           : Part{{Location::Kind::file, path, key}});
}

}  // namespace

const FolderLayout model_layout{
    [](const Inventory& inventory) { return find_weights(inventory).has_value(); }, choose_tensor,
    gather_model};

Part find_tensor(const Opener& opener, const std::string& index,
                 const std::optional<std::string>& key) {
  const Place& place = opener.places().of(index);
  const auto entries = read_index(place, index);
  std::vector<std::string> tensors;
  tensors.reserve(entries.size());
  for (const IndexEntry& entry : entries) tensors.push_back(entry.tensor);
  const IndexEntry& entry = entries[find_key(tensors, shown(index), key)];
  return {{Location::Kind::file, place.beside(index, entry.file), entry.tensor}};
}

void gather_indexed(Members& members, const std::string& index) { gather_weights(members, index); }

}  // namespace shardwise
