#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common.hpp"

namespace shardwise::cli {
namespace {

Outcome run_write(const Arguments& arguments, const Execution& execution) {
  WriteOptions options{.execution = execution, .overwrite = arguments.has("--overwrite")};
  if (arguments.has("--shape")) options.shape = arguments.numbers("--shape");
  if (const auto dtype = arguments.text("--dtype")) options.dtype = DType::parse(*dtype);
  options.num_shards = arguments.number("--num-shards", 1).value_or(options.num_shards);
  options.seed = arguments.text("--seed").value_or(options.seed);
  const std::string folder = shard_dir(arguments);
  return write_outcome(folder, options, write_sample(folder, options));
}

}  // namespace

Outcome write_outcome(const std::string& folder, const WriteOptions& options,
                      const WriteReport& report) {
  const ArraySpec spec{options.dtype, options.shape};
  const std::span rows(report.per_shard_rows);
  const auto shown = rows.first(std::min<std::size_t>(rows.size(), 8));
  Outcome outcome{
      spec_json(spec, {{"shard_dir", folder},
                       {"shards", rows.size()},
                       {"per_shard_rows", report.per_shard_rows}}),
      fmt::format("wrote     {}, to {}\nshards    {}, of {}{} rows\n", describe(spec), folder,
                  rows.size(), fmt::join(shown, ", "), shown.size() < rows.size() ? ", ..." : "")};
  add_hidden(report.hidden, outcome);
  return outcome;
}

Command write_command() {
  return {"write",
          "Write seeded sample data as uneven shards",
          {"shardwise write --shard-dir sample --num-shards 16 --shape 1000000,64"},
          {shard_dir_parameter(),
           {Kind::option, "--num-shards", "How many files (default: 4)", "N"},
           {Kind::option, "--shape", "Of the whole array (default: 4000000,8)", "ROWS,..."},
           {Kind::option, "--dtype", "float32 (the default) or float64", "T"},
           {Kind::option, "--seed", "For NumPy's default_rng (default: 0)", "S"},
           {Kind::flag, "--overwrite", "Replace shards even if they are not a sample"}},
          run_write,
          false,
          Spread::root_alone};
}

}  // namespace shardwise::cli
