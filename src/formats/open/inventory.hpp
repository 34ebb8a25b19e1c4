#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "formats/growth.hpp"
#include "formats/manifest.hpp"
#include "formats/place.hpp"
#include "formats/sample_meta.hpp"
#include "formats/series.hpp"

namespace shardwise {

/// What one folder holds, as far as its names and sidecars tell. Each file that is not hidden
/// stands in it once.
struct Inventory {
  /// Begins to watch the folder for a commit, which may be why `take` fails.
  Inventory(const Place& where, std::string folder_path);
  void take();
  /// False if a writer is known to have got in: what was read may be a mixture.
  [[nodiscard]] bool is_current() const;

  const Place& place;
  /// It may hold a secret, which `name()` does not.
  std::string path;
  std::unique_ptr<const Folder> folder;

  /// What a Writer that has not closed has committed here, or in the folder above if this is one of
  /// its arrays. The saved files that it extends or replaces are then in none of the lists below.
  std::optional<Growth> growth;
  /// Which of its arrays is the folder's own.
  std::optional<std::size_t> growing_array;

  std::optional<Manifest> manifest;
  /// From `_meta.json`, unless there is a manifest: `save` removes a sample's.
  std::optional<SampleMeta> sample;
  /// Why `_meta.json` is not a sample's.
  std::optional<std::string> sample_problem;

  /// The .npy files.
  std::vector<Series> arrays;
  /// The .npz and safetensors files.
  std::vector<Series> archives;
  /// The rest, in order.
  std::vector<std::string> others;

  [[nodiscard]] const std::string& name() const { return folder->name(); }
  /// For messages.
  [[nodiscard]] std::string name_of(std::string_view file) const;
  /// The `shard_N.npy` files, or null.
  [[nodiscard]] const Series* shards() const;
  /// Whether a sidecar says that those are the folder's array.
  [[nodiscard]] bool is_settled() const { return manifest || (sample && shards() != nullptr); }
  /// In order. Finding them may take a second listing.
  [[nodiscard]] std::vector<std::string> subfolders() const;
  /// A source that reads one series of it.
  [[nodiscard]] std::string source_of(const Series& series) const;

 private:
  void read_sidecars(bool has_meta);
  /// The manifest's identity, and whether there is a journal. A Writer changes no key shard.
  [[nodiscard]] std::pair<std::optional<os::Identity>, bool> versions() const;

  std::pair<std::optional<os::Identity>, bool> versions_;
};

/// What a Writer that has not closed has committed in a local folder, with the position of the
/// array that is the folder's own.
std::pair<std::optional<Growth>, std::optional<std::size_t>> growth_of(const std::string& folder);

}  // namespace shardwise
