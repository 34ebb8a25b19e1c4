#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "verbs/compare/noise.hpp"
#include "verbs/compare/pairing.hpp"

namespace shardwise {

/// The arrays of two sets, matched by name. It refers to the options.
class Matching {
 public:
  /// Does what `compare_all` does, perhaps on many ranks. Each pairing comes with its options.
  using Comparer = std::function<void(std::span<std::optional<Pairing>>,
                                      std::span<const PairOptions>, const RecordResult&)>;

  struct Match {
    std::string name;
    /// Positions in the two sets.
    std::size_t actual;
    std::size_t expected;
    /// One that was given for this name.
    const Tolerance* own_tolerance = nullptr;
  };

  Matching(const ArraySet& actual, const ArraySet& expected, const CompareOptions& options);

  /// The sets, as the options choose and change them.
  [[nodiscard]] const ArraySet& actual() const { return actual_; }
  [[nodiscard]] const ArraySet& expected() const { return expected_; }
  [[nodiscard]] const std::vector<Match>& matches() const { return matches_; }
  /// Leaves the other matches out of every later run.
  void keep_only(const std::function<bool(const Match&)>& is_wanted);

  /// How many times `run` calls its comparer.
  static int rounds(bool has_baseline) { return has_baseline ? 4 : 1; }
  [[nodiscard]] Comparison run(const Comparer& comparer) const;
  /// In this process.
  [[nodiscard]] Comparison run() const;

 private:
  void choose_tolerances();
  [[nodiscard]] std::vector<std::optional<Noise>> measure_noise(const Comparer& comparer) const;

  ArraySet actual_;
  ArraySet expected_;
  const CompareOptions& options_;
  std::vector<Match> matches_;
  /// All that is known before any array is read.
  Comparison outline_;
};

}  // namespace shardwise
