#include "tools/corpus/synth/families/row.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.hpp"

namespace shardwise::corpus {

Row::Row(const Parameters& recipe, std::string_view table, Draws& source, const SpectralGp& sampler,
         std::span<double> out, std::string* formula)
    : parameters(recipe), draws(source), gp(sampler), values(out), formula_(formula) {
  for (const std::string_view name : {table, std::string_view("shared")}) {
    const auto found = std::ranges::find(recipe.tables, name, &Settings::table);
    if (found != recipe.tables.end()) tables_.push_back(&*found);
  }
}

Range Row::setting(std::string_view key) const {
  for (const Settings* table : tables_) {
    const auto found = std::ranges::find(table->keys, key, &Setting::key);
    if (found != table->keys.end()) return found->value;
  }
  fail("no recipe has the key '{}'.", key);
}

bool Row::happens(std::string_view key) const { return corpus::happens(draws, setting(key).low); }

double Row::uniform(std::string_view key) const { return draw(draws, setting(key)); }

double Row::log_uniform(std::string_view key) const {
  const Range range = setting(key);
  std::array logs{range.low, range.high};
  draws.log(logs);
  double value = draws.uniform(logs[0], logs[1]);
  draws.exp({&value, 1});
  return std::clamp(value, range.low, range.high);
}

double Row::normal() const {
  double value = 0;
  draws.normal(1, {&value, 1});
  return value;
}

// The gaps are exponential, as the sizes of Laplace draws are.
std::vector<std::size_t> Row::events(double rate) const {
  const auto length = static_cast<double>(values.size());
  std::vector<double> gaps(static_cast<std::size_t>(rate * length) + 16);
  std::vector<std::size_t> steps;
  for (double time = 0; time < length;) {
    draws.laplace(1 / rate, gaps);
    for (const double gap : gaps) {
      time += std::abs(gap);
      if (time >= length) break;
      const auto step = static_cast<std::size_t>(time);
      if (steps.empty() || steps.back() != step) steps.push_back(step);
    }
  }
  return steps;
}

}  // namespace shardwise::corpus
