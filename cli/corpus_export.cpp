#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "common.hpp"
#include "formats/corpus/layout.hpp"

namespace shardwise::cli {
namespace {

Outcome run_corpus_export(const Arguments& arguments, const Execution& execution) {
  if (os::status(os::join(arguments.at("DIR"), corpus::payload_file))) {
    fail_on(arguments.at("DIR"), "is a corpus shard.\nExport into a folder of its own.");
  }
  const corpus::Corpus source({arguments.at("SOURCE")}, {.verify = !arguments.has("--no-verify")});
  return save_into_dir(source.array(), arguments, execution);
}

}  // namespace

Command corpus_export_command() {
  auto parameters = save_parameters();
  parameters.insert(parameters.begin(), {Parameter::Kind::positional, "SOURCE",
                                         "A shard, a folder of shards or a quoted glob"});
  parameters.push_back(no_verify_parameter());
  return {"corpus export",
          "Write the rows, denormalised, as plain float32 .npy shards",
          {"shardwise corpus export corpus4096_0 series/ --num-shards 4"},
          parameters,
          run_corpus_export};
}

}  // namespace shardwise::cli
