#include "shardwise/dtype.hpp"

#include <utility>

#include "array/descr.hpp"
#include "base/fail.hpp"
#include "base/scalars.hpp"

namespace shardwise {

DType::DType(Scalar scalar) : scalar_(scalar), itemsize_(info(scalar).size) {
  if (scalar == Scalar::opaque) fail("an opaque dtype must be made by DType::parse.");
}

DType::DType(std::size_t itemsize, std::string opaque_name)
    : scalar_(Scalar::opaque), itemsize_(itemsize), opaque_name_(std::move(opaque_name)) {}

DType DType::parse(std::string_view text) { return parse_stored_type(text).dtype; }

std::string DType::name() const {
  return scalar_ == Scalar::opaque ? opaque_name_ : std::string(info(scalar_).name);
}

}  // namespace shardwise
