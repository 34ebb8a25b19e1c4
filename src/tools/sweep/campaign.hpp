#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "tools/sweep/cohort.hpp"
#include "tools/sweep/ledger.hpp"

// The experiment itself, with no files, processes or clocks: what to measure next, and what follows
// from what was measured. A simulation runs the very same code.

namespace shardwise::sweep {

enum class Verdict : std::uint8_t { faster, slower, equivalent, undecided };

std::string_view verdict_name(Verdict verdict);

/// Of a case's time over the control's in the same round.
struct Estimate {
  std::uint64_t rounds = 0;
  double median = 1;
  /// An interval for the median at 1 - alpha. Empty if the rounds are too few for one.
  std::optional<double> low{};
  std::optional<double> high{};
  /// That it differs from the control, after Holm's correction for the family.
  double p_value = 1;
  Verdict verdict = Verdict::undecided;
};

/// One estimate for each case of a family, from its ratios. A case that has none, because it
/// failed, still counts towards the family's size.
std::vector<Estimate> judge(std::span<const std::vector<double>> ratios, const Protocol& protocol);

/// With fewer rounds, no case of such a family can get a verdict.
std::uint64_t fewest_rounds(std::size_t family, double alpha);

/// NaN if there are none.
double median(std::vector<double> values);

struct Measurer {
  std::function<Attempt(std::size_t who)> measure;
  /// Stores an event, before the campaign applies it to the ledger.
  std::function<void(const Event&)> record = [](const Event& /*event*/) {};
  /// Before a round that has samples left. The device is held for as long as the result lives.
  std::function<std::shared_ptr<void>(const Series&, std::int64_t round)> begin_round =
      [](const Series& /*series*/, std::int64_t /*round*/) { return nullptr; };
};

/// Measures whatever the selected cases still lack, which may be nothing. They do not include the
/// control. Finalists are chosen among all that have ever been screened.
void measure_remaining(Ledger& ledger, const std::set<std::size_t>& selected,
                       const Measurer& measurer);

struct Finding {
  /// The median of the screening's samples.
  std::optional<double> value{};
  std::optional<Estimate> screening{};
  std::optional<Estimate> confirmation{};

  /// The confirmation's if there is one, since choosing the finalists biases the screening's.
  [[nodiscard]] const std::optional<Estimate>& estimate() const {
    return confirmation ? confirmation : screening;
  }
  /// The phase that `estimate` is from.
  [[nodiscard]] std::optional<std::string_view> phase() const {
    if (!estimate()) return std::nullopt;
    return confirmation ? "confirmation" : "screening";
  }
};

struct Conclusion {
  /// For each case of the cohort. The control has only a value.
  std::vector<Finding> cases{};
  Finding twin{};
  /// The fastest of the finalists that the confirmation finds faster than the control.
  std::optional<std::size_t> winner{};
  /// Other finalists that are faster than the control, and that the winner is not shown to beat.
  std::vector<std::size_t> tied_with_winner{};
  /// What "the lowest mean wins" would say after the screening, for comparison.
  std::optional<std::size_t> lowest_mean{};
};

Conclusion conclude(const Ledger& ledger);

}  // namespace shardwise::sweep
