#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "storage/source.hpp"

namespace shardwise {

/// Lets the small members of an archive share reads. Once a member follows the last one that was
/// read, the read brings the bytes after it too, and more each time. So a run of thousands costs a
/// few reads, while members that lie apart cost only their own bytes.
class Lookahead {
 public:
  /// False, and nothing is done, if the request is large enough to be a read of its own.
  bool serve(const std::shared_ptr<const Source>& archive, const ByteRequest& request,
             const Task& task);

 private:
  struct Held {
    std::shared_ptr<const Source> archive;
    std::uint64_t offset = 0;
    std::vector<std::byte> bytes;
  };

  std::mutex mutex_;
  /// The most recently used first. A comparison reads two archives in step.
  std::array<Held, 2> held_;
};

}  // namespace shardwise
