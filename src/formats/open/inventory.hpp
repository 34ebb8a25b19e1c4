#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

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

  const Place& place;
  /// It may hold a secret, which `name()` does not.
  std::string path;
  std::unique_ptr<const Folder> folder;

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
};

}  // namespace shardwise
