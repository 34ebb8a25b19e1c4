#include "tools/parity/parity_runs.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "base/fail.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "verbs/compare/arrays.hpp"

namespace shardwise {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::size_t worst_rows = 10;
/// Among many options all may be within `near_tie` of the best, so below this a tie narrows with
/// the best. By default, an option that is less than half as likely is then never tied with it.
constexpr double least_ordinary_best = 0.04;

/// Without case or spaces.
std::string folded(std::string_view name) {
  std::string text = to_lower(trim(name));
  std::erase(text, ' ');
  return text;
}

std::size_t first_largest(std::span<const double> probs) {
  return static_cast<std::size_t>(std::ranges::max_element(probs) - probs.begin());
}

/// The least `near_tie` that excuses a changed answer: how far expected has the new one behind its
/// best. An answer's name has no position, so the new one is where the actual run's best is.
double tie_needed(std::span<const double> ours, std::span<const double> theirs) {
  const std::size_t old_answer = first_largest(theirs);
  std::size_t new_answer = first_largest(ours);
  const double best = theirs[old_answer];
  if (new_answer == old_answer) {
    // Only the names differ. That is a tie only if a run could have chosen another of equals.
    if (std::ranges::count(theirs, best) > 1) return 0;
    const auto rest = ours.subspan(new_answer + 1);
    const auto equal = std::ranges::find(rest, ours[new_answer]);
    if (equal == rest.end()) return infinity;
    new_answer += 1 + static_cast<std::size_t>(equal - rest.begin());
  }
  const double gap = best - theirs[new_answer];
  return best > 0 && best < least_ordinary_best ? gap / best * least_ordinary_best : gap;
}

/// NumPy's default: linear between the two nearest ranks. It reorders `values`.
double quantile(std::vector<double>& values, double q) {
  const double rank = q * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<std::ptrdiff_t>(rank);
  std::ranges::nth_element(values, below);
  const double share = rank - std::floor(rank);
  if (share == 0) return *below;
  const double above = *std::min_element(below + 1, values.end());
  return std::isfinite(above) ? std::lerp(*below, above, share) : above;
}

/// Joins the rows, and fills in the report's figures and lists.
class Join {
 public:
  Join(const OpenRun& actual, const OpenRun& expected, ParityReport& report)
      : actual_(actual), expected_(expected), report_(report) {}

  void run() {
    const RunRows& ours = actual_.rows;
    const RunRows& theirs = expected_.rows;
    std::vector<bool> matched(theirs.size());
    report_.rows.reserve(std::min(ours.size(), theirs.size()));
    std::size_t next = 0;
    for (std::size_t i = 0; i < ours.size(); ++i) {
      const RunRows::Row row = ours[i];
      // Runs are mostly in the same order, and then the index, with its cache misses, is not
      // needed.
      const bool in_step = next < theirs.size() && theirs[next].key == row.key;
      const auto position = in_step ? next : theirs.find(row.key);
      if (!position) {
        note_unmatched(row.key);
        continue;
      }
      matched[*position] = true;
      next = *position + 1;
      compare_rows(row, theirs[*position]);
    }
    for (std::size_t i = 0; i < theirs.size(); ++i) {
      if (!matched[i]) report_.only_in_expected.push_back(row_key(theirs[i].key));
    }
    summarise();
  }

 private:
  void note_unmatched(Label key) {
    report_.only_in_actual.push_back(row_key(key));
    const Label retyped{key.type == Label::Type::number ? Label::Type::string : Label::Type::number,
                        key.text};
    if (expected_.rows.find(retyped)) retyped_keys_.push_back(row_key(key));
  }

  void compare_rows(const RunRows::Row& ours, const RunRows::Row& theirs) {
    if (ours.probs.empty()) report_.nonfinite_in_actual.push_back(row_key(ours.key));
    if (theirs.probs.empty()) report_.nonfinite_in_expected.push_back(row_key(ours.key));
    if (ours.probs.empty() || theirs.probs.empty()) return;
    if (ours.probs.size() != theirs.probs.size()) {
      fail_on(actual_.file, "has \"probs\" of length {} for the key {}, but {} has length {}.",
              ours.probs.size(), shown(row_key(ours.key)), expected_.file, theirs.probs.size());
    }
    double largest = 0;
    long double total = 0;
    long double mass = 0;
    for (std::size_t i = 0; i < ours.probs.size(); ++i) {
      largest = std::max(largest, errors_.emplace_back(std::abs(ours.probs[i] - theirs.probs[i])));
      total += errors_.back();
      mass += std::abs(theirs.probs[i]);
    }
    // Independent labels have more than 1 to move between them.
    const auto total_dp = static_cast<double>(total / std::max(mass, 1.0L));
    report_.max_total_dp = std::max(report_.max_total_dp.value_or(0), total_dp);
    report_.rows.push_back({row_key(ours.key), largest, total_dp});
    compare_answers(ours, theirs);
  }

