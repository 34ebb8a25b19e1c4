#include "sweep.hpp"
#include "tools/sweep/command/sweep_file.hpp"

namespace shardwise::cli {
namespace {

Outcome run_sweep_run(const Arguments& arguments, const Execution& execution) {
  const sweep::FileOptions options{
      .settings = settings_of(arguments),
      .only_list = arguments.has("--list"),
      .open = [](const std::string& source) { return open_set(source); }};
  return sweep_outcome(sweep::cohort_of_file(arguments.at("FILE"), options), arguments, execution);
}

}  // namespace

Command sweep_run_command() {
  return {"sweep run",
          "Find out which settings make any command faster than its control",
          {"shardwise sweep run examples/sweep.toml --output results",
           "shardwise sweep run examples/ipu_stack.toml --set sdk=/opt/poplar --list"},
          sweep_parameters({{Parameter::Kind::positional, "FILE", "A sweep file, in TOML"}}),
          run_sweep_run};
}

}  // namespace shardwise::cli
