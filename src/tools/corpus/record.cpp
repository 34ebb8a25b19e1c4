#include "tools/corpus/record.hpp"

#include <algorithm>

#include "array/stored.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "shardwise/digest.hpp"
#include "shardwise/version.hpp"
#include "tools/corpus/synth/generator.hpp"

namespace shardwise::corpus {
namespace {

std::optional<std::uint64_t> number_at(const Json& record, std::string_view key) {
  const Json* value = record.find(key);
  return value != nullptr ? std::optional(value->as_unsigned()) : std::nullopt;
}

/// TinyCast's builder lists its software and hardware under these keys, and we under the first.
std::optional<std::string> describe_builder(const Json& record) {
  std::string text;
  for (const std::string_view key : {"built_by", "gpu", "device", "torch", "numpy"}) {
    const Json* value = record.find(key);
    if (value == nullptr || value->get_if<std::string>() == nullptr) continue;
    if (!text.empty()) text += " / ";
    if (key == "torch" || key == "numpy") text.append(key).append(" ");
    text += value->as_string();
  }
  return text.empty() ? std::nullopt : std::optional(text);
}

}  // namespace

Json::Object recipe_record(const Generator& generator) {
  const Blueprint& blueprint = generator.blueprint();
  Json::Object record{{"version", blueprint.version}, {"recipe", blueprint.name},
                      {"shard", blueprint.shard},     {"seed", blueprint.seed},
                      {"length", blueprint.length},   {"series_planned", blueprint.series},
                      {"exact", blueprint.exact}};
  std::ranges::move(generator.record(), std::back_inserter(record));
  return record;
}

std::shared_ptr<const Generator> generator_from_record(const Json& record) {
  const std::string& version = record.at("version").as_string();
  if (version == synth_version || version == synth_version_2) return synth_from_record(record);
  if (version != tinycast_version) {
    fail("its recipe version {} is not known. This shardwise knows {}, {} and {}.",
         excerpt(version), synth_version, synth_version_2, tinycast_version);
  }
  return make_tinycast({.recipe = std::string(tinycast_name),
                        .shard = record.at("shard").as_unsigned(),
                        .seed = number_at(record, "seed"),
                        .length = number_at(record, "length"),
                        .series = number_at(record, "series_planned")});
}

std::string format_shard_record(const Generator& generator, std::uint64_t series_written,
                                const std::vector<std::uint64_t>& dropped_rows,
                                const FileChecksums& checksums) {
  Json::Object record = recipe_record(generator);
  record.emplace_back("series_written", series_written);
  record.emplace_back("dropped_rows", dropped_rows);
  record.emplace_back("built_by", fmt::format("shardwise {}", version()));
  record.emplace_back("checksums", Json::Object(checksums.begin(), checksums.end()));
  return Json(std::move(record)).dump_file();
}

ShardRecord parse_shard_record(const std::string& path, std::string text) {
  return within(path, "cannot be used", [&] {
    const Json root = Json::parse(std::move(text));
    ShardRecord record{
        generator_from_record(root), number_at(root, "series_written"), {}, describe_builder(root)};
    if (record.generator->blueprint().exact) {  // Such a recipe never drops a row.
      record.series_written = root.at("series_written").as_unsigned();
      record.dropped_rows.emplace();
    } else if (const Json* dropped = root.find("dropped_rows")) {
      record.dropped_rows = dropped->as_unsigned_list();
      if (std::ranges::adjacent_find(*record.dropped_rows, std::greater_equal()) !=
          record.dropped_rows->end()) {
        fail("its dropped_rows are not in order.");
      }
    }
    return record;
  });
}

std::uint64_t planned_row(std::uint64_t position, const std::vector<std::uint64_t>& dropped_rows) {
  for (const std::uint64_t dropped : dropped_rows) position += dropped <= position ? 1 : 0;
  return position;
}

std::string payload_checksum(const std::shared_ptr<const Source>& payload, std::uint64_t length,
                             const Execution& execution) {
  const Shape shape{payload->size() / sizeof(Half) / length, length};
  return digest(stored_array({payload, {{Scalar::float16}, shape}}), execution);
}

}  // namespace shardwise::corpus
