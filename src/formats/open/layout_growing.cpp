// A folder that a Writer has committed to and not closed, or the subfolder of one of its arrays.
// The journal says what it holds.

#include <array>

#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/os/publication.hpp"
#include "base/text.hpp"
#include "formats/not_one_array.hpp"
#include "formats/open/dataset.hpp"
#include "formats/open/layouts.hpp"
#include "storage/file_source.hpp"

namespace shardwise {
namespace {

/// The rows of a new shard that had been committed. Its header is not right until it is published.
Array committed_rows(const Growth& growth, std::size_t index, std::size_t file, bool is_mapped) {
  const GrowingArray& array = growth.arrays[index];
  const Manifest& manifest = array.manifest;
  Layout layout{{manifest.spec.dtype}, manifest.spec.shape, array.header_size(file)};
  layout.shape.front() = manifest.files[file].rows;
  auto source = FileSource::of_growing(
      os::join(os::rows_folder(growth.root), growth.hidden_name(index, file)),
      os::join(growth.home_of(array.name), manifest.files[file].name),
      {layout.offset, layout.offset + manifest.cuts[file + 1] - manifest.cuts[file]}, is_mapped);
  return stored_array({std::move(source), std::move(layout)});
}

void add_parts(const Opener& opener, const Growth& growth, std::size_t index, Choice& choice) {
  const GrowingArray& array = growth.arrays[index];
  const std::string home = growth.home_of(array.name);
  for (std::size_t i = 0; i < array.manifest.files.size(); ++i) {
    Part part{
        {Location::Kind::file, os::join(home, array.manifest.files[i].name)}, &array.manifest, i};
    if (i >= array.kept) part.opened = committed_rows(growth, index, i, opener.options().mmap);
    choice.parts.push_back(std::move(part));
  }
}

Array growing_array(const Opener& opener, const Growth& growth, std::size_t index) {
  Choice choice;
  add_parts(opener, growth, index, choice);
  return join_choice(opener, std::move(choice), {.stored_as = StoredAs::void_only}).array;
}

void require_rows(const Inventory& inventory) {
  if (!inventory.growth->arrays.empty()) return;
  fail_on(ErrorKind::not_found, inventory.name(), "has no rows: its Writer has committed none.");
}

void choose_growing(Opener& opener, const Inventory& inventory,
                    const std::optional<std::string>& key, Choice& choice) {
  require_rows(inventory);
  const Growth& growth = *inventory.growth;
  if (key) return opener.choose_member(inventory, key, choice);
  if (!inventory.growing_array) {
    throw NotOneArray(inventory.name(),
                      fmt::format("holds named arrays.\nName one, such as {}.",
                                  shell_path(inventory.name_of(':' + growth.arrays[0].name))));
  }
  add_parts(opener, growth, *inventory.growing_array, choice);
  leave_out_beside(inventory, nullptr, choice);
}

void gather_growing(Members& members, const Inventory& inventory) {
  require_rows(inventory);
  const Growth& growth = *inventory.growth;
  if (const auto own = inventory.growing_array) {
    Series shards;
    for (const ShardInfo& file : growth.arrays[*own].manifest.files)
      shards.names.push_back(file.name);
    members.add(shards.stem(), growing_array(members.opener(), growth, *own));
    members.mark_as_folder(members.size() - 1);
  } else {
    for (std::size_t i = 0; i < growth.arrays.size(); ++i)
      members.add(growth.arrays[i].name, growing_array(members.opener(), growth, i));
  }
  // Nothing else there is the folder's array.
  const std::array<std::string_view, 1> taken{os::rows_folder_name};
  gather_tree(members, inventory, taken);
}

}  // namespace

const FolderLayout growing_layout{
    [](const Inventory& inventory) { return inventory.growth.has_value(); }, choose_growing,
    gather_growing};

}  // namespace shardwise
