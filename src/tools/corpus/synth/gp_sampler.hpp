#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "tools/corpus/synth/composition.hpp"
#include "tools/corpus/synth/draws.hpp"

// With K = sum over m of (t t')^m S_m, a row is the sum of t^m x_m, for independent x_m of
// covariance S_m. It is made in three stages: `draw_parts`, `solve` for each part, and `assemble`.
// Nearly all the time goes to `solve`, which draws nothing, so it can be run elsewhere in batches.

namespace shardwise::corpus {

/// One x_m. If `column` is not empty, x is still to be found: x = chol(toeplitz(column)) z.
struct GpPart {
  std::vector<double> x{};
  std::vector<double> column{};
  std::vector<double> z{};
  /// column[0] is their sum.
  double variance = 0;
  double floor = 0;
  int retries = 0;
};

/// Makes all of the row's normal draws. `jitter` is white noise for the term with m = 0.
std::vector<GpPart> draw_parts(std::vector<Term> terms, double jitter, std::size_t length,
                               Draws& draws);

/// After a failed recursion: raises the floor tenfold and keeps z. It throws rather than let the
/// floor drown the kernel.
void raise_floor(GpPart& part);

/// Finds x, if it is not known, raising the floor while the recursion fails.
void solve(GpPart& part);

/// The sum of t^m x_m and the trend. It takes over the memory of the parts, which must be solved.
std::vector<double> assemble(std::vector<GpPart> parts, const std::optional<Trend>& trend);

}  // namespace shardwise::corpus
