#include "common.hpp"

namespace shardwise::cli {
namespace {

Outcome run(const Arguments& arguments, const Execution& execution) {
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