  void compare_answers(const RunRows::Row& ours, const RunRows::Row& theirs) {
    const bool named =
        ours.answer.type != Label::Type::absent && theirs.answer.type != Label::Type::absent;
    if (named ? ours.answer == theirs.answer
              : first_largest(ours.probs) == first_largest(theirs.probs)) {
      ++report_.argmax_agree;
      return;
    }
    if (named && ours.answer.type != theirs.answer.type) {
      retyped_answers_.push_back(row_key(ours.key));
    }
    const double lead = tie_needed(ours.probs, theirs.probs);
    report_.max_flip_margin = std::max(report_.max_flip_margin.value_or(0), lead);
    (lead <= report_.options.near_tie ? report_.near_tie_flips : report_.flips)
        .push_back(row_key(ours.key));
  }

  void summarise() {
    if (!retyped_keys_.empty()) {
      report_.warnings.push_back(
          fmt::format("A key that is a number in one run and a string in the other is not the same "
                      "key: {}.",
                      listed(retyped_keys_)));
    }
    if (!retyped_answers_.empty()) {
      report_.warnings.push_back(
          fmt::format("\"argmax_key\" has another JSON type in each run, which counts as a changed "
                      "answer: {}.",
                      listed(retyped_answers_)));
    }
    report_.questions = report_.rows.size();
    report_.probabilities = errors_.size();
    if (errors_.empty()) return;
    report_.max_abs_dp = std::ranges::max(errors_);
    report_.mean_abs_dp =
        static_cast<double>(std::accumulate(errors_.begin(), errors_.end(), 0.0L) /
                            static_cast<long double>(errors_.size()));
    report_.p95_abs_dp = quantile(errors_, 0.95);
  }

  const OpenRun& actual_;
  const OpenRun& expected_;
  ParityReport& report_;
  std::vector<double> errors_;
  std::vector<RowKey> retyped_keys_;
  std::vector<RowKey> retyped_answers_;
};

/// Of equal rows, the earlier comes first.
std::vector<ParityReport::Row> worst_of(const std::vector<ParityReport::Row>& rows) {
  std::vector<ParityReport::Row> worst;
  for (const ParityReport::Row& row : rows) {
    if (worst.size() == worst_rows) {
      if (row.max_abs_dp <= worst.back().max_abs_dp) continue;
      worst.pop_back();
    }
    worst.insert(std::ranges::upper_bound(worst, row.max_abs_dp, std::ranges::greater(),
                                          &ParityReport::Row::max_abs_dp),
                 row);
  }
  return worst;
}

std::string why_unavailable(const ParityReport& report) {
  if (report.actual.rows == 0 && report.expected.rows == 0) return "Neither run has any rows.";
  if (report.actual.rows == 0) return "The actual run has no rows.";
  if (report.expected.rows == 0) return "The expected run has no rows.";
  if (report.only_in_actual.size() == report.actual.rows) return "The runs have no key in common.";
  return "Every row that both runs have is non-finite in one of them.";
}

/// Three digits, or all of them if three would read as the limit itself.
std::string over(double value, double limit) {
  const std::string brief = fmt::format("{:.3g}", value);
  return fmt::format("{}, over the limit of {}",
                     parse_real(brief) > limit ? brief : fmt::format("{}", value), limit);
}

void add_row_failures(ParityReport& report) {
  const auto add = [&](const std::vector<RowKey>& keys, std::string_view what) {
    if (keys.empty()) return;
    report.failures.push_back(
        fmt::format("{} {}: {}.", what, format_count(keys.size(), "row"), listed(keys)));
  };
  const ParityOptions& options = report.options;
  if (report.unavailable) report.failures.push_back(*report.unavailable);
  if (!has_required_backend(report)) {
    const auto& recorded = report.actual.backend;
    report.failures.push_back(
        fmt::format("The back end {} is required, but the actual run records {}.",
                    excerpt(*options.require_backend), recorded ? excerpt(*recorded) : "none"));
  }
  add(report.nonfinite_in_actual, "The actual run is non-finite in");
  add(report.nonfinite_in_expected, "The expected run is non-finite in");
  if (!options.partial) {
    add(report.only_in_expected, "The actual run lacks");
    add(report.only_in_actual, "The expected run lacks");
  }
  add(report.flips, "The answer changed in");
  if (report.max_abs_dp > options.max_dp) {
    report.failures.push_back(
        fmt::format("A probability differs by {}.", over(*report.max_abs_dp, options.max_dp)));
  }
  std::vector<RowKey> spread;
  for (const ParityReport::Row& row : report.rows) {
    if (max_dp_for_total(row.total_dp) > options.max_dp) spread.push_back(row.key);
  }
  add(spread, fmt::format("The probabilities' differences add up to more than {:g} in",
                          total_dp_factor * options.max_dp));
}

void warn_of_one_device(ParityReport& report) {
  const auto same = [](const auto& ours, const auto& theirs) {
    return ours && theirs && folded(*ours) == folded(*theirs);
  };
  const ParityReport::Run& ours = report.actual;
  const ParityReport::Run& theirs = report.expected;
  if (same(ours.device, theirs.device)) {
    report.warnings.push_back(
        fmt::format("Both runs record the same device, {}.", excerpt(*ours.device)));
  } else if (!(ours.device && theirs.device) && same(ours.backend, theirs.backend)) {
    report.warnings.push_back(
        fmt::format("Both runs record the back end {}, so they may be from the same device.",
                    excerpt(*ours.backend)));
  }
}

ParityReport::Run described(const OpenRun& run) {
  return {run.file, run.rows.size(), run.rows.backend, run.rows.device};
}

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

/// Fills in what the report says of the hidden states of its `rows`, failures included.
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

}  // namespace

