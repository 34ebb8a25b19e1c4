#include "formats/shard_names.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace shardwise {

std::string shard_name(std::uint64_t number) { return fmt::format("shard_{:04}.npy", number); }

std::optional<std::uint64_t> shard_number(std::string_view name) {
  if (!name.starts_with("shard_") || !has_extension(name, ".npy")) return std::nullopt;
  return parse_unsigned(name.substr(6, name.size() - 10));
}

std::vector<std::string> shards_among(std::vector<std::string> names) {
  std::vector<std::pair<std::uint64_t, std::size_t>> order;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (const auto number = shard_number(names[i])) order.emplace_back(*number, i);
  }
  std::ranges::sort(order);
  std::vector<std::string> shards;
  shards.reserve(order.size());
  for (const auto& [number, i] : order) shards.push_back(std::move(names[i]));
  return shards;
}

void require_shard_count(std::uint64_t count) {
  if (count == 0) fail("the number of shards must be at least 1.");
  if (count > max_shards) fail("{} shards are over the limit of 10 million.", count);
}

}  // namespace shardwise
