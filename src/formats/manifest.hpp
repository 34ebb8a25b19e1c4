#pragma once

#include <optional>
#include <string>
#include <vector>

#include "array/check.hpp"
#include "base/json.hpp"
#include "shardwise/array.hpp"

namespace shardwise {

inline constexpr std::string_view empty_state = "{}";

/// `_shardwise.json`: what `save` put in a folder.
struct Manifest {
  /// For messages.
  std::string path;
  ArraySpec spec;
  std::vector<ShardInfo> files{};
  std::string digest{};
  /// One for each file. Release 0.1.0 recorded none.
  std::vector<Uint128> checksums{};
  /// `cuts_of` the files. It is not stored.
  std::vector<std::uint64_t> cuts{};
  /// The JSON text that a `Writer` committed with the rows.
  std::optional<std::string> state{};
  /// What a `Writer` of the folder above calls it. A copy in a folder of another name is not that.
  std::string array_name{};

  /// One of the list `files`, as it is stored.
  [[nodiscard]] Json entry_of(std::size_t file) const;
  void add_entry(const Json& entry);
  [[nodiscard]] std::optional<std::size_t> find(std::string_view name) const;
  /// What tests `count` files from `first` on. Empty if only a digest of more than those is known.
  [[nodiscard]] std::optional<Checksums> checksums_of(std::size_t first, std::size_t count) const;
};

/// The byte of the array at which each file begins, and then the array's size.
std::vector<std::uint64_t> cuts_of(const ArraySpec& spec, const std::vector<ShardInfo>& files);

std::string format_manifest(const Manifest& manifest);
Manifest parse_manifest(const std::string& path, std::string text);

/// Throws unless the folder's shards are the listed ones. With `allow_gaps`, some may be missing.
/// Returns each one's position in the manifest.
std::vector<std::size_t> match_files(const Manifest& manifest, const std::string& folder,
                                     const std::vector<std::string>& names, bool allow_gaps);

/// Throws unless a shard's header is what the manifest leads one to expect.
void require_agreement(const Manifest& manifest, std::size_t entry, const std::string& path,
                       const ArraySpec& found);

}  // namespace shardwise
