#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "verbs/compare/arrays.hpp"
#include "verbs/compare/tally.hpp"
#include "verbs/plan.hpp"

namespace shardwise {

/// Two arrays, ready to be compared in as many parts as the caller likes.
class Pairing {
 public:
  Pairing(const Array& actual, const Array& expected, const PairOptions& options);

  /// The rows that both have.
  [[nodiscard]] const Array& actual() const { return actual_; }
  [[nodiscard]] const Array& expected() const { return expected_; }
  [[nodiscard]] const std::optional<std::string>& why_not_compared() const {
    return result_.reason;
  }
  /// How many there are to compare: none if the arrays cannot be compared.
  [[nodiscard]] std::uint64_t rows() const { return result_.reason ? 0 : actual_.spec().rows(); }

  /// The elements that stand for these rows. A block's sums are rounded, so blocks lie in the same
  /// places however the work is cut, and a cut within one moves to its end.
  [[nodiscard]] ElementRange elements_of(RowRange rows) const;
  /// What the planner should know of reading these rows of both arrays in step.
  [[nodiscard]] ArrayCosts costs(RowRange rows) const;
  /// Adds the elements that stand for `tile` to `total`, which `mutex` guards.
  void add_tile(ElementRange tile, const Task& task, Tally& total, std::mutex& mutex) const;
  /// From the tally of all the rows. Only that knows the array's scale. If the scale lowers the
  /// default `atol` below some error, there is no result yet: the pairing takes the lower `atol`,
  /// and its rows must be tallied again.
  [[nodiscard]] std::optional<ArrayComparison> conclude(const Tally& tally);

 private:
  [[nodiscard]] std::uint64_t on_boundary(std::uint64_t position) const;

  Array actual_;
  Array expected_;
  Rule rule_;
  ArrayComparison result_;
};

struct PairedRows {
  const Pairing* pairing;
  RowRange rows;
};

/// Tallies all the parts in one plan. The worker that ends a part calls `done` with its position
/// and its tally, after which that pairing is not used again for it.
void tally_all(std::span<const PairedRows> parts, const Execution& execution,
               const std::function<void(std::size_t, const Tally&)>& done);

/// Takes a pairing's position and its result. Several threads may call it at once.
using RecordResult = std::function<void(std::size_t, ArrayComparison)>;

/// Compares all the rows of every pairing that is there, and drops each once it has its result.
void compare_all(std::span<std::optional<Pairing>> pairings, const Execution& execution,
                 const RecordResult& record);

}  // namespace shardwise
