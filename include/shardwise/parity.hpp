#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shardwise/execution.hpp"

// Two runs of one model on the same questions, typically on a GPU (actual) and a CPU (expected).

namespace shardwise {

struct RunFiles {
  /// `{"rows": [...]}`, a bare list, or JSON Lines.
  std::string rows;
  /// The hidden states, named by the rows' keys: what `open_set` takes. Give both runs' or neither.
  std::optional<std::string> arrays{};
};

struct ParityOptions {
  /// The limit on each probability's error. A row's `total_dp` may be five times as much.
  double max_dp = 0.02;
  /// The limit on each error in a hidden state. Without it, that is 5% of the expected value plus
  /// 20% of the expected state's root mean square.
  std::optional<double> max_h_sel{};
  /// A changed answer does not fail the run if expected has the new one this close to its best.
  /// Where that best is below 0.04, the distance shrinks in proportion.
  double near_tie = 0.02;
  /// Keys that only one run has do not fail it.
  bool partial = false;
  /// Fail unless the actual run records this back end.
  std::optional<std::string> require_backend{};
  Execution execution{};
};

/// A row's key, which in the file is a string or a whole number.
struct RowKey {
  std::string text;
  bool is_number = false;

  friend bool operator==(const RowKey&, const RowKey&) = default;
};

struct ParityReport {
  struct Run {
    std::string file{};
    std::uint64_t rows = 0;
    /// What the file says made it.
    std::optional<std::string> backend{};
    std::optional<std::string> device{};
  };

  struct Row {
    RowKey key;
    double max_abs_dp = 0;
    /// The sum of the errors, over the sum of expected's probabilities if that is more than 1.
    double total_dp = 0;
    std::optional<double> h_sel_max_abs{};
    bool is_h_sel_over_limit = false;
  };

  bool passed = false;
  /// Each reason why it did not pass, as a sentence.
  std::vector<std::string> failures{};
  std::vector<std::string> warnings{};
  Run actual{};
  Run expected{};
  /// The limits that were applied.
  ParityOptions options{};

  /// Why no question could be compared.
  std::optional<std::string> unavailable{};
  std::uint64_t questions = 0;
  /// The probabilities in those questions.
  std::uint64_t probabilities = 0;
  std::uint64_t argmax_agree = 0;
  std::optional<double> max_abs_dp{};
  std::optional<double> max_total_dp{};
  std::optional<double> mean_abs_dp{};
  std::optional<double> p95_abs_dp{};
  std::optional<double> h_sel_max_abs{};
  std::uint64_t h_sel_questions = 0;

  /// Every compared row, in the actual run's order.
  std::vector<Row> rows{};
  /// The ten with the largest `max_abs_dp`, worst first.
  std::vector<Row> worst{};
  std::vector<RowKey> flips{};
  std::vector<RowKey> near_tie_flips{};
  std::vector<RowKey> only_in_actual{};
  std::vector<RowKey> only_in_expected{};
  /// Among the keys that both runs have.
  std::vector<RowKey> nonfinite_in_actual{};
  std::vector<RowKey> nonfinite_in_expected{};
  /// Compared rows whose hidden state is missing, not finite, or of another shape.
  std::vector<RowKey> bad_hidden_states{};
  std::vector<RowKey> hidden_states_over_limit{};
  /// The least `near_tie` that excuses every changed answer. Infinite if none does.
  std::optional<double> max_flip_margin{};
};

/// A difference is a result. Malformed input is an error that names the file and the row.
ParityReport parity(const RunFiles& actual, const RunFiles& expected,
                    const ParityOptions& options = {});

/// The report for a terminal. Its first line is the verdict.
std::string to_text(const ParityReport& report);
/// What `shardwise parity --json` prints.
std::string to_json(const ParityReport& report);
/// One self-contained page.
std::string to_html(const ParityReport& report);

}  // namespace shardwise
