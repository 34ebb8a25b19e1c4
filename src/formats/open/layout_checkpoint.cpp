// A folder from `torch.distributed.checkpoint`. Each tensor is joined from the chunks that the
// ranks wrote.

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/open/layouts.hpp"
#include "formats/torch/checkpoint.hpp"
#include "formats/torch/pickle.hpp"
#include "storage/buffered.hpp"

namespace shardwise {
namespace {

bool is_rank_file(const std::string& name) {
  return has_extension(name, torch::checkpoint_extension);
}

bool is_checkpoint(const Inventory& inventory) {
  if (inventory.is_settled()) return false;
  if (inventory.place.can_list(inventory.path))
    return std::ranges::any_of(inventory.others, is_rank_file);
  return std::ranges::count(inventory.folder->list(), torch::checkpoint_metadata) > 0;
}

class OpenCheckpoint {
 public:
  OpenCheckpoint(const Inventory& inventory, bool verify)
      : name_(inventory.name()), verify_(verify) {
    if (!inventory.folder->has(torch::checkpoint_metadata)) fail_for_no_metadata(inventory);
    const std::string path = inventory.folder->path_of(torch::checkpoint_metadata);
    const OpenedFile file = inventory.place.open(path);
    metadata_ = file.lasting;
    listed_ = within(shown(path), "cannot be read", [&] {
      if (file.now->size() > torch::max_pickle_bytes) fail("it is over the limit of 1 GiB.");
      return torch::parse_checkpoint(file.now->read_text(0, file.now->size()));
    });
    files_.resize(listed_.files.size());
  }

  [[nodiscard]] const torch::Checkpoint& listed() const { return listed_; }
  [[nodiscard]] const std::shared_ptr<const Source>& file(std::size_t i) const { return files_[i]; }

  /// Opens the files that these entries lie in. One that is missing or cut short is an error.
  void open_files(const Opener& opener, const Inventory& inventory,
                  std::span<const torch::CheckpointEntry> entries) {
    std::vector<std::uint64_t> ends(files_.size());
    std::set<std::size_t> used;
    for (const torch::CheckpointEntry& entry : entries) {
      for (const torch::Chunk& chunk : entry.chunks) {
        ends[chunk.file] = std::max(ends[chunk.file], chunk.bytes.end);
        used.insert(chunk.file);
      }
    }
    std::vector<std::pair<std::size_t, std::string>> paths;
    paths.reserve(used.size());
    for (const std::size_t i : used)
      paths.emplace_back(i, inventory.folder->path_of(listed_.files[i]));
    opener.for_each_header(inventory.place, paths.size(), [&](std::size_t k, const Task& task) {
      const auto& [i, path] = paths[k];
      files_[i] = inventory.place.open_within(task, path).lasting;
      if (files_[i]->size() >= ends[i]) return;
      fail_on(files_[i]->name(), "is cut short: it has {} bytes, but {} needs {}.",
              files_[i]->size(), torch::checkpoint_metadata, ends[i]);
    });
  }

  [[nodiscard]] Array tensor(const torch::CheckpointEntry& entry) const {
    const ArraySpec& spec = entry.spec.value();
    const std::string name = name_ + ':' + printable(entry.name);
    if (spec.elements() == 0)
      return stored_array(
          {std::make_shared<Window>(metadata_, name, 0, 0), {{spec.dtype}, spec.shape}});
    return within(name, "cannot be read", [&] {
      return torch::join_chunks(entry, [&](const torch::Chunk& chunk) {
        return torch::open_chunk(files_[chunk.file], entry, chunk, verify_);
      });
    });
  }

 private:
  [[noreturn]] static void fail_for_no_metadata(const Inventory& inventory) {
    const bool has_one_for_each_rank = std::ranges::any_of(
        inventory.others, [](const auto& name) { return name.ends_with(".metadata"); });
    fail_on(ErrorKind::not_found, inventory.name(),
            "has files from torch.distributed.checkpoint, but no {}.\n{}",
            torch::checkpoint_metadata,
            has_one_for_each_rank
                ? "It was saved with use_collectives=False. Load it with PyTorch, and save it "
                  "again without that."
                : "The save has not finished, or that hidden file was not copied.");
  }

