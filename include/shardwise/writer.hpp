#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "shardwise/array.hpp"
#include "shardwise/array_set.hpp"
#include "shardwise/execution.hpp"

namespace shardwise {

struct WriterOptions {
  std::uint64_t shard_bytes = std::uint64_t{1} << 30U;
  /// Go on from what the folder holds. Without this or `overwrite`, it must hold no saved array.
  bool append = false;
  /// The first commit replaces what the folder holds.
  bool overwrite = false;
  /// For checking what is there already.
  Execution execution{};
};

/// Appends rows to a folder as they arrive, in bounded memory. After a crash at any moment, the
/// folder opens as of a commit no earlier than the last that returned. It is for one thread at a
/// time, and a second writer of the folder is refused.
class Writer {
 public:
  explicit Writer(const std::string& folder, const WriterOptions& options = {});
  Writer(Writer&&) noexcept;
  Writer& operator=(Writer&&) noexcept;
  /// If it is not closed, this leaves the folder as a crash would.
  ~Writer();

  /// Including those that are not yet committed.
  [[nodiscard]] std::uint64_t rows() const noexcept;
  /// JSON text. It is "{}" until one is committed.
  [[nodiscard]] const std::string& state() const noexcept;

  /// One array, or named ones with as many rows each. The first batch fixes the names, the types
  /// and the shapes of rows. One that differs is refused, and changes nothing. After any other
  /// error, the writer can only be abandoned.
  void append(const ArraySet& batch, const Execution& execution = {});
  /// Makes the rows and the state durable, together.
  void commit();
  void commit(std::string state);

  /// Commits, and leaves what `save` would: in the folder itself, or in a subfolder for each name.
  void close(const Execution& execution = {});
  /// The same, but what has not been committed is dropped.
  void abandon(const Execution& execution = {});

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace shardwise
