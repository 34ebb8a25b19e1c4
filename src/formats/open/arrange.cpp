#include "formats/open/arrange.hpp"

#include "array/array_impl.hpp"
#include "array/index.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "shardwise/views.hpp"

namespace shardwise {
namespace {

Array join_along_axis(std::span<const Part> parts, std::vector<Header> headers,
                      const OpenOptions& options, StoredAs stored_as) {
  std::vector<Array> arrays = join_each_folder(parts, std::move(headers), options, stored_as);
  const Array::Impl& first = arrays.front().impl();
  const auto axes = static_cast<std::int64_t>(first.spec().shape.size()) + (options.stack ? 1 : 0);
  const std::int64_t given = options.axis.value_or(0);
  if (given < -axes || given >= axes) {
    fail_on(first.name(), "has shape {}, so it cannot be {} along axis {}.",
            format_shape(first.spec().shape), options.stack ? "stacked" : "joined", given);
  }
  const auto axis = static_cast<std::size_t>(given < 0 ? given + axes : given);
  return options.stack ? stack(std::move(arrays), axis) : concatenate(std::move(arrays), axis);
}

}  // namespace

bool joins_rows(const OpenOptions& options, const Shape& shape) {
  const std::int64_t given = options.axis.value_or(0);
  return !options.stack && (given == 0 || given == -std::ssize(shape));
}

Array arrange(std::span<const Part> parts, std::vector<Header> headers, const OpenOptions& options,
              StoredAs stored_as) {
  Array whole = !joins_rows(options, headers.front().stored.layout.shape)
                    ? join_along_axis(parts, std::move(headers), options, stored_as)
                    : join(parts, std::move(headers), options, stored_as);
  if (!options.select) return whole;
  const std::string problem =
      fmt::format("has shape {}, from which {} cannot be selected",
                  format_shape(whole.spec().shape), excerpt(*options.select));
  auto [elements, shape] = within(whole.impl().name(), problem,
                                  [&] { return apply_index(whole, parse_index(*options.select)); });
  return reshape(elements, std::move(shape));
}

}  // namespace shardwise
