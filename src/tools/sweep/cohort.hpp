#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>
#include "base/json.hpp"

// What a workload tells the engine.

namespace shardwise::sweep {

/// How much is measured. It is fixed before the first sample, since stopping when the figures look
/// good is how false winners are made.
struct Protocol {
  std::uint64_t warmup = 1;
  std::uint64_t rounds = 12;
  std::uint64_t finalists = 3;
  std::uint64_t confirm_rounds = 20;
  /// The most that the chance of a false winner may be.
  double alpha = 0.05;
  /// A case within this share of the control is equivalent to it.
  double margin = 0.02;
  /// For the order within rounds.
  std::uint64_t seed = 0;
};

inline Json protocol_json(const Protocol& protocol) {
  return Json::Object{{"warmup", protocol.warmup},
                      {"rounds", protocol.rounds},
                      {"finalists", protocol.finalists},
                      {"confirm_rounds", protocol.confirm_rounds},
                      {"alpha", protocol.alpha},
                      {"margin", protocol.margin},
                      {"seed", protocol.seed}};
}

/// An argument list, never a shell's text.
using Argv = std::vector<std::string>;

/// Absolute paths that exist by the time anything runs. A case's name never becomes one.
struct Paths {
  /// The frozen copy, or the original if it is only pinned.
  std::string executable;
  /// For what all cases use, such as a reference result.
  std::string shared;
  /// This case's own. Empty for the cohort's preparation.
  std::string own{};
};

/// How to run one case. Only `measure` is required.
struct Steps {
  /// Written into the case's folder before anything else: a plain file name, and its content.
  std::vector<std::pair<std::string, std::string>> files{};
  /// Once, beside other cases' preparations, and without the device lock.
  Argv prepare{};
  /// One process for each sample. `outputs` are removed first, so that no check can pass on old
  /// ones.
  Argv measure{};
  std::vector<std::string> outputs{};
  /// After each sample and outside its time. What it prints counts as the sample's own.
  Argv report{};
  /// After each sample. A status other than 0 makes the case wrong.
  Argv check{};
  /// After each sample, with all that it printed. It gives the reason why the case is wrong.
  std::function<std::optional<std::string>(const std::string& printed)> inspect{};
};

struct Case {
  std::string name;
  /// All that tells it from the others. It is shown, and a change makes it another cohort.
  Json::Object params{};
  /// The rule that it breaks. It is then never run.
  std::optional<std::string> rejection{};
  /// Figures that were not measured here, which reports keep apart from those that were.
  Json::Object modelled{};
  Json::Object published{};
  std::function<Steps(const Paths&)> steps{};
};

struct Cohort {
  /// "run", "load" or "mlp"
  std::string workload;
  /// The control comes first.
  std::vector<Case> cases{};
  /// The list lacked a control, so `--list` leaves it out.
  bool control_is_added = false;
  Protocol protocol{};

  /// A sample prints NAME=NUMBER or "NAME": NUMBER, and the last counts. "wall" is its time in
  /// seconds. Lower is better.
  std::string metric = "wall";
  /// More numbers that a sample prints in that way, to be reported.
  std::vector<std::string> counters{};
  /// The status by which a preparation or a sample says that its case is invalid; and that by which
  /// a sample says that its own check failed.
  std::optional<int> rejected_status{};
  std::optional<int> wrong_status{};

  /// An absolute path.
  std::string executable{};
  /// Otherwise it is pinned like an input, for a program that cannot run from a copy.
  bool freeze = true;
  /// Absolute paths of files. Their content is part of the cohort, and a change ends the sweep.
  std::vector<std::string> inputs{};
  /// Variables whose values are part of the cohort.
  std::vector<std::string> environment{};
  /// Sweeps that name one device take turns on it.
  std::string device = "cpu";
  /// Anything else that makes it this cohort and no other.
  Json::Object settings{};
  /// Where commands run. Empty for the current folder.
  std::string folder{};
  /// Once for the cohort, before any case's preparation.
  std::function<Argv(const Paths&)> prepare{};
  /// Its programs may take up what they find in their folders, as `make` does.
  bool reuses_files = false;
  /// The names of any files that the workload writes beside the reports.
  std::vector<std::string> reports{};

  /// Sentences to show with the modelled and the published figures: their limits, and their source.
  std::vector<std::string> model_limits{};
  std::string published_source{};
};

}  // namespace shardwise::sweep
