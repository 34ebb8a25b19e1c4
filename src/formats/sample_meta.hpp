#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shardwise/array.hpp"

namespace shardwise {

/// `_meta.json`, as cuPyNumeric's parallel loading example writes it. Only the seed is required.
struct SampleMeta {
  std::string seed;
  std::optional<Shape> shape{};
  std::optional<DType> dtype{};
  /// Empty if it does not say.
  std::vector<std::uint64_t> per_shard_rows{};
};

std::string format_sample_meta(const std::string& seed, const ArraySpec& spec,
                               const std::vector<std::uint64_t>& per_shard_rows);
SampleMeta parse_sample_meta(const std::string& path, std::string text);

/// `_meta.json` is a common name, so a folder's may be the user's own.
enum class MetaOwner { nobody, sample, user };
MetaOwner meta_owner(const std::string& folder);

}  // namespace shardwise
