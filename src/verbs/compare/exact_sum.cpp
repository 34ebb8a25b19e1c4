#include "verbs/compare/exact_sum.hpp"

#include <algorithm>
#include <cmath>

namespace shardwise {

// A term keeps 53 bits, and is shifted by up to 15 so that nearby exponents share a part. That
// leaves room for 2**59 terms.
void ExactSum::add(long double term) {
  if (term == 0) return;
  if (!std::isfinite(term)) {
    overflowed_ = true;
    return;
  }
  int exponent = 0;
  const auto narrow = static_cast<double>(term);
  const double fraction = std::isnormal(narrow) ? std::frexp(narrow, &exponent)
                                                : static_cast<double>(std::frexp(term, &exponent));
  const auto digits = static_cast<std::int64_t>(fraction * 0x1p53);
  exponent -= 53;
  const int shift = exponent & 15;
  add(Part{Wide{digits} * (1 << shift), exponent - shift});
}

void ExactSum::add(const ExactSum& other) {
  for (const Part& part : other.parts_) add(part);
  overflowed_ = overflowed_ || other.overflowed_;
}

void ExactSum::add(Part part) {
  const auto place = std::ranges::lower_bound(parts_, part.exponent, {}, &Part::exponent);
  if (place != parts_.end() && place->exponent == part.exponent) {
    place->multiple += part.multiple;
  } else {
    parts_.insert(place, part);
  }
}

long double ExactSum::value() const {
  if (overflowed_) return HUGE_VALL;
  long double total = 0;
  for (const Part& part : parts_) {
    total += std::ldexp(static_cast<long double>(part.multiple), part.exponent);
  }
  return total;
}

}  // namespace shardwise
