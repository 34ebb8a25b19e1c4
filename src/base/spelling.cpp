#include "base/spelling.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "base/text.hpp"

namespace shardwise {
namespace {

/// The fewest letters to insert, remove or replace to turn one into the other.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t replaced = diagonal + (letter == to[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({replaced, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string suggest(std::string_view word, std::span<const std::string_view> known) {
  if (known.empty()) return "There are no choices.";
  const std::string typed = to_lower(word);
  // A name that was shortened or lengthened ("num_series") counts as three slips at most.
  const auto distance = [&](std::string_view name) {
    const bool nested = typed.find(name) != std::string::npos ||
                        (typed.size() > 2 && name.find(typed) != std::string_view::npos);
    const std::size_t edits = edit_distance(typed, name);
    return std::pair(nested ? std::min<std::size_t>(edits, 3) : edits, !nested);
  };
  return printable(fmt::format("Did you mean '{}'? The choices are: {}.",
                               *std::ranges::min_element(known, {}, distance),
                               fmt::join(known, ", ")));
}

}  // namespace shardwise
