#include "shardwise/parity.hpp"

#include "common.hpp"

namespace shardwise::cli {
namespace {

Outcome run_parity(const Arguments& arguments, const Execution& execution) {
  const ParityOptions defaults;
  const ParityOptions options{.max_dp = arguments.real("--max-dp").value_or(defaults.max_dp),
                              .max_h_sel = arguments.real("--max-h-sel"),
                              .near_tie = arguments.real("--near-tie").value_or(defaults.near_tie),
                              .partial = arguments.has("--partial"),
                              .require_backend = arguments.text("--require-backend"),
                              .execution = execution};
  RunFiles actual{arguments.at("ACTUAL")};
  RunFiles expected{arguments.at("EXPECTED")};
  if (const auto arrays = arguments.all("--arrays"); !arrays.empty()) {
    actual.arrays = arrays.at(0);
    expected.arrays = arrays.at(1);
  }
  ReportFiles files(arguments.text("--out"), arguments.text("--html"), arguments.has("--overwrite"),
                    {actual.rows, expected.rows});
  const ParityReport report = parity(actual, expected, options);
  Outcome outcome = report_outcome(report, arguments, files);
  outcome.warnings = report.warnings;
  return outcome;
}

}  // namespace

Command parity_command() {
  return {
      "parity",
      "Compare two runs of a model on the same questions",
      {"shardwise parity gpu.json cpu.json",
       "shardwise parity gpu.json cpu.json --arrays gpu.npz cpu.npz --require-backend cuda"},
      report_parameters({
          {Kind::positional, "ACTUAL", "The rows of the run under test, as JSON or JSON Lines"},
          {Kind::positional, "EXPECTED", "The rows of the run that is trusted"},
          {Kind::pair, "--arrays", "Each run's hidden states, named by key", "A.npz E.npz"},
          {Kind::flag, "--partial", "Let a key be in one run alone"},
          {Kind::option, "--max-dp",
           "The limit on a probability's error (default: 0.02); a row's sum may be 5 times it",
           "X"},
          {Kind::option, "--max-h-sel",
           "The limit on a hidden state's error (default: by its scale)", "X"},
          {Kind::option, "--near-tie",
           "Let an answer change to one this close to the best (default: 0.02)", "X"},
          {Kind::option, "--require-backend", "Fail unless ACTUAL records this back end", "NAME"},
      }),
      run_parity};
}

}  // namespace shardwise::cli
