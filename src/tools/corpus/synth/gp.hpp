#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/corpus/synth/draws.hpp"
#include "tools/corpus/synth/parameters.hpp"

namespace shardwise::corpus {

// The covariance of a gp row. Sums and products of stationary kernels and s^2 + t t' expand to
//   K = sum over m of (t t')^m S_m(|t - t'|)
// with every S_m stationary, so a table of lags for each m stands for the whole matrix.

enum class Operation : std::uint8_t { sum, product };

/// The mean of element i is slope * i + intercept.
struct Trend {
  double slope = 0;
  double intercept = 0;
};

struct Composition {
  /// Indices into the bank. They combine from left to right, with no precedence.
  std::vector<std::size_t> kernels{};
  /// One fewer than the kernels.
  std::vector<Operation> operations{};
  std::optional<Trend> trend{};
};

/// Makes TinyCast's draws, in its order.
Composition draw_composition(const GpParameters& gp, Draws& draws);

/// Such as "(rbf(0.1) + periodic(24)) * linear(1), with a trend".
std::string describe(const Composition& composition, std::span<const Kernel> bank);

/// False for the constant, white and linear kernels, which `fold` handles by itself.
constexpr bool has_lag_table(KernelKind kind) { return kind > KernelKind::linear; }

/// The kernel at d = i / (length - 1), for each i below `count`. It must have a table. This draws
/// nothing, and uses only the elementary functions of `functions`.
std::vector<double> lag_table(const Kernel& kernel, std::size_t length, std::size_t count,
                              const Draws& functions);

/// The lags within a row.
std::vector<double> lag_table(const Kernel& kernel, std::size_t length, const Draws& functions);

/// One S_m, without any jitter.
struct Term {
  /// All of S_m, if it needs a recursion. The other two members are then 0.
  std::vector<double> lags{};
  /// Otherwise S_m is `constant` at every lag, plus `white` at lag 0.
  double constant = 0;
  double white = 0;

  [[nodiscard]] bool needs_recursion() const { return !lags.empty(); }
  [[nodiscard]] bool is_absent() const { return lags.empty() && constant == 0 && white == 0; }
  [[nodiscard]] double at(std::size_t lag) const {
    if (needs_recursion()) return lags[lag];
    return lag == 0 ? constant + white : constant;
  }
};

/// Gives the `lag_table` of the bank's kernel at an index. It need last only until the next call.
using LagLookup = std::function<std::span<const double>(std::size_t)>;

/// S_0, S_1 and so on, up to the highest power. Any but the last may be absent.
std::vector<Term> fold(const Composition& composition, std::span<const Kernel> bank,
                       const LagLookup& lookup);

// With K = sum over m of (t t')^m S_m, a row is the sum of t^m x_m, for independent x_m of
// covariance S_m. It is made in three stages: `draw_parts`, `solve` for each part, and `assemble`.
// Nearly all the time goes to `solve`, which draws nothing, so it can be run elsewhere in batches.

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

/// The x of a term that needs no recursion, with white noise of variance `jitter` added.
std::vector<double> draw_level_and_noise(const Term& term, double jitter, std::size_t length,
                                         Draws& draws);

/// Makes all of the row's normal draws. `jitter` is white noise for the term with m = 0.
std::vector<GpPart> draw_parts(std::vector<Term> terms, double jitter, std::size_t length,
                               Draws& draws);

/// Throws if a floor that has been raised tenfold so many times would drown the kernel next time.
void check_retries(int retries);

/// After a failed recursion: raises the floor tenfold and keeps z. It calls `check_retries`.
void raise_floor(GpPart& part);

/// Finds x, if it is not known, raising the floor while the recursion fails.
void solve(GpPart& part);

/// The sum of t^m x_m and the trend. It takes over the memory of the parts, which must be solved.
std::vector<double> assemble(std::vector<GpPart> parts, const std::optional<Trend>& trend);

}  // namespace shardwise::corpus
