#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "array/stored.hpp"
#include "formats/corpus/layout.hpp"
#include "formats/place.hpp"
#include "storage/source.hpp"

namespace shardwise::corpus {

/// A shard's indices and sidecars, read and checked against each other. The payload stays on disk.
struct StoredShard {
  /// For messages and reports: an address has lost its secrets.
  std::string folder;
  std::shared_ptr<const Source> payload{};
  std::vector<std::int64_t> offsets{};  ///< In bytes.
  std::vector<std::int32_t> lengths{};  ///< In values.
  std::vector<float> means{};
  std::vector<float> deviations{};
  std::vector<float> scale_factors{};
  /// Both empty if the shard has no family sidecars.
  std::vector<std::uint16_t> label_ids{};
  std::vector<std::string> labels{};
  /// The text of recipe.json.
  std::optional<std::string> record{};
  /// What it records as the digest of `stored_payload`. Empty if it has none, or none is to be
  /// tested.
  std::optional<std::string> payload_digest{};
  /// For each file that has a recorded checksum. The payload's is untested.
  ChecksumResults checksums{};
  /// A sentence for each file that differs, or for a record that cannot be read.
  std::vector<std::string> checksum_faults{};
  /// What is wrong with its structure. Unless this is empty, the fields above may disagree.
  std::vector<std::string> damage{};

  [[nodiscard]] std::uint64_t rows() const { return lengths.size(); }
  [[nodiscard]] std::string path_of(std::string_view file) const;
};

/// Whether the folder is a shard, whole or not.
bool is_shard(const Folder& folder);

bool has_unfinished_build(const Place& place, const std::string& folder);

/// For verifying: throws if the folder is no shard at all or cannot be read, and only records
/// damage. As in TinyCast, an hf:// address that names no type of repository is a dataset's.
StoredShard inspect_shard(const std::string& folder);
/// For reading: damage throws too, and so with `verify` does a small file that fails its checksum.
StoredShard open_shard(const Places& places, const std::string& folder, bool verify = true);

/// The float16 payload: (rows, length) if the rows are alike and end to end, and otherwise flat.
Stored stored_payload(const StoredShard& shard);

}  // namespace shardwise::corpus
