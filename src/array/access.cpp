#include <algorithm>
#include <iterator>

#include "array/array_impl.hpp"

namespace shardwise {

Access combine(const Access& a, const Access& b) {
  std::vector<ElementRange> runs;
  std::ranges::merge(a.sequential, b.sequential, std::back_inserter(runs), {}, &ElementRange::begin,
                     &ElementRange::begin);
  Access both{{},
              std::max(a.batch_rows, b.batch_rows),
              a.files + b.files,
              a.computed || b.computed,
              std::max(a.effort, b.effort),
              a.latency.with(b.latency)};
  for (const ElementRange run : runs) {
    if (both.sequential.empty() || both.sequential.back().end <= run.begin) {
      both.sequential.push_back(run);
    } else {
      both.sequential.back().end = std::max(both.sequential.back().end, run.end);
    }
  }
  return both;
}

}  // namespace shardwise
