#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tools/sweep/protocol.hpp"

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

}  // namespace shardwise::sweep
