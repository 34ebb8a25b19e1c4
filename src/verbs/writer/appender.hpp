#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/os/journal.hpp"
#include "formats/growth.hpp"
#include "verbs/writer/running_digest.hpp"

namespace shardwise {

/// Adds rows to one of a writer's arrays: it writes the hidden shards, and keeps the array's entry
/// in `growth` true. A published shard is never touched, since readers may have it open.
class Appender {
 public:
  /// It refers to both. If the array has files, it reads what it needs to go on from them.
  Appender(Growth& growth, std::size_t index, os::Journal& journal, std::uint64_t shard_bytes,
           const Execution& execution);

  void append(const Array& rows, const Task& task);
  /// Hands all to the journal, and brings the digest up to date. Returns the first file that may
  /// have changed since the last call.
  std::size_t flush();

 private:
  [[nodiscard]] GrowingArray& array() const { return growth_.arrays[index_]; }
  void resume(const Execution& execution);
  void begin_shard();
  void add(std::span<const std::byte> bytes);
  void write(std::span<const std::byte> bytes);
  void end_writes();

  Growth& growth_;
  std::size_t index_;
  os::Journal& journal_;
  std::uint64_t shard_bytes_;
  std::vector<Patch> to_canonical_;
  RunningDigest digest_;
  /// Small batches wait here, to be written together.
  std::vector<std::byte> waiting_;
  /// Of the last hidden shard: its name, where its next byte goes, and how many more rows it takes.
  std::string file_;
  std::uint64_t offset_ = 0;
  std::uint64_t room_ = 0;
  std::size_t first_changed_ = 0;
};

}  // namespace shardwise
