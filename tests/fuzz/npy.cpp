// An .npy file. What is read is written again, and must come back the same.

#include "formats/npy.hpp"

#include "harness.hpp"

namespace shardwise::fuzz {

void check(std::string_view input) {
  const auto source = source_of(input);
  const auto layout = unless_refused([&] { return read_npy_header(*source); });
  if (!layout) return;
  require(layout->offset <= input.size());
  const auto elements = unless_refused([&] { return read_elements({source, *layout}); });
  if (!elements || !*elements) return;
  require(layout->offset + (*elements)->size() <= input.size());

  const ArraySpec spec{layout->type.dtype, layout->shape};
  const std::string file = make_npy_header(spec) + **elements;
  const auto copy = source_of(file);
  const Layout again = read_npy_header(*copy);
  require(ArraySpec{again.type.dtype, again.shape} == spec);
  require(read_elements({copy, again}) == *elements);
}

}  // namespace shardwise::fuzz
