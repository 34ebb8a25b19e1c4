#include "common.hpp"
#include "core/fail.hpp"
#include "corpus/layout.hpp"
#include "os/file.hpp"
#include "os/path.hpp"

namespace shardwise::cli {
namespace {

Outcome run(const Arguments& arguments, const Execution& execution) {
  if (os::status(os::join(arguments.at("DIR"), corpus::payload_file))) {
    fail_on(arguments.at("DIR"), "is a corpus shard.\nExport into a folder of its own.");
  }
  return save_into_dir(corpus::Corpus({arguments.at("SOURCE")}).array(), arguments, execution);
}

}  // namespace

Command corpus_export_command() {
  auto parameters = save_parameters();
  parameters.insert(parameters.begin(), {Parameter::Kind::positional, "SOURCE",
                                         "A shard, a folder of shards or a quoted glob"});
  return {"corpus export",
          "Write the rows, denormalised, as plain float32 .npy shards",
          {"shardwise corpus export corpus4096_0 series/ --num-shards 4"},
          parameters,
          run};
}

}  // namespace shardwise::cli
