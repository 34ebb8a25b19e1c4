#include <fmt/core.h>

#include "common.hpp"
#include "formats/open/dataset.hpp"
#include "shardwise/save.hpp"

namespace shardwise::cli {
namespace {

Outcome run_reshard(const Arguments& arguments, const Execution& execution) {
  const Dataset source = open_dataset({arguments.at("SOURCE")}, open_options(arguments, execution));
  Outcome outcome = save_into_dir(source.array, arguments, execution);
  add_left_out(source.left_out, outcome);
  return outcome;
}

}  // namespace

std::vector<Parameter> save_parameters() {
  return {{Kind::positional, "DIR", "The folder to write"},
          {Kind::option, "--num-shards", "How many files (default: one a GiB)", "N"},
          {Kind::flag, "--overwrite", "Replace the shards that DIR has"}};
}

Outcome save_into_dir(const Array& array, const Arguments& arguments, const Execution& execution) {
  const SaveOptions options{arguments.number("--num-shards", 1), arguments.has("--overwrite"),
                            execution};
  const SaveReport report = save(array, arguments.at("DIR"), options);
  Json::List rows;
  for (const ShardInfo& shard : report.shards) rows.emplace_back(shard.rows);
  Outcome outcome{
      spec_json(array.spec(),
                {{"shards", rows.size()}, {"per_shard_rows", rows}, {"digest", report.digest}}),
      fmt::format("wrote     {}, to {}\nshards    {}\ndigest    {}\n", describe(array.spec()),
                  arguments.at("DIR"), rows.size(), report.digest)};
  add_hidden(report.hidden, outcome);
  return outcome;
}

Command reshard_command() {
  return {"reshard",
          "Copy a source into even shards that can be mapped as one array",
          {"shardwise reshard emb/ emb16/ --num-shards 16"},
          source_parameters(save_parameters()),
          run_reshard};
}

}  // namespace shardwise::cli
