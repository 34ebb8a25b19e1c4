#pragma once

#include <array>
#include <cstdint>

#include "shardwise/recipe.hpp"

namespace shardwise::corpus {

/// Which family each row belongs to. Any prefix of the rows has the mix, to within a few rows.
class Interleaving {
 public:
  /// Weights by `Family`, with a positive sum.
  explicit Interleaving(const std::array<double, 3>& mix);

  [[nodiscard]] Family family(std::uint64_t row) const;

 private:
  std::array<std::uint64_t, 3> shares_{};
};

}  // namespace shardwise::corpus
