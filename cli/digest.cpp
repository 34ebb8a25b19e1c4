#include "shardwise/digest.hpp"

#include "common.hpp"
#include "transfer/digester.hpp"

namespace shardwise::cli {
namespace {

Outcome run(const Arguments& arguments, const Execution& execution) {
  const Array array = open(arguments.at("SOURCE"), open_options(arguments, execution));
  const std::string value = digest(array, execution);
  Outcome outcome{spec_json(array.spec(), {{"digest", value}}), value + '\n'};
  if (const auto how = disagreement_with_record(array, value))
    outcome.warnings.push_back(*how + ".");
  return outcome;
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
