#include "tools/corpus/synth/gp_sampler.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.hpp"
#include "simd/schur.hpp"

namespace shardwise::corpus {
namespace {

/// Smooth kernels are singular to working precision. With this share of the variance added as white
/// noise, the recursion very rarely fails.
constexpr double relative_floor = 1e-9;
constexpr int most_retries = 5;

GpPart draw_part(Term term, double jitter, std::size_t length, Draws& draws) {
  GpPart part{.x = std::vector<double>(length)};
  if (term.needs_recursion() && term.lags[0] != 0) {
    part.column = std::move(term.lags);
    part.variance = part.column[0];
    part.floor = std::max(relative_floor * part.variance, jitter);
    part.column[0] += part.floor;
    part.z.resize(length);
    draws.normal(1, part.z);
    return part;
  }
  double level = 0;
  if (term.constant != 0) draws.normal(std::sqrt(term.constant), {&level, 1});
  if (const double white = term.white + jitter; white != 0) draws.normal(std::sqrt(white), part.x);
  for (double& value : part.x) value += level;
  return part;
}

}  // namespace

std::vector<GpPart> draw_parts(std::vector<Term> terms, double jitter, std::size_t length,
                               Draws& draws) {
  std::vector<GpPart> parts;
  parts.reserve(terms.size());
  for (Term& term : terms) {
    parts.push_back(draw_part(std::move(term), parts.empty() ? jitter : 0, length, draws));
  }
  return parts;
}

void raise_floor(GpPart& part) {
  if (part.retries++ == most_retries) {
    fail("its covariance is not finite and positive definite. Use less extreme kernels.");
  }
  part.floor *= 10;
  part.column[0] = part.variance + part.floor;
}

void solve(GpPart& part) {
  if (part.column.empty()) return;
  while (!simd::toeplitz_cholesky_times(part.column, part.z, part.x)) raise_floor(part);
}

std::vector<double> assemble(std::vector<GpPart> parts, const std::optional<Trend>& trend) {
  std::vector<double> row = std::move(parts.back().x);
  // An int, which unlike a size_t converts to double in vectors.
  const auto length = static_cast<int>(row.size());
  for (auto part = parts.rbegin() + 1; part != parts.rend(); ++part) {
    for (int i = 0; i < length; ++i) row[i] = row[i] * (i / (length - 1.0)) + part->x[i];
  }
  if (trend) {
    for (int i = 0; i < length; ++i) row[i] += trend->slope * i + trend->intercept;
  }
  return row;
}

}  // namespace shardwise::corpus
