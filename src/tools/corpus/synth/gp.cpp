#include "tools/corpus/synth/gp.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/fail.hpp"
#include "simd/schur.hpp"

namespace shardwise::corpus {
namespace {

std::string_view name_of(const Kernel& kernel) {
  return kernel_names.at(static_cast<std::size_t>(kernel.kind));
}

Operation draw_operation(double product_probability, Draws& draws) {
  // TinyCast tosses its fair coin with an integer, which takes other bits from the stream.
  const bool product = product_probability == 0.5 ? draws.integer(0, 2) == 1
                                                  : draws.uniform(0, 1) < product_probability;
  return product ? Operation::product : Operation::sum;
}

/// f(d) at every lag.
template <class Function>
std::vector<double> tabulate(std::size_t length, std::size_t count, const Function& function) {
  std::vector<double> table(count);
  const int last = static_cast<int>(length) - 1;
  for (int lag = 0; lag < static_cast<int>(count); ++lag)
    table[lag] = function(static_cast<double>(lag) / last);
  return table;
}

/// (1 + first r + second r^2) exp(-r), with r = rate d.
std::vector<double> matern(std::size_t length, std::size_t count, double rate, double first,
                           double second, const Draws& functions) {
  std::vector<double> table = tabulate(length, count, [=](double d) { return -rate * d; });
  std::vector<double> decay = table;
  functions.exp(decay);
  for (std::size_t lag = 0; lag < count; ++lag) {
    const double r = -table[lag];
    table[lag] = (1 + first * r + second * (r * r)) * decay[lag];
  }
  return table;
}

/// The phase is kept in fixed point, where whole cycles drop out exactly. Rounding an angle of
/// thousands of radians would add noise that makes a long row's covariance indefinite.
std::vector<double> periodic(std::size_t length, std::size_t count, double period,
                             const Draws& functions) {
  const auto size = static_cast<double>(length);
  const double cycles_per_lag = size / (period * (size - 1));
  const auto step =
      static_cast<std::uint64_t>((cycles_per_lag - std::floor(cycles_per_lag)) * 0x1p64);
  std::vector<double> table(count);
  for (std::uint64_t lag = 0; lag < count; ++lag) {
    const auto phase = static_cast<std::int64_t>(lag * step);
    table[lag] = static_cast<double>(phase) * (std::numbers::pi * 0x1p-64);
  }
  functions.sin(table);
  for (double& value : table) value = -2 * (value * value);
  functions.exp(table);
  return table;
}

void add_to(Term& term, const Term& other) {
  if (other.needs_recursion() && term.needs_recursion()) {
    for (std::size_t lag = 0; lag < term.lags.size(); ++lag) term.lags[lag] += other.lags[lag];
    return;
  }
  if (other.needs_recursion()) term.lags = other.lags;
  term.constant += other.constant;
  term.white += other.white;
  if (!term.needs_recursion()) return;
  const double constant = std::exchange(term.constant, 0);
  for (double& value : term.lags) value += constant;
  term.lags[0] += std::exchange(term.white, 0);
}

Term product(const Term& left, const Term& right) {
  if (!left.needs_recursion() && !right.needs_recursion()) {
    return {.constant = left.constant * right.constant,
            .white = left.constant * right.white + left.white * right.at(0)};
  }
  const Term& table = left.needs_recursion() ? left : right;
  const Term& other = left.needs_recursion() ? right : left;
  if (!other.needs_recursion() && other.constant == 0) return {.white = table.at(0) * other.white};

  Term result = table;
  if (other.needs_recursion()) {
    for (std::size_t lag = 0; lag < table.lags.size(); ++lag) result.lags[lag] *= other.lags[lag];
  } else {
    for (double& value : result.lags) value *= other.constant;
    result.lags[0] = table.at(0) * other.at(0);
  }
  return result;
}

std::vector<Term> terms_of(std::size_t index, const Kernel& kernel, const LagLookup& lookup) {
  std::vector<Term> terms(1);
  if (has_lag_table(kernel.kind)) {
    const std::span<const double> lags = lookup(index);
    terms[0].lags.assign(lags.begin(), lags.end());
  } else if (kernel.kind == KernelKind::constant) {
    terms[0].constant = kernel.parameter;
  } else if (kernel.kind == KernelKind::white) {
    terms[0].white = kernel.parameter;
  } else {
    terms[0].constant = kernel.parameter * kernel.parameter;
    terms.push_back({.constant = 1});
  }
  return terms;
}

void accumulate(Term& sum, Term term) {
  if (sum.is_absent()) {
    sum = std::move(term);
  } else if (!term.is_absent()) {
    add_to(sum, term);
  }
}

/// Smooth kernels are singular to working precision. With this share of the variance added as white
/// noise, the recursion very rarely fails.
constexpr double relative_floor = 1e-9;
constexpr int most_retries = 5;

GpPart draw_part(Term term, double jitter, std::size_t length, Draws& draws) {
  if (!term.needs_recursion() || term.lags[0] == 0) {
    return {.x = draw_level_and_noise(term, jitter, length, draws)};
  }
  GpPart part{.x = std::vector<double>(length)};
  part.column = std::move(term.lags);
  part.variance = part.column[0];
  part.floor = std::max(relative_floor * part.variance, jitter);
  part.column[0] += part.floor;
  part.z.resize(length);
  draws.normal(1, part.z);
  return part;
}

}  // namespace

Composition draw_composition(const GpParameters& gp, Draws& draws) {
  Composition composition;
  composition.kernels.resize(draws.integer(gp.kernels.least, gp.kernels.most + 1));
  for (std::size_t& index : composition.kernels) index = draws.integer(0, gp.bank.size());
  composition.operations.resize(composition.kernels.size() - 1);
  for (Operation& operation : composition.operations) {
    operation = draw_operation(gp.product_probability, draws);
  }
  if (draws.uniform(0, 1) < gp.trend_probability) {
    const double slope = draws.uniform(gp.trend_slope.low, gp.trend_slope.high);
    const double intercept = draws.uniform(gp.trend_intercept.low, gp.trend_intercept.high);
    composition.trend = {slope, intercept};
  }
  return composition;
}

std::string describe(const Composition& composition, std::span<const Kernel> bank) {
  std::string text;
  bool is_sum = false;
  for (std::size_t at = 0; at < composition.kernels.size(); ++at) {
    if (at > 0) {
      const bool adds = composition.operations[at - 1] == Operation::sum;
      if (is_sum && !adds) text = fmt::format("({})", text);
      text += adds ? " + " : " * ";
      is_sum = adds;
    }
    const Kernel& kernel = bank[composition.kernels[at]];
    text += fmt::format("{}({})", name_of(kernel), kernel.parameter);
  }
  return composition.trend ? text + ", with a trend" : text;
}

std::vector<double> lag_table(const Kernel& kernel, std::size_t length, std::size_t count,
                              const Draws& functions) {
  const double parameter = kernel.parameter;
  switch (kernel.kind) {
    case KernelKind::rbf: {
      auto table = tabulate(length, count,
                            [=](double d) { return -(d * d) / (2 * (parameter * parameter)); });
      functions.exp(table);
      return table;
    }
    case KernelKind::rational_quadratic: {
      auto table = tabulate(length, count, [=](double d) { return 1 + d * d / (2 * parameter); });
      functions.log(table);
      for (double& value : table) value *= -parameter;
      functions.exp(table);
      return table;
    }
    case KernelKind::matern12:
      return matern(length, count, 1 / parameter, 0, 0, functions);
    case KernelKind::matern32:
      return matern(length, count, std::numbers::sqrt3 / parameter, 1, 0, functions);
    case KernelKind::matern52:
      return matern(length, count, std::sqrt(5.0) / parameter, 1, 1.0 / 3, functions);
    case KernelKind::periodic:
      return periodic(length, count, parameter, functions);
    default:
      fail("the {} kernel has no table of lags.", name_of(kernel));
  }
}

std::vector<double> lag_table(const Kernel& kernel, std::size_t length, const Draws& functions) {
  return lag_table(kernel, length, length, functions);
}

std::vector<Term> fold(const Composition& composition, std::span<const Kernel> bank,
                       const LagLookup& lookup) {
  const auto kernel_at = [&](std::size_t at) {
    const std::size_t index = composition.kernels[at];
    return terms_of(index, bank[index], lookup);
  };
  std::vector<Term> terms = kernel_at(0);
  for (std::size_t at = 1; at < composition.kernels.size(); ++at) {
    std::vector<Term> next = kernel_at(at);
    if (composition.operations[at - 1] == Operation::sum) {
      if (terms.size() < next.size()) terms.resize(next.size());
      for (std::size_t m = 0; m < next.size(); ++m) accumulate(terms[m], std::move(next[m]));
      continue;
    }
    std::vector<Term> products(terms.size() + next.size() - 1);
    for (std::size_t m = 0; m < terms.size(); ++m) {
      for (std::size_t n = 0; n < next.size(); ++n) {
        accumulate(products[m + n], product(terms[m], next[n]));
      }
    }
    terms = std::move(products);
  }
  return terms;
}

std::vector<double> draw_level_and_noise(const Term& term, double jitter, std::size_t length,
                                         Draws& draws) {
  std::vector<double> x(length);
  double level = 0;
  if (term.constant != 0) draws.normal(std::sqrt(term.constant), {&level, 1});
  if (const double white = term.white + jitter; white != 0) draws.normal(std::sqrt(white), x);
  for (double& value : x) value += level;
  return x;
}

std::vector<GpPart> draw_parts(std::vector<Term> terms, double jitter, std::size_t length,
                               Draws& draws) {
  std::vector<GpPart> parts;
  parts.reserve(terms.size());
  for (Term& term : terms) {
    parts.push_back(draw_part(std::move(term), parts.empty() ? jitter : 0, length, draws));
  }
  return parts;
}

void check_retries(int retries) {
  if (retries == most_retries) {
    fail("its covariance is not finite and positive definite. Use less extreme kernels.");
  }
}

void raise_floor(GpPart& part) {
  check_retries(part.retries++);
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
