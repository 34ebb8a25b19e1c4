#pragma once

#include <memory>
#include <string_view>

#include "tools/corpus/synth/generator.hpp"

// TinyCast's four published shards, rebuilt with no GPU.

namespace shardwise::corpus {

inline constexpr std::string_view tinycast_name = "tinycast";
inline constexpr std::string_view tinycast_version = "tinycast-synth-4096/v1";

/// Refuses an unknown shard, a family, and a seed, length or count other than the published one.
std::shared_ptr<const Generator> make_tinycast(const RecipeOptions& options);

}  // namespace shardwise::corpus
