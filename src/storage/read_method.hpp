#pragma once

#include <span>
#include <string>

#include "base/os/file.hpp"
#include "shardwise/execution.hpp"
#include "storage/source.hpp"

// The ways to read a file other than pread.

namespace shardwise {

/// While this lives, the thread reads files by `method`. A method belongs to one load, while a
/// file's source is shared by every array and view that was made from it.
class ReadingBy {
 public:
  explicit ReadingBy(ReadMethod method);
  ReadingBy(const ReadingBy&) = delete;
  ReadingBy& operator=(const ReadingBy&) = delete;
  ~ReadingBy();

  static ReadMethod current();

 private:
  ReadMethod outer_;
};

/// Throws if the file system has no such reads. `name` is for that message.
os::File open_for_uncached_reads(const std::string& path, const std::string& name);

/// These are false if the file does not have all the bytes.
[[nodiscard]] bool read_uncached(const os::File& file, std::span<const ByteRequest> requests);
[[nodiscard]] bool read_mapped(const os::File& file, std::span<const ByteRequest> requests);

}  // namespace shardwise
