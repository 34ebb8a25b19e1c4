#include "shardwise/digest.hpp"

#include "common.hpp"

namespace shardwise::cli {
namespace {

Outcome run(const Arguments& arguments, const Execution& execution) {
  const Array array = open(arguments.at("SOURCE"), open_options(arguments, execution));
  const std::string value = digest(array, execution);
  return {spec_json(array.spec(), {{"digest", value}}), value + '\n'};
}

}  // namespace

Command digest_command() {
  return {"digest",
          "Print a digest of the type, shape and values, however they are stored",
          {"shardwise digest emb/"},
          source_parameters(),
          run};
}

}  // namespace shardwise::cli
