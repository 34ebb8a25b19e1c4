#include "verbs/batches/samples.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "array/array_impl.hpp"
#include "array/strided.hpp"
#include "base/arithmetic.hpp"
#include "base/text.hpp"
#include "shardwise/views.hpp"

namespace shardwise {
namespace {

/// A view with one sample in each row.
Array as_samples(const Array& array, const BatchOptions& options) {
  const Array::Impl& whole = array.impl();
  Shape shape = whole.spec().shape;
  if (shape.empty()) fail_on(whole.name(), "has shape (): a 0-d array has no rows.");
  const std::uint64_t rows = shape.front();
  if (rows == 0) fail_on(whole.name(), "has no rows to make batches of.");
  if (!options.window) return array;

  const std::uint64_t window = *options.window;
  if (rows < window) {
    fail_on(whole.name(), "has {} rows, which is too few for a window of {}.{}", rows, window,
            shape.size() > 1 ? "\nWindows run along the first axis. To cut them from all the "
                               "values, pass the array's .view.reshape(-1)."
                             : "");
  }
  const std::uint64_t stride = std::min(options.stride.value_or(window), rows);
  const std::uint64_t count = (rows - window) / stride + 1;
  const std::uint64_t width = whole.row_elements();
  const Array lines =
      strided(array, 0, {count, window * width}, {static_cast<std::int64_t>(stride * width), 1});
  shape.front() = window;
  shape.insert(shape.begin(), count);
  return reshape(lines, std::move(shape));
}

/// The source's arrays, in the order of the first source's names.
std::vector<Array> aligned_arrays(const ArraySet& source, const ArraySet& first) {
  const std::vector<std::string>& names = source.names();
  if (names.empty()) fail("{} has no arrays to make batches of.", source.label());
  if (source.is_named() != first.is_named() || !std::ranges::is_permutation(names, first.names())) {
    const auto held = [](const ArraySet& set) {
      return set.is_named() ? fmt::format("the names {}", set.names()) : "one array with no name";
    };
    fail("{} has {}, but {} has {}.\nThe sources of a mixture must have the same names.",
         source.label(), held(source), first.label(), held(first));
  }
  const std::vector<Array> arrays = source.arrays();
  std::vector<Array> ordered;
  for (const std::string& name : first.names()) {
    const Array& array =
        arrays[static_cast<std::size_t>(std::ranges::find(names, name) - names.begin())];
    if (array.spec().rows() != arrays.front().spec().rows()) {
      fail(
          "In {}, '{}' has {} rows, but '{}' has {}.\nArrays that are batched together must have "
          "equally many.",
          source.label(), name, array.spec().rows(), names.front(), arrays.front().spec().rows());
    }
    ordered.push_back(array);
  }
  return ordered;
}

bool has_checksums(const Array& array) {
  std::vector<CheckedRange> found;
  if (array.spec().elements() > 0) array.impl().find_checks(array.impl().all(), found);
  return !found.empty();
}

void require_mixable(const Array::Impl& own, const Array::Impl& first) {
  if (own.spec().dtype != first.spec().dtype) {
    fail_on(own.name(), "has dtype {}, but {} has {}.\nTo mix them, open both with one dtype=.",
            own.spec().dtype.name(), first.name(), first.spec().dtype.name());
  }
  const auto sample = [](const Array::Impl& array) {
    return Shape(array.spec().shape.begin() + 1, array.spec().shape.end());
  };
  if (sample(own) == sample(first)) return;
  fail_on(own.name(), "has samples of shape {}, but {} has {}.\nA batch has only one shape.",
          format_shape(sample(own)), first.name(), format_shape(sample(first)));
}

}  // namespace

SampleTable sample_table(const std::vector<ArraySet>& sources, const BatchOptions& options) {
  SampleTable table;
  std::vector<std::vector<Array>> parts(sources.front().names().size());
  std::uint64_t rows = 0;
  for (const ArraySet& source : sources) {
    const std::vector<Array> arrays = aligned_arrays(source, sources.front());
    std::ranges::copy_if(arrays, std::back_inserter(table.checked.emplace_back()), has_checksums);
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      parts[i].push_back(as_samples(arrays[i], options));
      require_mixable(parts[i].back().impl(), parts[i].front().impl());
    }
    table.sources.push_back({rows, checked_add(rows, parts.front().back().spec().rows())});
    rows = table.sources.back().end;
  }
  for (std::vector<Array>& column : parts)
    table.columns.push_back(column.size() == 1 ? column.front() : concatenate(std::move(column)));
  return table;
}

}  // namespace shardwise
