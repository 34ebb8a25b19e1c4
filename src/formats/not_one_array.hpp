#pragma once

#include <string>

#include "shardwise/error.hpp"

namespace shardwise {

/// One array was asked of a source that may be a set. A verb that takes either tries that next.
class NotOneArray : public Error {
 public:
  /// The message is "OBJECT PREDICATE".
  NotOneArray(const std::string& object, const std::string& predicate,
              ErrorKind kind = ErrorKind::invalid)
      : Error(kind, object + ' ' + predicate, object) {}
};

}  // namespace shardwise
