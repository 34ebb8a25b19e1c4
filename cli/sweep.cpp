#include <algorithm>
#include <functional>
#include <map>

#include "base/fail.hpp"
#include "base/os/library.hpp"
#include "base/os/process.hpp"
#include "base/os/publication.hpp"
#include "base/os/resources.hpp"
#include "base/text.hpp"
#include "common.hpp"
#include "report/document.hpp"
#include "shardwise/digest.hpp"
#include "tools/sweep/command/sweep_file.hpp"
#include "tools/sweep/engine.hpp"
#include "tools/sweep/load/load_cohort.hpp"
#include "tools/sweep/mlp/cohort.hpp"
#include "tools/sweep/secrets.hpp"
#include "verbs/digester.hpp"

namespace shardwise::cli {
namespace {

void override_protocol(const Arguments& arguments, sweep::Protocol& protocol) {
  protocol.warmup = arguments.number("--warmup").value_or(protocol.warmup);
  protocol.rounds = arguments.number("--rounds", 1).value_or(protocol.rounds);
  protocol.finalists = arguments.number("--finalists", 1).value_or(protocol.finalists);
  protocol.confirm_rounds =
      arguments.number("--confirm-rounds", 1).value_or(protocol.confirm_rounds);
  protocol.margin = arguments.real("--margin").value_or(protocol.margin);
  protocol.seed = arguments.number("--seed").value_or(protocol.seed);
}

Outcome list_outcome(const sweep::Cohort& cohort, const std::vector<std::size_t>& only) {
  Json::List cases;
  doc::TextRows table;
  for (std::size_t who = cohort.control_is_added ? 1 : 0; who < cohort.cases.size(); ++who) {
    if (!only.empty() && std::ranges::find(only, who) == only.end()) continue;
    const sweep::Case& one = cohort.cases[who];
    cases.emplace_back(Json::Object{{"name", one.name},
                                    {"valid", !one.rejection},
                                    {"reason", one.rejection},
                                    {"params", one.params},
                                    {"modelled", one.modelled},
                                    {"published", one.published}});
    table.push_back({one.name, one.rejection ? "rejected: " + *one.rejection : ""});
  }
  return {{{"workload", cohort.workload},
           {"cases", std::move(cases)},
           {"model_limits", cohort.model_limits}},
          doc::align_columns(table)};
}

/// `own`, and then the flags that every sweep has.
std::vector<Parameter> sweep_parameters(std::vector<Parameter> own) {
  own.insert(
      own.end(),
      {{Kind::option, "--output", "The folder for results. Name it again to resume.", "D"},
       {Kind::flag, "--overwrite", "Replace another cohort there, and any file that is in the way"},
       {Kind::flag, "--list", "List the cases, and run nothing"},
       {Kind::repeated, "--only", "Measure only this case, beside the control", "NAME"},
       {Kind::repeated, "--set", "Set a parameter", "KEY=VALUE"},
       {Kind::option, "--jobs", "Preparations at a time (default: one for each CPU)", "N"},
       {Kind::option, "--timeout", "Seconds for each process (default: 1800)", "S"},
       {Kind::flag, "--retry", "Run again the cases that were wrong, crashed or timed out"},
       {Kind::repeated, "--accept", "Let this failed case no longer fail the sweep", "NAME"},
       {Kind::option, "--warmup", "Rounds that do not count (default: 1)", "N"},
       {Kind::option, "--rounds", "Rounds of every case (default: 12)", "N"},
       {Kind::option, "--finalists", "How many of the best are measured again (default: 3)", "N"},
       {Kind::option, "--confirm-rounds", "Fresh rounds of those (default: 20)", "N"},
       {Kind::option, "--margin", "The share within which cases are equivalent (default: 0.02)",
        "X"},
       {Kind::option, "--seed", "For the order within rounds (default: 0)", "S"}});
  return own;
}

/// What --set gives. Of a repeated key the last counts.
std::map<std::string, std::string> settings_of(const Arguments& arguments) {
  std::map<std::string, std::string> settings;
  for (const std::string& text : arguments.all("--set")) {
    const std::size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos)
      fail("--set must be KEY=VALUE, not {}.", excerpt(text));
    settings[std::string(trim(text.substr(0, equals)))] = text.substr(equals + 1);
  }
  return settings;
}

/// Lists the cohort or runs it, under the flags.
Outcome sweep_outcome(sweep::Cohort cohort, const Arguments& arguments, const Execution& execution,
                      std::function<void(sweep::Report&)> on_conclusion = {}) {
  override_protocol(arguments, cohort.protocol);
  const auto only = arguments.all("--only");
  if (arguments.has("--list")) {
    return list_outcome(sweep::concealed(cohort), sweep::find_cases(cohort, only));
  }
  if (!arguments.has("--output")) fail("a sweep needs --output, the folder for its results.");
  const sweep::Report report = sweep::run_sweep(
      cohort, {.output = arguments.at("--output"),
               .jobs = static_cast<unsigned>(
                   std::min<std::uint64_t>(arguments.number("--jobs", 1).value_or(0), 1024)),
               .timeout = arguments.real("--timeout").value_or(sweep::RunOptions().timeout),
               .only = only,
               .retry = arguments.has("--retry"),
               .accept = arguments.all("--accept"),
               .overwrite = arguments.has("--overwrite"),
               .on_progress = execution.on_progress,
               .on_conclusion = std::move(on_conclusion)});
  return {{}, to_text(report), report.passed, {}, {}, to_json(report)};
}

Outcome run_sweep_run(const Arguments& arguments, const Execution& execution) {
  const sweep::FileOptions options{
      .settings = settings_of(arguments),
      .only_list = arguments.has("--list"),
      .open = [](const std::string& source) { return open_set(source); }};
  return sweep_outcome(sweep::cohort_of_file(arguments.at("FILE"), options), arguments, execution);
}

Outcome run_sweep_load(const Arguments& arguments, const Execution& execution) {
  LoadSweep request{
      arguments.at("SOURCE"), open_options(arguments, execution), {}, settings_of(arguments)};
  for (const char* flag :
       {"--dtype", "--stored-as", "--axis", "--select", "--raw", "--row-shape", "--offset"}) {
    if (const auto value = arguments.text(flag))
      request.open_flags.insert(request.open_flags.end(), {flag, *value});
  }
  for (const char* flag : {"--allow-gaps", "--allow-overflow", "--no-verify", "--stack"}) {
    if (arguments.has(flag)) request.open_flags.emplace_back(flag);
  }
  if (arguments.has("--cold") && request.set.emplace("cache", "cold").first->second != "cold") {
    fail("give --cold or --set cache, not both.");
  }
  return sweep_outcome(load_cohort(request), arguments, execution, write_chosen_settings);
}

Outcome record_digest(const Array& array, os::PendingFile& file, const Execution& execution) {
  const std::string found = digest(array, execution);
  file.commit_text(found, execution);
  return {};
}

Outcome run_load_sample(const Arguments& arguments, const Execution& execution) {
  const std::string& source = arguments.at("SOURCE");
  const OpenOptions options = open_options(arguments, execution);
  if (const auto path = arguments.text("--digest-to")) {
    os::PendingFile file(*path, os::replace_if(arguments.has("--overwrite")));
    return record_digest(open(source, options), file, execution);
  }

  const auto path = arguments.text("--settings");
  const LoadSample sample =
      sample_load(source, options, path ? read_load_settings(*path) : LoadSettings(),
                  arguments.has("--cold") ? Cache::cold : Cache::warm);
  std::string text = fmt::format("seconds={}\ndigest={}\n", sample.seconds, sample.digest);
  if (const auto bytes = sample.bytes_from_storage)
    text += fmt::format("bytes_from_storage={}\n", *bytes);
  return {{}, text};
}

Parameter cold_parameter() {
  return {Kind::flag, "--cold", "Evict the source from the page cache before each sample"};
}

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

Outcome run_sweep_mlp(const Arguments& arguments, const Execution& execution) {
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

void add_sweep_commands(std::vector<Command>& commands) {
  commands.push_back({"sweep run",
                      "Find out which settings make any command faster than its control",
                      {"shardwise sweep run examples/sweep.toml --output results",
                       "shardwise sweep run examples/ipu_stack.toml --set sdk=/opt/poplar --list"},
                      sweep_parameters({{Kind::positional, "FILE", "A sweep file, in TOML"}}),
                      run_sweep_run});
  commands.push_back(
      {"sweep mlp",
       "Compare layouts of an MLP over virtual tiles",
       {"shardwise sweep mlp --output mlp-sweep", "shardwise sweep mlp --followup --list",
        "shardwise sweep mlp --set m=256 --set inner=512 --set hidden=2048 --set tiles=256 "
        "--plans plans.toml --output mine"},
       sweep_parameters(
           {{Kind::flag, "--followup", "The 20 follow-up cases, in place of the first 25"},
            {Kind::flag, "--confirm", "The published winner twice, in place of either list"},
            {Kind::option, "--plans", "Your own cases, from a TOML file", "FILE"}}),
       run_sweep_mlp});
  Command reference = step_command(
      mlp::reference_command, "Save the output that an MLP sweep checks against", run_reference);
  reference.parameters.push_back({Kind::flag, "--overwrite", "Replace that file if it exists"});
  commands.push_back(reference);
  commands.push_back(step_command(mlp::sample_command,
                                  "Run one layout of the MLP once, and check it", run_mlp_sample));
  commands.push_back({"sweep load",
                      "Find the settings that load a source fastest here",
                      {"shardwise sweep load emb/ --output tuning",
                       "shardwise sweep load emb/ --output cold --cold --set try.threads=8,32,64"},
                      sweep_parameters(source_parameters({cold_parameter()})),
                      run_sweep_load});
  commands.push_back(
      {.name = "sweep load-sample",
       .summary = "Time one load for `sweep load`",
       .examples = {"shardwise sweep load-sample emb/ --settings settings.json"},
       .parameters = source_parameters(
           {cold_parameter(),
            {Kind::option, "--settings", "The loader's settings", "F.json"},
            {Kind::option, "--digest-to", "Only write the source's digest to this file", "F"},
            {Kind::flag, "--overwrite", "Replace that file if it exists"}}),
       .run = run_load_sample,
       .is_hidden = true});
}

}  // namespace shardwise::cli
