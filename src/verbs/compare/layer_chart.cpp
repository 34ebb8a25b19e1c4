#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "verbs/compare/charts.hpp"

namespace shardwise::chart {
namespace {

/// "model.layers.7.mlp" is in layer 7 of the stack "model.layers.".
struct Layer {
  std::string_view stack;
  std::uint64_t number;
};

std::optional<Layer> layer_of(std::string_view name) {
  for (std::size_t from = 0, to = 0; from < name.size(); from = to + 1) {
    to = std::min(name.find_first_of("./#", from), name.size());
    const auto number = parse_unsigned(name.substr(from, to - from));
    if (number) return Layer{name.substr(0, from), *number};
    if (to < name.size() && name[to] == '#') break;  // What follows counts calls.
  }
  return std::nullopt;
}

/// If most arrays are in one stack of layers, their numbers say more than the arrays' positions.
void label_with_layers(Profile& profile, const std::vector<ArrayComparison>& arrays) {
  constexpr std::size_t fewest_layers = 3;
  std::map<std::string_view, std::size_t> sizes;
  for (const ArrayComparison& array : arrays) {
    if (const auto layer = layer_of(array.name)) ++sizes[layer->stack];
  }
  const auto stack =
      std::ranges::find_if(sizes, [&](const auto& one) { return 2 * one.second > arrays.size(); });
  if (stack == sizes.end()) return;
  std::vector<Profile::Tick> starts;
  for (std::size_t at = 0; at < arrays.size(); ++at) {
    const auto layer = layer_of(arrays[at].name);
    if (!layer || layer->stack != stack->first) continue;
    if (starts.empty() || starts.back().number != layer->number) {
      starts.push_back({at, layer->number});
    }
  }
  if (starts.size() < fewest_layers) return;

  profile.across = stack->first.empty() ? "the layer" : fmt::format("N in {}N", stack->first);
  // A checkpoint is often sorted by name, with 10 before 2.
  if (!std::ranges::is_sorted(starts, {}, &Profile::Tick::number)) {
    profile.across += ", in the actual side's order";
  }
  profile.ticks = std::move(starts);
}

}  // namespace

Markup draw_layers(const Comparison& comparison) {
  constexpr std::size_t fewest_arrays = 4;
  const auto& arrays = comparison.arrays;
  if (arrays.size() < fewest_arrays) return {};
  const bool has_baseline = comparison.baseline_label.has_value();
  const auto point = [&](std::size_t at) -> Profile::Point {
    const ArrayComparison& array = arrays[at];
    const auto size = has_baseline ? array.noise_ratio : array.relative_rms;
    return {array.nonfinite_mismatches > 0 ? 0 : size.value_or(0), !array.passed, array.name};
  };
  Profile profile{.caption = has_baseline
                                 ? "Noise ratio: each array's RMS error over the baseline's"
                                 : "Relative RMS error of each array",
                  .noun = "array",
                  .count = arrays.size(),
                  .point = point,
                  .limit = {"limit", has_baseline ? comparison.noise_factor : 0},
                  .most_bars = 512,
                  .marks_first_failure = true,
                  .across = "the array's # in the table"};
  label_with_layers(profile, arrays);
  return draw(profile);
}

}  // namespace shardwise::chart
