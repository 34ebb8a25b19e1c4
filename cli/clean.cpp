#include <fmt/core.h>

#include "base/text.hpp"
#include "common.hpp"

namespace shardwise::cli {
namespace {

Outcome run_clean(const Arguments& arguments, const Execution& /*execution*/) {
  const std::string folder = shard_dir(arguments);
  const CleanReport report = clean(folder, arguments.has("--force"));
  return {{{"shard_dir", folder},
           {"files_removed", report.files_removed},
           {"folder_removed", report.folder_removed}},
          fmt::format("removed   {} {} {}\n", format_count(report.files_removed, "file"),
                      report.folder_removed ? "and the folder" : "from", folder)};
}

}  // namespace

Command clean_command() {
  return {"clean",
          "Remove a sample, and its folder if nothing else is in it",
          {"shardwise clean --shard-dir sample"},
          {shard_dir_parameter(),
           {Parameter::Kind::flag, "--force", "Remove shards even if they are not a sample"}},
          run_clean,
          false,
          Spread::root_alone};
}

}  // namespace shardwise::cli
