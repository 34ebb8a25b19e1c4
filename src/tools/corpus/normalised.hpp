#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "formats/corpus/layout.hpp"
#include "shardwise/array.hpp"
#include "shardwise/execution.hpp"

namespace shardwise::corpus {

/// Rows in the form in which they are stored: `(row - mean) / deviation` as float16.
struct NormalisedRows {
  std::uint64_t length = 0;
  std::vector<Half> payload{};
  std::vector<float> means{};
  std::vector<float> deviations{};

  [[nodiscard]] std::span<const Half> row(std::size_t index) const {
    return std::span(payload).subspan(index * length, length);
  }
  /// Whether the row failed to factorise.
  [[nodiscard]] bool failed(std::size_t index) const { return std::isnan(means[index]); }
};

/// Generates and normalises a recipe's rows in parallel.
NormalisedRows normalise(const Array& rows, const Execution& execution);

}  // namespace shardwise::corpus
