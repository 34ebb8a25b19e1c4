#include "common.hpp"
#include "verbs/spread.hpp"

namespace shardwise::cli {
namespace {

Outcome run_digest(const Arguments& arguments, const Execution& execution) {
  const auto report =
      digest_source(arguments.at("SOURCE"), open_options(arguments, execution), arguments.ranks());
  if (!report) return {};
  Outcome outcome{spec_json(report->spec, {{"digest", report->digest}}), report->digest + '\n'};
  outcome.json.emplace_back("damage", report->damage ? Json(*report->damage) : Json());
  outcome.json.emplace_back("left_out", left_out_json(report->left_out));
  // Standard output is the digest alone.
  for (const std::string& line : left_out_lines(report->left_out))
    outcome.warnings.push_back("left out " + line + '.');
  outcome.passed = !report->damage;
  outcome.failure = report->damage;
  return outcome;
}

}  // namespace

Command digest_command() {
  return {"digest",
          "Print a digest of the type, shape and values, however they are stored",
          {"shardwise digest emb/"},
          source_parameters(),
          run_digest,
          false,
          Spread::all_ranks};
}

}  // namespace shardwise::cli
