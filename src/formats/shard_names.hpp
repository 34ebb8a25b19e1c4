#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The names in a folder of our own making.

namespace shardwise {

inline constexpr std::string_view corpus_payload_name = "series.f16";
inline constexpr std::uint64_t max_shards = 10'000'000;
/// What saved shards align their payloads to: the usual page size.
inline constexpr std::uint64_t shard_alignment = 4096;
inline constexpr std::string_view key_shard_name = "shard_0000.npy";
inline constexpr std::string_view manifest_name = "_shardwise.json";
inline constexpr std::string_view sample_meta_name = "_meta.json";

/// "shard_0007.npy"
std::string shard_name(std::uint64_t number);
/// The N of "shard_N.npy".
std::optional<std::uint64_t> shard_number(std::string_view name);
/// Those of `names` that are shards, in numeric order.
std::vector<std::string> shards_among(std::vector<std::string> names);
void require_shard_count(std::uint64_t count);

}  // namespace shardwise
