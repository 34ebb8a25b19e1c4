#pragma once

#include <optional>
#include <span>
#include <vector>
#include "base/os/memory.hpp"
#include "simd/screen.hpp"
#include "verbs/compare/rule.hpp"
#include "verbs/compare/tally.hpp"

// Where in an array the errors lie.

namespace shardwise {

/// Up to `simd::error_block` elements of each side, in their own types.
struct Block {
  const std::byte* actual;
  const std::byte* expected;
  std::size_t count;
  /// The position of the first in the array.
  std::uint64_t start;
};

/// A block's errors. The sign bit marks a mismatch, and one that is not finite is -infinity.
struct Measured {
  /// Empty if none of them needs to be located.
  std::span<double> errors;
  std::size_t mismatches = 0;
  /// No error is larger.
  double largest = 0;
};

/// Decides which elements of a block match, and adds its figures to a tally.
class Measurer {
 public:
  /// A map needs every error.
  Measurer(const Rule& rule, Tally& tally, bool is_for_map);

  /// The result is good until the next call.
  Measured measure(const Block& block);

 private:
  /// Both sides in one type.
  struct Common {
    Scalar real;
    const std::byte* actual;
    const std::byte* expected;
  };

  struct SetAside {
    std::size_t position;
    bool matches;
  };

  Measured measure_numbers(const Block& block);
  /// Empty if float32 cannot be trusted with the block.
  std::optional<Measured> measure_narrow_floats(const Block& block);
  /// Whether the block's errors, one by one, would add nothing to what the tally has.
  [[nodiscard]] bool is_settled(const Block& block, const simd::Screened& screened) const;
  /// Empty if float64 cannot be trusted with the block.
  std::optional<Measured> measure_in_vectors(const Block& block);
  Measured measure_one_by_one(const Block& block);
  [[nodiscard]] simd::ErrorSums pass_over(const Common& common, std::size_t count) const;
  /// Notes the largest relative error and excess.
  Measured keep_records(const simd::ErrorSums& sums, std::size_t count);
  void add_sums(const simd::BlockSums& sums);
  Common convert(const Block& block, Scalar real, bool must_copy);
  /// Puts zeros in place of the pairs that are not both finite.
  template <class Real>
  void set_aside_nonfinite(std::size_t count);
  std::uint64_t count_steps(const Block& block, const Common& common);
  void forgive_steps(const Block& block, std::uint64_t most_steps, Measured& measured);
  void compare_bits(const Block& block, Measured& measured) const;

  [[nodiscard]] std::byte* buffer(std::size_t which) const;
  [[nodiscard]] std::span<double> errors(std::size_t count) const;

  const Rule& rule_;
  Tally& tally_;
  os::Scratch scratch_;
  bool is_for_map_;
  bool is_calm_ = false;
  std::vector<SetAside> set_aside_;
  std::array<std::uint64_t, 2> nan_{};
  std::array<std::uint64_t, 2> inf_{};
};

/// The layout of a map of at most `cells` cells, with none filled in.
ErrorMap plan_map(const Shape& shape, std::uint64_t cells);

/// Notes the block's first mismatch and its worst elements, and draws it if the map has a layout.
void locate_errors(const Rule& rule, const Block& block, const Measured& measured,
                   const ErrorMap& map, Tally& tally);

}  // namespace shardwise
