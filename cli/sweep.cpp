#include "sweep.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "report/document.hpp"
#include "tools/sweep/secrets.hpp"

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

}  // namespace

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

Outcome sweep_outcome(sweep::Cohort cohort, const Arguments& arguments, const Execution& execution,
                      std::function<void(sweep::Report&)> on_conclusion) {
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

}  // namespace shardwise::cli