  std::string name_;
  bool verify_;
  std::shared_ptr<const Source> metadata_;
  torch::Checkpoint listed_;
  std::vector<std::shared_ptr<const Source>> files_;
};

/// Whether a value that was saved with `torch.save` has arrays in it.
bool hides_arrays(const std::shared_ptr<const Source>& zip, const Task& task) {
  const auto reads = std::make_shared<ReadsOfTask>(zip, task);
  if (format_by_content(*reads) != &torch_format) return false;
  const auto value = open_torch({reads, zip});
  return !value->keys().empty() || !value->remarks().objections.empty();
}

void leave_out_objects(Members& members, const Inventory& inventory,
                       const OpenCheckpoint& checkpoint) {
  const auto& [files, entries] = checkpoint.listed();
  std::vector<std::vector<std::size_t>> by_file(files.size());
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (!entries[i].spec) by_file[entries[i].chunks.front().file].push_back(i);
  }
  std::vector<std::optional<Error>> errors(entries.size());
  const auto examine = [&](std::size_t file, const Task& task) {
    if (by_file[file].empty()) return;
    std::vector<ByteRange> ends;
    for (const std::size_t i : by_file[file])
      std::ranges::copy(torch::ends_of_zip(entries[i].chunks[0].bytes), std::back_inserter(ends));
    const auto source = prefetched(checkpoint.file(file), std::move(ends), task);
    for (const std::size_t i : by_file[file]) {
      const std::string name = inventory.name() + ':' + printable(entries[i].name);
      const ByteRange bytes = entries[i].chunks[0].bytes;
      try {
        if (!hides_arrays(std::make_shared<Window>(source, name, bytes.begin, bytes.size()), task))
          continue;
        fail_on(name,
                "is a Python object with arrays inside, which is not read.\nLoad the checkpoint "
                "with PyTorch, and save its arrays as tensors in dicts.");
      } catch (const Error& error) {
        errors[i] = error;
      }
    }
  };
  members.opener().for_each_header(inventory.place, files.size(), examine);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (const auto& error = errors[i]) {
      members.object_to_value(entries[i].name, *error);
    } else if (!entries[i].spec) {
      members.leave_out_value(entries[i].name, "it is not a tensor");
    }
  }
}

void gather_checkpoint(Members& members, const Inventory& inventory) {
  const auto checkpoint =
      std::make_shared<OpenCheckpoint>(inventory, members.opener().options().verify);
  const auto& [files, entries] = checkpoint->listed();
  checkpoint->open_files(members.opener(), inventory, entries);
  for (const torch::CheckpointEntry& entry : entries) {
    if (entry.spec)
      members.add(entry.name, [checkpoint, &entry] { return checkpoint->tensor(entry); });
  }
  leave_out_objects(members, inventory, *checkpoint);

  std::vector<std::string_view> taken(files.begin(), files.end());
  const std::set<std::string_view> own(files.begin(), files.end());
  for (const std::string& name : inventory.others) {
    if (!is_rank_file(name) || own.contains(name)) continue;
    members.leave_out(inventory.name_of(name), ".metadata does not list it");
    taken.push_back(name);
  }
  taken.push_back(torch::checkpoint_metadata);
  gather_tree(members, inventory, taken);
  members.add_companions([&] {
    return find_companions(members.opener(), inventory.folder->path_of(torch::checkpoint_metadata));
  });
}

void choose_joined_tensor(Opener& opener, const Inventory& inventory,
                          const std::optional<std::string>& key, Choice& choice) {
  if (!key && !inventory.arrays.empty())
    return choose_series_beside(opener, inventory, inventory.name_of(torch::checkpoint_metadata),
                                choice);
  OpenCheckpoint checkpoint(inventory, opener.options().verify);
  const auto& entries = checkpoint.listed().entries;
  const auto found = std::ranges::find_if(
      entries, [&](const auto& entry) { return entry.spec && entry.name == key; });
  if (found == entries.end()) return opener.choose_member(inventory, key, choice);
  checkpoint.open_files(opener, inventory, {&*found, 1});
  choice.parts.push_back(part_of_member(inventory.path, checkpoint.tensor(*found)));
}

}  // namespace

const FolderLayout checkpoint_layout{is_checkpoint, choose_joined_tensor, gather_checkpoint};

}  // namespace shardwise
