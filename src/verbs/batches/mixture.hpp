#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace shardwise {

/// Deals the samples 0, 1, 2, ... to sources by their weights, such that any sample's source is
/// found directly. Users resume by this order, so it is frozen. docs/batches.md defines it.
///
/// The sources are the leaves of a Huffman tree. Of the first n samples that reach a fork, one
/// branch gets its share of n, rounded, and the other the rest. A rounding moves a leaf by at most
/// half its share of that branch, and weights grow towards the root at least as 1, 1, 2, 3, 5, ...
/// So every source is always within 1.7 samples of its share, however many there are.
class Mixture {
 public:
  struct Draw {
    std::size_t source;
    /// How many samples it gave before this one.
    std::uint64_t number;
  };

  /// Throws unless they are finite, none is negative, and one is above 0.
  explicit Mixture(std::span<const double> weights);

  [[nodiscard]] Draw draw(std::uint64_t sample) const;
  /// How many of the first `samples` each source gives.
  [[nodiscard]] std::vector<std::uint64_t> counts(std::uint64_t samples) const;
  [[nodiscard]] bool uses(std::size_t source) const { return nodes_[source].weight > 0; }

 private:
  struct Node {
    std::uint64_t weight;
    std::size_t lighter = 0;
    std::size_t heavier = 0;
  };
  [[nodiscard]] std::uint64_t to_lighter(const Node& fork, std::uint64_t samples) const;

  std::size_t sources_;
  /// The sources, and then the forks, each after its branches.
  std::vector<Node> nodes_;
  std::size_t root_ = 0;
};

}  // namespace shardwise