void check_parity_options(const ParityOptions& options, bool has_hidden_states) {
  const auto check = [](double limit, std::string_view name) {
    if (!std::isfinite(limit) || limit < 0) {
      fail("{} must be a finite number of at least 0, not {}.", name, limit);
    }
  };
  check(options.max_dp, "max_dp");
  check(options.near_tie, "near_tie");
  check(options.max_h_sel.value_or(0), "max_h_sel");
  if (options.max_h_sel && !has_hidden_states) {
    fail("a limit on hidden states (--max-h-sel) needs both runs' hidden states (--arrays).");
  }
  if (options.require_backend && folded(*options.require_backend).empty()) {
    fail("the required back end (--require-backend) needs a name, such as cuda.");
  }
}

bool has_required_backend(const ParityReport& report) {
  if (!report.options.require_backend) return true;
  if (!report.actual.backend) return false;
  const std::string wanted = folded(*report.options.require_backend);
  const std::string recorded = folded(*report.actual.backend);
  return recorded == wanted || recorded.starts_with(wanted + ':');
}

std::string listed(const std::vector<RowKey>& keys) {
  const std::size_t count = std::min<std::size_t>(keys.size(), 5);
  std::string text;
  for (std::size_t i = 0; i < count; ++i) text.append(i == 0 ? "" : ", ").append(shown(keys[i]));
  return count == keys.size() ? text : fmt::format("{} and {} more", text, keys.size() - count);
}

ParityReport compare_runs(const OpenRun& actual, const OpenRun& expected,
                          const ParityOptions& options) {
  ParityReport report{
      .actual = described(actual), .expected = described(expected), .options = options};
  report.options.execution = {};  // The report may outlive what the callback refers to.
  Join(actual, expected, report).run();
  if (report.rows.empty()) report.unavailable = why_unavailable(report);
  add_row_failures(report);
  if (actual.hidden_states && expected.hidden_states) {
    compare_hidden_states(*actual.hidden_states, *expected.hidden_states, options.execution,
                          report);
  }
  if (options.max_h_sel && report.h_sel_max_abs > options.max_h_sel) {
    report.failures.push_back(fmt::format("A hidden state differs by {}.",
                                          over(*report.h_sel_max_abs, *options.max_h_sel)));
  } else if (const auto& keys = report.hidden_states_over_limit; !keys.empty()) {
    report.failures.push_back(
        fmt::format("The hidden state differs by too much for its scale in {}: {}.",
                    format_count(keys.size(), "row"), listed(keys)));
  }
  report.worst = worst_of(report.rows);
  warn_of_one_device(report);
  report.passed = report.failures.empty();
  return report;
}

}  // namespace shardwise
