#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "shardwise/recipe.hpp"

namespace shardwise::corpus {

/// Which family each row belongs to. Any prefix of the rows has the mix, to within a few rows.
class Interleaving {
 public:
  /// Weights by `Family`, with a positive sum.
  explicit Interleaving(std::span<const double> mix);

  [[nodiscard]] Family family(std::uint64_t row) const;

 private:
  std::vector<std::uint64_t> shares_;
  std::uint64_t total_ = 0;
};

}  // namespace shardwise::corpus
