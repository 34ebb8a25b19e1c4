#pragma once

#include <optional>
#include <vector>

#include "verbs/compare/pairing.hpp"

namespace shardwise {

/// The arrays of two sets, matched by name. It refers to the options.
class Matching {
 public:
  Matching(const ArraySet& actual, const ArraySet& expected, const CompareOptions& options);

  [[nodiscard]] std::size_t size() const { return matches_.size(); }
  [[nodiscard]] PairOptions options(std::size_t i) const;
  /// Opens both arrays of every match.
  [[nodiscard]] std::vector<std::optional<Pairing>> pair_all() const;
  /// Several threads may call this, each for its own `i`.
  void record(std::size_t i, ArrayComparison result);

  /// Once every result is recorded.
  Comparison finish();

 private:
  struct Match {
    std::size_t actual;
    std::size_t expected;
    const Tolerance* tolerance;
  };

  void match_names();
  void choose_tolerances();

  ArraySet actual_;
  ArraySet expected_;
  const CompareOptions& options_;
  std::vector<Match> matches_;
  Comparison comparison_;
};

}  // namespace shardwise
