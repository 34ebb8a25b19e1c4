#include "verbs/compare/hints/glimpse.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "array/array_impl.hpp"
#include "shardwise/views.hpp"
#include "simd/cast.hpp"

namespace shardwise {
namespace {

std::vector<double> centred(std::vector<double> values) {
  const double mean =
      std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  for (double& value : values) value -= mean;
  return values;
}

}  // namespace

bool holds_reals(const Array& array) {
  return simd::can_cast(array.spec().dtype.scalar(), Scalar::float64);
}

std::optional<Shape> swap_last_axes(Shape shape) {
  if (shape.size() < 2) return std::nullopt;
  std::swap(shape.back(), shape[shape.size() - 2]);
  return shape;
}

Array swap_last_axes(const Array& array) {
  std::vector<std::size_t> axes(array.spec().shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes.back(), axes.at(axes.size() - 2));
  return transpose(array, axes);
}

Glimpse::Glimpse(const Array& array, const Task& task) {
  constexpr std::uint64_t most_values = 256;
  if (!holds_reals(array) || array.spec().elements() == 0) return;
  values_.resize(std::min(array.spec().elements(), most_values));
  cast(array, Scalar::float64, Overflow::allow)
      .impl()
      .read_one({0, values_.size()}, reinterpret_cast<std::byte*>(values_.data()), task);
  std::ranges::replace_if(
      values_, [](double value) { return !std::isfinite(value); }, 0);
}

double Glimpse::distance_to(const Glimpse& other) const {
  if (values_.size() != other.values_.size()) return 1;
  if (*this == other) return 0;
  // Values with a large mean in common point the same way without being related, so the means go.
  const std::vector<double> ours = centred(values_);
  const std::vector<double> theirs = centred(other.values_);
  const auto dot = [](const auto& a, const auto& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  const auto alignment = [&](const auto& a, const auto& b) {
    const double cosine = dot(a, b) / (std::sqrt(dot(a, a)) * std::sqrt(dot(b, b)));
    return std::isfinite(cosine) ? std::abs(cosine) : 0;
  };
  const double least = std::min(alignment(values_, other.values_), alignment(ours, theirs));
  if (least == 0) return 1;
  // Of two arrays in the same direction, the one with the same scale is the nearer.
  const double ratio = std::sqrt(dot(ours, ours) / dot(theirs, theirs));
  return std::min(1.0, 1 - least + (1 - std::min(ratio, 1 / ratio)) / 100);
}

bool Glimpse::is_constant() const {
  return std::ranges::adjacent_find(values_, std::not_equal_to()) == values_.end();
}

}  // namespace shardwise
