#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/corpus/layout.hpp"
#include "shardwise/execution.hpp"
#include "tools/corpus/synth/generator.hpp"

// recipe.json: all that is needed to make a shard again, and what came of making it.

namespace shardwise::corpus {

Json::Object recipe_record(const Generator& generator);
/// Refuses a version that it does not know.
std::shared_ptr<const Generator> generator_from_record(const Json& record);

struct ShardRecord {
  std::shared_ptr<const Generator> generator;
  std::optional<std::uint64_t> series_written{};
  /// In order. Empty if the builder did not say which rows it dropped.
  std::optional<std::vector<std::uint64_t>> dropped_rows{};
  std::optional<std::string> built_by{};
};

std::string format_shard_record(const Generator& generator, std::uint64_t series_written,
                                const std::vector<std::uint64_t>& dropped_rows,
                                const FileChecksums& checksums);
ShardRecord parse_shard_record(const std::string& path, std::string text);

/// The number in the plan of the row that was written at `position`.
std::uint64_t planned_row(std::uint64_t position, const std::vector<std::uint64_t>& dropped_rows);

/// "gp_4096"
inline std::string label_of(Family family, std::uint64_t length) {
  return std::string(family_name(family)) + "_" + std::to_string(length);
}

std::string payload_checksum(const std::shared_ptr<const Source>& payload, std::uint64_t length,
                             const Execution& execution);

}  // namespace shardwise::corpus
