#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shardwise/array_set.hpp"
#include "shardwise/parity.hpp"
#include "tools/parity/run_rows.hpp"

namespace shardwise {

/// A row's errors may add up to so many times `max_dp`, which binds only if it has more options.
inline constexpr double total_dp_factor = 5;
/// With no `max_h_sel`, an error in a hidden state may be this share of the expected value, plus
/// this share of the state's root mean square. That is three times what bfloat16 needed in the
/// worst of three language models, and a quarter of what the state of another sentence would need.
inline constexpr double h_sel_value_share = 0.05;
inline constexpr double h_sel_scale_share = 0.2;

/// A run whose files have been opened.
struct OpenRun {
  std::string file;
  RunRows rows{};
  std::optional<ArraySet> hidden_states{};
};

/// Throws for limits with which a verdict would mean nothing.
void check_parity_options(const ParityOptions& options, bool has_hidden_states);

/// Both runs have hidden states, or neither. The options have been checked.
ParityReport compare_runs(const OpenRun& actual, const OpenRun& expected,
                          const ParityOptions& options);

/// Whether the actual run records the back end that the options require, if they require one.
bool has_required_backend(const ParityReport& report);

/// The least `max_dp` that allows a row this total.
inline double max_dp_for_total(double total_dp) { return total_dp / total_dp_factor; }

/// "'a', 'b', 7 and 12 more"
std::string listed(const std::vector<RowKey>& keys);

}  // namespace shardwise
