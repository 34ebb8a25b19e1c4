#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tools/sweep/mlp/cases.hpp"

// What the user asks for, in settings and in a file of plans.

namespace shardwise::mlp {

/// By key, as they were typed.
using Settings = std::map<std::string, std::string>;

struct Setup {
  Sizes sizes;
  /// Of the inputs.
  std::uint64_t seed = 0;
  /// It breaks no rule.
  Variant control;
};

Setup read_setup(const Settings& settings);

struct Experiment {
  Setup setup;
  /// The control need not be among them. If it is, it comes first.
  std::vector<Variant> cases;
};

Experiment listed_experiment(CaseList list, const Settings& settings);
/// The settings take the place of the file's own.
Experiment read_experiment(const std::string& path, const Settings& settings);

}  // namespace shardwise::mlp
