#include "tools/sweep/statistics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

// Everything here is the sign test. The order within a round is random, so a case that is the same
// as the control beats it as often as a fair coin shows heads, whatever the machine's speed does
// meanwhile. docs/sweeps.md has the rules.

namespace shardwise::sweep {
namespace {

/// Element k is the two-sided p of k rounds against a claim and the rest for it:
/// 2 P(Binomial(rounds, 1/2) <= k), and at most 1.
std::vector<double> sign_test_table(std::size_t rounds) {
  // Weights are relative to the middle one, since 2^-rounds underflows.
  std::vector<double> table(rounds + 1);
  table[rounds / 2] = table[rounds - rounds / 2] = 1;
  for (std::size_t k = rounds / 2; k > 0; --k) {
    table[k - 1] = table[rounds - k + 1] =
        table[k] * static_cast<double>(k) / static_cast<double>(rounds - k + 1);
  }
  std::partial_sum(table.begin(), table.end(), table.begin());
  const double total = table.back();
  for (std::size_t k = 0; k <= rounds; ++k) {
    table[k] = 2 * k + 1 >= rounds ? 1 : 2 * table[k] / total;
  }
  return table;
}

/// Holm's step-down correction, in place.
void correct_for_family(std::vector<double>& p_values) {
  std::vector<std::size_t> order(p_values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t at) { return p_values[at]; });
  std::size_t left = order.size();
  double highest = 0;
  for (const std::size_t at : order) {
    highest = std::clamp(p_values[at] * static_cast<double>(left--), highest, 1.0);
    p_values[at] = highest;
  }
}

}  // namespace

std::string_view verdict_name(Verdict verdict) {
  constexpr auto names =
      std::to_array<std::string_view>({"faster", "slower", "equivalent", "undecided"});
  return names.at(static_cast<std::size_t>(verdict));
}

std::vector<Estimate> judge(std::span<const std::vector<double>> ratios, const Protocol& protocol) {
  std::vector<Estimate> estimates(ratios.size());
  std::vector<double> p_differs(ratios.size(), 1);
  std::vector<double> p_within(ratios.size(), 1);
  for (std::size_t at = 0; at < ratios.size(); ++at) {
    if (ratios[at].empty()) continue;
    std::vector<double> sorted = ratios[at];
    std::ranges::sort(sorted);
    const std::size_t rounds = sorted.size();
    const auto below = [&](double limit) {
      return static_cast<std::size_t>(std::ranges::lower_bound(sorted, limit) - sorted.begin());
    };
    const auto above = [&](double limit) {
      return static_cast<std::size_t>(sorted.end() - std::ranges::upper_bound(sorted, limit));
    };
    const std::vector<double> p_of = sign_test_table(rounds);
    // A tie counts against a difference. Dropping ties, as is usual, would call a case faster whose
    // median is exactly 1.
    p_differs[at] = p_of[rounds - std::max(below(1), above(1))];
    p_within[at] = p_of[std::max(below(1 - protocol.margin), above(1 + protocol.margin))];

    estimates[at] = {.rounds = rounds, .median = median(sorted)};
    // The medians that the same test would not reject.
    for (std::size_t k = 0; k < rounds / 2 && p_of[k] <= protocol.alpha; ++k) {
      estimates[at].low = sorted[k];
      estimates[at].high = sorted[rounds - 1 - k];
    }
  }
  correct_for_family(p_differs);
  correct_for_family(p_within);
  for (std::size_t at = 0; at < ratios.size(); ++at) {
    Estimate& estimate = estimates[at];
    estimate.p_value = p_differs[at];
    if (p_differs[at] <= protocol.alpha) {
      estimate.verdict = estimate.median < 1 ? Verdict::faster : Verdict::slower;
    } else if (p_within[at] <= protocol.alpha) {
      estimate.verdict = Verdict::equivalent;
    }
  }
  return estimates;
}

std::uint64_t fewest_rounds(std::size_t family, double alpha) {
  int rounds = 2;
  while (std::ldexp(2 * static_cast<double>(family), -rounds) > alpha) ++rounds;
  return static_cast<std::uint64_t>(rounds);
}

double median(std::vector<double> values) {
  if (values.empty()) return std::nan("");
  const auto upper = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, upper);
  if (values.size() % 2 == 1) return *upper;
  return std::midpoint(*std::max_element(values.begin(), upper), *upper);
}

}  // namespace shardwise::sweep
