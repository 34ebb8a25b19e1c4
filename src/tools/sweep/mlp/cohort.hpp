#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>
#include "shardwise/execution.hpp"
#include "tools/sweep/cohort.hpp"
#include "tools/sweep/mlp/cases.hpp"
#include "tools/sweep/mlp/model.hpp"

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

// What the processes of a sweep do, and what they print for it.

inline constexpr std::string_view reference_command = "mlp-reference";
inline constexpr std::string_view sample_command = "mlp-sample";

inline constexpr std::string_view sample_metric = "seconds";
/// Of all that a sample prints, those that a report shows.
inline constexpr std::array<std::string_view, 6> sample_counters{
    "bytes_moved", "bytes_across_workers", "reduction_bytes", "peak_scratch_bytes", "epochs",
    "max_error"};

/// Computes Y in double precision, and saves it bare and in this machine's byte order.
void save_reference(const Setup& setup, const std::string& path, bool overwrite,
                    const Execution& execution);

struct Sample {
  /// None if the output is wrong, so that its time cannot be taken for a result.
  Json::Object figures;
  std::optional<std::string> fault;
};

/// Runs the setup's control once, and checks every element against the saved reference.
Sample take_sample(const Setup& setup, const std::string& reference, const Execution& execution);

/// How the counts that a sample printed differ from the model's, if they do.
std::optional<std::string> disagreement(std::string_view printed, const Model& model);

/// `executable` is the shardwise command, and `workers` the number of threads in each sample.
sweep::Cohort make_cohort(const Experiment& experiment, std::string executable, unsigned workers);

}  // namespace shardwise::mlp
