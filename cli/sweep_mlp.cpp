#include "base/fail.hpp"
#include "base/os/library.hpp"
#include "base/os/process.hpp"
#include "base/os/resources.hpp"
#include "sweep.hpp"
#include "tools/sweep/mlp/cohort.hpp"

namespace shardwise::cli {
namespace {

mlp::Experiment experiment_of(const Arguments& arguments) {
  const mlp::CaseList list = arguments.has("--confirm")    ? mlp::CaseList::confirm
                             : arguments.has("--followup") ? mlp::CaseList::followup
                                                           : mlp::CaseList::base;
  if (!arguments.has("--plans")) return mlp::listed_experiment(list, settings_of(arguments));
  if (list != mlp::CaseList::base) {
    fail("--plans gives the cases, so it cannot go with --followup or --confirm.");
  }
  return mlp::read_experiment(arguments.at("--plans"), settings_of(arguments));
}

Outcome run_sweep(const Arguments& arguments, const Execution& execution) {
  const unsigned workers = execution.threads != 0 ? execution.threads : os::usable_cpus();
  sweep::Cohort cohort = mlp::make_cohort(experiment_of(arguments), os::own_executable(), workers);
  cohort.freeze = !os::needs_own_folder();
  return sweep_outcome(std::move(cohort), arguments, execution);
}

Outcome run_reference(const Arguments& arguments, const Execution& execution) {
  mlp::save_reference(mlp::read_setup(settings_of(arguments)), arguments.at("REFERENCE"),
                      arguments.has("--overwrite"), execution);
  return {};
}

Outcome run_mlp_sample(const Arguments& arguments, const Execution& execution) {
  auto [figures, fault] = mlp::take_sample(mlp::read_setup(settings_of(arguments)),
                                           arguments.at("REFERENCE"), execution);
  std::string text;
  for (const auto& [name, value] : figures) text += fmt::format("{}={}\n", name, value.dump());
  return {std::move(figures), text, !fault, {}, fault};
}

Command step_command(std::string_view name, std::string summary, decltype(Command::run) run) {
  return {.name = std::string(name),
          .summary = std::move(summary),
          .examples = {},
          .parameters = {{Kind::positional, "REFERENCE", "The file of the reference output"},
                         {Kind::repeated, "--set", "As for `sweep mlp`", "KEY=VALUE"}},
          .run = std::move(run),
          .is_hidden = true};
}

}  // namespace

Command sweep_mlp_command() {
  return {"sweep mlp",
          "Compare layouts of an MLP over virtual tiles",
          {"shardwise sweep mlp --output mlp-sweep", "shardwise sweep mlp --followup --list",
           "shardwise sweep mlp --set m=256 --set inner=512 --set hidden=2048 --set tiles=256 "
           "--plans plans.toml --output mine"},
          sweep_parameters(
              {{Kind::flag, "--followup", "The 20 follow-up cases, in place of the first 25"},
               {Kind::flag, "--confirm", "The published winner twice, in place of either list"},
               {Kind::option, "--plans", "Your own cases, from a TOML file", "FILE"}}),
          run_sweep};
}

Command mlp_reference_command() {
  Command command = step_command(mlp::reference_command,
                                 "Save the output that an MLP sweep checks against", run_reference);
  command.parameters.push_back({Kind::flag, "--overwrite", "Replace that file if it exists"});
  return command;
}

Command mlp_sample_command() {
  return step_command(mlp::sample_command, "Run one layout of the MLP once, and check it",
                      run_mlp_sample);
}

}  // namespace shardwise::cli
