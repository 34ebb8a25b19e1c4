#pragma once

#include <optional>
#include <vector>

#include "base/task.hpp"
#include "shardwise/array.hpp"

namespace shardwise {

/// The first few values of an array. They tell cheaply which guesses deserve a full test.
class Glimpse {
 public:
  /// It is empty unless the array holds real numbers.
  Glimpse(const Array& array, const Task& task);

  /// From 0, for the same values, to 1, for unrelated ones. A constant factor adds almost nothing.
  [[nodiscard]] double distance_to(const Glimpse& other) const;
  [[nodiscard]] bool resembles(const Glimpse& other) const { return distance_to(other) < 0.05; }
  [[nodiscard]] bool is_constant() const;

  friend bool operator==(const Glimpse&, const Glimpse&) = default;

 private:
  std::vector<double> values_;
};

[[nodiscard]] bool holds_reals(const Array& array);
/// Empty if there are fewer than two axes.
std::optional<Shape> swap_last_axes(Shape shape);
/// It must have two.
Array swap_last_axes(const Array& array);

}  // namespace shardwise
