#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "common.hpp"
#include "formats/open/dataset.hpp"

namespace shardwise::cli {
namespace {

std::string list_shards(const std::vector<ShardInfo>& shards) {
  constexpr std::size_t at_each_end = 5;
  std::string text;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    if (i < at_each_end || i + at_each_end >= shards.size()) {
      text += fmt::format("{:>14} rows  {}\n", shards[i].rows, printable(shards[i].name));
    } else if (i == at_each_end) {
      text += fmt::format("{:>14}\n", "...");
    }
  }
  return text;
}

Outcome run_info(const Arguments& arguments, const Execution& execution) {
  const Dataset dataset = open_dataset({arguments.at("SOURCE")}, open_options(arguments, execution),
                                       {.lists_subfolders = true});
  const ArraySpec& spec = dataset.array.spec();
  const auto shards = dataset.array.shards();
  Json::List names;
  Json::List rows;
  for (const ShardInfo& shard : shards) {
    names.emplace_back(shard.name);
    rows.emplace_back(shard.rows);
  }
  Outcome outcome{
      spec_json(spec, {{"shards", shards.size()}, {"files", names}, {"per_shard_rows", rows}}),
      fmt::format("shape     {}\ndtype     {}\nsize      {}\nshards    {}\n{}",
                  format_shape(spec.shape), spec.dtype.name(), format_bytes(spec.bytes()),
                  shards.size(), list_shards(shards))};
  add_left_out(dataset.left_out, outcome);
  return outcome;
}

}  // namespace

Command info_command() {
  return {"info",
          "Show a source's shape, type and shards, from the headers alone",
          {"shardwise info emb/", "shardwise info model.safetensors:lm_head.weight"},
          source_parameters(),
          run_info};
}

}  // namespace shardwise::cli
