#include <algorithm>

#include "base/text.hpp"
#include "formats/model_index.hpp"
#include "formats/open/dataset.hpp"
#include "formats/open/layouts.hpp"
#include "shardwise/array_set.hpp"

namespace shardwise {
namespace {

ArraySet open_folder_as_set(Opener& opener, const std::string& source, const std::string& path) {
  const Inventory& inventory = opener.inventory(path);
  Members members(opener);
  members.add_folder(inventory);
  const FolderLayout* layout = &layout_of(inventory);
  if ((layout == &model_layout || layout == &checkpoint_layout) && inventory.arrays.empty())
    return std::move(members).finish(shown(source));
  return std::move(members).finish(shown(source), [&] {
    return open_choice(opener, {source}, {.stored_as = StoredAs::void_only}).array;
  });
}

void leave_out_spare_bytes(Members& members,
                           const std::vector<std::shared_ptr<const Archive>>& files,
                           const std::vector<std::string>& paths) {
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (const std::uint64_t spare = files[i]->spare_bytes(); spare > 0)
      members.leave_out(shown(paths[i]), describe_spare_bytes(spare));
  }
}

ArraySet open_as_set(Opener& opener, const std::string& source) {
  const auto locations = resolve_all(opener.places(), source);
  const Location& first = locations.front();
  const bool is_one_whole = locations.size() == 1 && !first.key;
  if (is_one_whole && first.kind == Location::Kind::folder)
    return open_folder_as_set(opener, source, first.path);
  Members members(opener);
  if (is_one_whole && is_model_index(shown(first.path))) {
    gather_indexed(members, first.path);
    return std::move(members).finish(shown(source));
  }

  Choice choice;
  opener.choose_all(locations, choice);
  const auto might_have_keys = [](const Part& part) {
    return part.location.kind == Location::Kind::file && !part.location.key &&
           part.manifest == nullptr;
  };
  const bool is_one_file = locations.size() == 1 && first.kind == Location::Kind::file;
  if (std::ranges::all_of(choice.parts, might_have_keys) &&
      (is_one_file || !has_extension(shown(choice.parts.front().location.path), ".npy"))) {
    std::vector<std::string> paths;
    paths.reserve(choice.parts.size());
    for (const Part& part : choice.parts) paths.push_back(part.location.path);
    const auto files = opener.open_files(opener.places().of(source), paths);
    const auto is_set = [&](const auto& file) {
      return is_one_file ? file->is_named()
                         : file->keys().size() > 1 || !file->may_be_rows() ||
                               !file->remarks().objections.empty();
    };
    if (std::ranges::any_of(files, is_set)) {
      if (is_one_file || !members.add_joined("", files, [&] { return choice.parts; })) {
        for (const auto& file : files) members.add_file("", file);
      }
      leave_out_spare_bytes(members, files, paths);
      for (auto& [name, reason] : choice.left_out) members.leave_out(name, reason);
      return std::move(members).finish(shown(source));
    }
  }
  Dataset dataset = join_choice(opener, std::move(choice), {.stored_as = StoredAs::void_only});
  return ArraySet(dataset.array, shown(source))
      .with_remarks({.left_out = std::move(dataset.left_out)});
}

}  // namespace

ArraySet open_set(const std::string& source, const OpenOptions& options) {
  if (describes_one_array(options)) return open_array_or_set({source}, options);
  std::optional<ArraySet> set;
  Opener::attempt(options, [&](Opener& opener) { set = open_as_set(opener, source); });
  return std::move(set).value();
}

ArraySet open_set_of_all(const std::vector<std::string>& sources, const OpenOptions& options) {
  if (sources.size() == 1) return open_set(sources.front(), options);
  return open_array_or_set(sources, options);
}

}  // namespace shardwise
