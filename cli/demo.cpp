#include "common.hpp"
#include "os/file.hpp"
#include "os/path.hpp"

namespace shardwise::cli {
namespace {

Outcome write_and_read(const std::string& folder, const Execution& execution) {
  const WriteOptions sample{.execution = execution};
  const WriteReport written = write_sample(folder, sample);
  Outcome outcome =
      read_outcome(read_verified(folder, {.open = {.execution = execution}}), execution);
  outcome.json.emplace_back("per_shard_rows", written.per_shard_rows);
  outcome.text.insert(0, write_outcome(folder, sample, written).text);
  return outcome;
}

Outcome run(const Arguments& /*arguments*/, const Execution& execution) {
  // A folder of its own, so that demos may run side by side and touch nobody's shards.
  const std::string folder =
      os::make_unique_folder(os::join(temporary_folder(), "shardwise-demo-"));
  try {
    Outcome outcome = write_and_read(folder, execution);
    clean(folder);
    return outcome;
  } catch (...) {
    clean(folder);
    throw;
  }
}

}  // namespace

Command demo_command() {
  return {"demo",
          "Write sample shards, read them back, verify them and clean up",
          {"shardwise demo"},
          {},
          run};
}

}  // namespace shardwise::cli
