#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "base/fail.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "tools/parity/parity_runs.hpp"
#include "verbs/compare/arrays.hpp"

namespace shardwise {
namespace {

enum class Fault : std::uint8_t {
  none,
  missing_in_actual,
  missing_in_expected,
  nonfinite_in_actual,
  nonfinite_in_expected,
  shapes,
  no_numbers,
};

constexpr std::array<std::pair<Fault, std::string_view>, 6> sentences{{
    {Fault::missing_in_actual, "The actual hidden state is missing"},
    {Fault::missing_in_expected, "The expected hidden state is missing"},
    {Fault::nonfinite_in_actual, "The actual hidden state is not finite"},
    {Fault::nonfinite_in_expected, "The expected hidden state is not finite"},
    {Fault::shapes, "The hidden states have different shapes"},
    {Fault::no_numbers, "The hidden states hold no numbers"},
}};

/// Each row's position in the set, if it is there.
std::vector<std::optional<std::size_t>> positions_in(const ArraySet& set,
                                                     const std::vector<ParityReport::Row>& rows) {
  const std::vector<std::string>& names = set.names();
  std::unordered_map<std::string_view, std::size_t> index(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) index.emplace(names[i], i);

  std::vector<std::optional<std::size_t>> positions(rows.size());
  std::vector<bool> taken(names.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto found = index.find(rows[i].key.text);
    if (found == index.end()) continue;
    if (taken[found->second]) {
      fail_on(set.label(),
              "has one array {}, but that is the key of two rows: a number and a string.",
              excerpt(found->first));
    }
    taken[found->second] = true;
    positions[i] = found->second;
  }
  return positions;
}

Fault measure(const Array& actual, const Array& expected, std::optional<double> limit,
              ParityReport::Row& row) {
  if (actual.spec().shape != expected.spec().shape) return Fault::shapes;
  const ArrayComparison found = compare_arrays(
      actual, expected, {.tolerance = {.rtol = h_sel_value_share}, .execution = {.threads = 1}});
  if (found.actual.nan + found.actual.inf != 0) return Fault::nonfinite_in_actual;
  if (found.expected.nan + found.expected.inf != 0) return Fault::nonfinite_in_expected;
  // The bytes of strings or of void say nothing of how far apart two states are.
  const auto is_opaque = [](const Array& array) {
    return array.spec().dtype.scalar() == Scalar::opaque;
  };
  if (!found.max_abs || is_opaque(actual) || is_opaque(expected)) return Fault::no_numbers;
  row.h_sel_max_abs = found.max_abs;
  row.is_h_sel_over_limit =
      limit
          ? found.max_abs > limit
          : !found.min_atol || found.min_atol > h_sel_scale_share * found.expected_rms.value_or(0);
  return Fault::none;
}

}  // namespace

void compare_hidden_states(const ArraySet& actual, const ArraySet& expected,
                           const Execution& execution, ParityReport& report) {
  std::vector<ParityReport::Row>& rows = report.rows;
  const auto ours = positions_in(actual, rows);
  const auto theirs = positions_in(expected, rows);
  std::vector<Fault> faults(rows.size());
  os::for_each_file(rows.size(), execution, "comparing", [&](std::size_t i, const Task& task) {
    faults[i] = !ours[i]     ? Fault::missing_in_actual
                : !theirs[i] ? Fault::missing_in_expected
                             : measure(actual.at(*ours[i], task), expected.at(*theirs[i], task),
                                       report.options.max_h_sel, rows[i]);
  });

  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (faults[i] != Fault::none) report.bad_hidden_states.push_back(rows[i].key);
    if (rows[i].is_h_sel_over_limit) report.hidden_states_over_limit.push_back(rows[i].key);
    report.h_sel_max_abs = std::max(report.h_sel_max_abs, rows[i].h_sel_max_abs);
  }
  report.h_sel_questions = rows.size() - report.bad_hidden_states.size();
  for (const auto& [fault, sentence] : sentences) {
    std::vector<RowKey> keys;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (faults[i] == fault) keys.push_back(rows[i].key);
    }
    if (keys.empty()) continue;
    report.failures.push_back(
        fmt::format("{} in {}: {}.", sentence, format_count(keys.size(), "row"), listed(keys)));
  }
}

}  // namespace shardwise
