#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/os/memory.hpp"
#include "random/splitmix.hpp"
#include "tools/corpus/synth/draws.hpp"
#include "tools/corpus/synth/parameters.hpp"

// What families and stages are written with. Each draw is a statement of its own, since C++ leaves
// the order within an expression open.

namespace shardwise::corpus {

inline double draw(Draws& draws, Range range) { return draws.uniform(range.low, range.high); }
inline std::uint64_t draw(Draws& draws, Counts counts) {
  return draws.integer(counts.least, counts.most + 1);
}
inline bool happens(Draws& draws, double chance) { return draws.uniform(0, 1) < chance; }
inline double draw_sign(Draws& draws) { return draws.integer(0, 2) == 0 ? -1 : 1; }

/// Uninitialised values: clearing them would cost as much as a stage that uses them.
class RowBuffer : public std::span<double> {
 public:
  explicit RowBuffer(std::size_t count) : memory_(count * sizeof(double)) {
    span::operator=({reinterpret_cast<double*>(memory_.data()), count});
  }

 private:
  os::Scratch memory_;
};

/// Cheap draws by the thousand, from a SplitMix64 that a row's own draws have seeded.
class QuickDraws {
 public:
  explicit QuickDraws(Draws& draws) : key_(draws.integer(0, UINT64_MAX)) {}

  /// From [0, 1).
  double uniform() {
    return static_cast<double>(static_cast<std::int64_t>(splitmix(key_, drawn_++) >> 11)) * 0x1p-53;
  }

 private:
  std::uint64_t key_;
  std::uint64_t drawn_ = 0;
};

class SpectralGp;

/// A row of version 2 that is being drawn.
class Row {
 public:
  /// A key is looked for in `table`, and then in the table "shared". `formula` may be null.
  Row(const Parameters& recipe, std::string_view table, Draws& source, const SpectralGp& sampler,
      std::span<double> out, std::string* formula);

  [[nodiscard]] Range setting(std::string_view key) const;
  [[nodiscard]] bool happens(std::string_view key) const;
  [[nodiscard]] double uniform(std::string_view key) const;
  [[nodiscard]] double log_uniform(std::string_view key) const;
  [[nodiscard]] double normal() const;
  /// The steps, in order, at which something happens about `rate` times a step.
  [[nodiscard]] std::vector<std::size_t> events(double rate) const;

  [[nodiscard]] bool is_described() const { return formula_ != nullptr; }
  /// Adds to the formula, after `joint` unless it is the first part.
  template <class... Args>
  void note(std::string_view joint, fmt::format_string<Args...> part, Args&&... args) const {
    if (formula_ == nullptr) return;
    if (!formula_->empty()) *formula_ += joint;
    *formula_ += fmt::format(part, std::forward<Args>(args)...);
  }

  // NOLINTBEGIN(misc-non-private-member-variables-in-classes): they cannot be changed
  const Parameters& parameters;
  Draws& draws;
  const SpectralGp& gp;
  const std::span<double> values;
  // NOLINTEND(misc-non-private-member-variables-in-classes)

 private:
  std::vector<const Settings*> tables_;
  std::string* formula_;
};

}  // namespace shardwise::corpus
