// Each array is published by itself, so a crash may leave some published and others not. Readers
// never see that, since they follow the journal until all are done and it is removed. Until then
// the hidden shards keep their names too, and every step here can be repeated.

#include "verbs/writer/finish.hpp"

#include <algorithm>
#include <cerrno>
#include <span>

#include "base/fail.hpp"
#include "base/os/journal.hpp"
#include "base/os/path.hpp"
#include "formats/growth.hpp"
#include "formats/npy.hpp"
#include "formats/place.hpp"
#include "formats/shard_names.hpp"
#include "verbs/shard_writer.hpp"

namespace shardwise {
namespace {

/// Cuts off what was not committed, and gives the header its number of rows.
void seal_shard(const std::string& path, const GrowingArray& array, std::size_t index) {
  const Manifest& manifest = array.manifest;
  const std::uint64_t header_size = array.header_size(index);
  const std::uint64_t size = header_size + manifest.cuts[index + 1] - manifest.cuts[index];
  os::make_writable(path);  // A try that died may have published it among read-only shards.
  os::File file = os::File::open_for_writing(path);
  if (const std::uint64_t found = file.status().identity.size; found < size) {
    fail_on(ErrorKind::damaged, path, "is cut short: it has {} bytes, but {} were committed.",
            found, size);
  }
  ArraySpec spec = manifest.spec;
  spec.shape.front() = manifest.files[index].rows;
  const std::string header = make_npy_header(spec, {header_size, 0});
  file.truncate(size);
  file.write_at(0, std::as_bytes(std::span(header)));
  file.close();
}

void require_as_left(const Growth& growth, const GrowingArray& array) {
  const std::string home = growth.home_of(array.name);
  if (array.kept == 0 && array.name.empty()) return;  // Its lock has kept every other writer out.
  const auto found = manifest_in(home);
  const auto is_as_left = [&] {
    const auto kept = std::span(array.manifest.files).first(array.kept);
    return (found->digest == array.old_digest || found->digest == array.manifest.digest) &&
           found->files.size() >= kept.size() &&
           std::ranges::equal(kept, std::span(found->files).first(kept.size()), {},
                              &ShardInfo::rows, &ShardInfo::rows);
  };
  if (found ? is_as_left() : array.kept == 0) return;
  fail_on(ErrorKind::exists, home,
          "has changed since a Writer of {} began to write it.\nPut it back as it was. Or, to give "
          "up that writer's rows, delete {}.",
          growth.root, os::rows_folder(growth.root));
}

void publish_array(os::Publication& publication, const Growth& growth, std::size_t index,
                   const Execution& execution) {
  const GrowingArray& array = growth.arrays[index];
  Manifest manifest = array.manifest;
  manifest.state = growth.state;
  manifest.array_name = array.name;

  publication.begin();
  os::Change change;
  for (std::size_t i = array.kept; i < manifest.files.size(); ++i) {
    const std::string hidden = os::join(os::rows_folder(growth.root), growth.hidden_name(index, i));
    seal_shard(hidden, array, i);
    os::link_or_copy(hidden, publication.staged(manifest.files[i].name));
    change.install.push_back(manifest.files[i].name);
  }
  change.never_widened = change.install;
  os::write_new_file(publication.staged(manifest_name), format_manifest(manifest));
  change.install.emplace_back(manifest_name);
  if (array.kept == 0) {
    std::ranges::reverse(change.install);
    change.remove = replaced_files(publication.folder());
  } else {
    // Other programs see the rows that were there, and then more and more of them.
    change.remove.assign(change.install.rbegin(), change.install.rend());
  }
  publication.commit(change, execution);
}

void remove_array(os::Publication& publication, const Execution& execution) {
  const os::Change change{{}, replaced_files(publication.folder())};
  if (change.remove.empty()) return;
  publication.begin();
  publication.commit(change, execution);
}

void publish_growth(os::Publication& root, const Growth& growth, const Execution& execution) {
  const auto in_home = [&](const std::string& name, const auto& work) {
    if (name.empty()) return work(root);
    const std::string home = growth.home_of(name);
    {
      os::Publication own(root, name);
      work(own);
    }
    // Once the journal has gone, nothing would clear a lock or a stage that came back here.
    if (os::status(home)) os::sync_folder(home);
  };
  for (const GrowingArray& array : growth.arrays) require_as_left(growth, array);
  for (std::size_t i = 0; i < growth.arrays.size(); ++i) {
    in_home(growth.arrays[i].name,
            [&](os::Publication& home) { publish_array(home, growth, i, execution); });
  }
  for (const std::string& name : growth.replaced) {
    if (std::ranges::count(growth.arrays, name, &GrowingArray::name) > 0) continue;
    in_home(name, [&](os::Publication& home) { remove_array(home, execution); });
    if (!name.empty() && os::status(growth.home_of(name)))
      os::remove_folder_if_empty(growth.home_of(name));
  }
  const std::string lone_state = os::join(growth.root, lone_state_name);
  if (growth.arrays.empty() && growth.state != empty_state) {
    os::PendingFile(lone_state).commit_text(growth.state);
  } else if (os::status(lone_state)) {
    os::remove_file(lone_state);
  }
  os::sync_folder(growth.root);
}

}  // namespace

std::optional<Manifest> manifest_in(const std::string& folder) {
  auto text = os::FolderView(folder, key_shard_name).read(std::string(manifest_name));
  if (!text) return std::nullopt;
  return parse_manifest(os::join(folder, manifest_name), std::move(*text));
}

std::vector<std::string> named_arrays(const std::string& root) {
  std::vector<std::string> names;
  const Places places;
  for (std::string& name : places.of(root).folder(root, key_shard_name)->folders()) {
    try {
      const auto manifest = manifest_in(os::join(root, name));
      if (manifest && manifest->array_name == name) names.push_back(std::move(name));
    } catch (const Error& error) {
      if (error.error_number() != EACCES) throw;  // Such as lost+found.
    }
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> find_hidden_names(const std::string& root, bool overwrite) {
  std::vector<std::string> hidden;
  try {
    for (const std::string& name : named_arrays(root)) hidden.push_back(os::join(root, name));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid) throw;  // Damage in a subfolder stops no save here.
  }
  if (hidden.empty() || overwrite) return hidden;
  fail_on(ErrorKind::exists, hidden.front(),
          "is a Writer's array, and files beside it would hide it from loads of the folder.\nWrite "
          "to another folder. To write here all the same, pass --overwrite (overwrite=True), which "
          "leaves it in place.");
}

void finish_writing(os::Publication& root, const Execution& execution) {
  const std::string folder = os::rows_folder(root.folder());
  if (!os::status(folder)) return;
  if (const auto growth = Growth::read(root.folder())) {
    // A writer that died may have shown its last entry without making it durable.
    os::File::open_for_writing(os::join(folder, os::journal_name)).sync();
    os::sync_folder(folder);
    publish_growth(root, *growth, execution);
  }
  os::Journal::remove(folder);
}

}  // namespace shardwise
