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
#include "formats/not_one_array.hpp"
#include "formats/numbered_name.hpp"
#include "formats/open/layouts.hpp"
#include "formats/shard_names.hpp"

namespace shardwise {
namespace {

constexpr std::string_view config_name = "config.json";
/// What to ask for where there is no listing.
constexpr std::string_view usual_companions =
    "added_tokens.json chat_template.jinja config.json generation_config.json merges.txt "
    "preprocessor_config.json special_tokens_map.json spiece.model tokenizer.json tokenizer.model "
    "tokenizer_config.json vocab.json vocab.txt";

bool lists(const Inventory& inventory, std::string_view name) {
  return std::ranges::count(inventory.folder->list(), name) > 0;
}

std::vector<std::string> indices_in(const Inventory& inventory, std::string_view suffix) {
  std::vector<std::string> names;
  std::ranges::copy_if(inventory.others, std::back_inserter(names),
                       [&](const std::string& name) { return has_extension(name, suffix); });
  return names;
}

std::optional<std::string> find_torch_weights(const Inventory& inventory) {
  if (const auto indices = indices_in(inventory, torch_index_suffix); !indices.empty())
    return indices.front();
  for (const std::string_view name : {torch_model_file, {"diffusion_pytorch_model.bin"}}) {
    if (lists(inventory, name)) return std::string(name);
  }
  return std::nullopt;
}

/// The index, or else the one file of weights. Those in safetensors come first.
std::optional<std::string> find_weights(const Inventory& inventory) {
  if (inventory.is_settled()) return std::nullopt;
  if (const auto indices = indices_in(inventory, model_index_suffix); !indices.empty())
    return indices.front();
  if (lists(inventory, usual_model_file)) return std::string(usual_model_file);
  auto of_torch = find_torch_weights(inventory);
  if (!inventory.arrays.empty() || inventory.archives.size() != 1) return of_torch;
  const auto& names = inventory.archives.front().names;
  if (names.size() != 1 || format_by_name(names.front()) != &safetensors_format) return of_torch;
  // Beside those, a file of any other name is an adapter or a head, and no copy of the model.
  if (of_torch) return names.front() == "diffusion_pytorch_model.safetensors" ? names[0] : of_torch;
  const bool is_alone =
      std::ranges::none_of(inventory.others, format_by_name) && inventory.subfolders().empty();
  return is_alone || lists(inventory, config_name) ? std::optional(names.front()) : std::nullopt;
}

std::string weights_of(const Inventory& inventory) {
  std::string weights = find_weights(inventory).value_or("");
  const auto indices =
      indices_in(inventory, has_extension(weights, torch_index_suffix) ? torch_index_suffix
                                                                       : model_index_suffix);
  if (indices.size() > 1) {
    fail_on(inventory.name(), "has several indices: {}.\nName one, as in {}.",
            list_excerpts(indices, 10), shell_path(inventory.name_of(indices.front())));
  }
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
  std::set<std::string_view> no_arrays;
  for (const std::string& name : names) {
    File file{archives[files.size()]};
    file.archive->prefetch_headers(members.opener().places().task());
    members.add_remarks("", *file.archive);
    for (const LeftOut& value : file.archive->remarks().left_out) no_arrays.insert(value.name);
    for (std::size_t i = 0; i < file.archive->keys().size(); ++i)
      file.unlisted.emplace(file.archive->keys()[i], i);
    files.emplace(name, std::move(file));
  }
  std::unordered_map<std::string_view, std::string_view> homes;
  for (const auto& [tensor, name] : entries) {
    File& file = files.at(name);
    const auto found = file.unlisted.extract(tensor);
    if (!found && no_arrays.contains(tensor)) continue;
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
  if (is_training_state(path)) return "it is training state";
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
    members.object(file, ambiguity(model, weights, prefix + name), true);
  }
  members.for_each_subfolder(inventory, [&](const Inventory& inner, const std::string& name) {
    leave_out_the_rest(members, model, weights, own, inner, prefix + name + '/');
  });
}

void gather_model(Members& members, const Inventory& inventory) {
  const std::string weights = weights_of(inventory);
  const std::string path = inventory.folder->path_of(weights);
  std::set<std::string> own{weights};
  if (is_model_index(weights)) {
    for (std::string_view name : gather_weights(members, path)) {
      while (name.starts_with("./")) name.remove_prefix(2);
      own.emplace(name);
    }
  } else {
    members.add_file("", open_archive(inventory.place.open(path)));
  }
  leave_out_the_rest(members, inventory, weights, own, inventory, "");
  members.add_companions([&] { return find_companions(members.opener(), path); });
}

void choose_tensor(Opener& opener, const Inventory& inventory,
                   const std::optional<std::string>& key, Choice& choice) {
  const std::string weights = weights_of(inventory);
  if (!key && !inventory.arrays.empty())
    return choose_series_beside(opener, inventory, inventory.name_of(weights), choice);
  if (!key && !is_model_index(weights) && lists(inventory, config_name)) {
    // Even a model of one tensor has more than that array to keep.
    const auto file = open_archive(inventory.place.open(inventory.folder->path_of(weights)));
    if (file->keys().size() == 1) {
      throw NotOneArray(inventory.name(),
                        fmt::format("is a model.\nName its array, as in {}.",
                                    shell_path(inventory.name() + ':' + file->keys().front())));
    }
  }
  const std::string path = inventory.folder->path_of(weights);
  choice.parts.push_back(is_model_index(weights) ? find_tensor(opener, path, key)
                                                 : Part{{Location::Kind::file, path, key}});
}

}  // namespace

const FolderLayout model_layout{
    [](const Inventory& inventory) { return find_weights(inventory).has_value(); }, choose_tensor,
    gather_model};

std::vector<std::string> find_companions(const Opener& opener, const std::string& weights) {
  const Place& place = opener.places().of(weights);
  std::vector<std::string> names;
  const bool is_listed = place.can_list(weights);
  if (is_listed) {
    names = place.folder(os::parent(weights), key_shard_name)->list();
    std::ranges::sort(names);
  } else {
    for (const std::string_view name : split(usual_companions, ' ')) names.emplace_back(name);
  }
  std::erase_if(names, [](const std::string& name) {
    if (name.starts_with('.') || name == manifest_name || name.ends_with(".index.json"))
      return true;
    return !is_named_as_text(name) &&
           (format_by_name(name) != nullptr || why_beside_the_point(name) ||
            has_extension(name, ".tflite") || has_extension(name, ".msgpack"));
  });
  std::vector<std::string> paths(names.size());
  opener.for_each_header(place, names.size(), [&](std::size_t i, const Task& /*task*/) {
    std::string path = place.beside(weights, names[i]);
    try {
      const bool is_file = place.is_remote() ? is_listed || place.exists(path)
                                             : place.type_of(path) == os::FileType::regular;
      if (is_file && format_at(place, path) == nullptr) paths[i] = std::move(path);
    } catch (const Error&) {
      // A server may refuse a name that it lacks. A file that is listed is there, and whoever
      // copies it will meet the error.
      if (is_listed) paths[i] = std::move(path);
    }
  });
  std::erase(paths, "");
  return paths;
}

void choose_series_beside(Opener& opener, const Inventory& inventory, const std::string& weights,
                          Choice& choice) {
  if (std::ranges::none_of(inventory.arrays, &Series::is_numbered)) {
    const std::string& other = inventory.arrays.front().names.front();
    throw NotOneArray(inventory.name(),
                      fmt::format("is ambiguous: beside {} it has {}, which is an array too.\nLoad "
                                  "the checkpoint with sw.load_set, or name the array: {}.",
                                  printable(os::file_name(weights)), printable(other),
                                  shell_path(inventory.name_of(other))));
  }
  tree_layout.choose(opener, inventory, std::nullopt, choice);
  if (format_by_name(weights) == nullptr)  // Other files of arrays are listed already.
    choice.left_out.push_back({weights, "it is a model's weights"});
}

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

void gather_indexed(Members& members, const std::string& index) {
  gather_weights(members, index);
  members.add_companions([&] { return find_companions(members.opener(), index); });
}

}  // namespace shardwise
