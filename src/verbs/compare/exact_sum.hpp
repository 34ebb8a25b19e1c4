#pragma once

#include <cstdint>
#include <vector>

#include "base/packing.hpp"

namespace shardwise {

/// A sum that does not depend on the order of its terms, since none is rounded until the end.
class ExactSum {
 public:
  void add(long double term);
  void add(const ExactSum& other);
  /// Infinite if a term was not finite.
  [[nodiscard]] long double value() const;

  void pack(Packer& out) const { out.put(parts_, overflowed_); }
  void unpack(Unpacker& in) { in.get_into(parts_, overflowed_); }

 private:
  __extension__ using Wide = __int128;

  /// `multiple` times 2**`exponent`.
  struct Part {
    Wide multiple;
    int exponent;
  };

  void add(Part part);

  std::vector<Part> parts_;  ///< By ascending exponent.
  bool overflowed_ = false;
};

}  // namespace shardwise
