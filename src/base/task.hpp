#pragma once

#include <cstddef>
#include <cstdint>

#include "shardwise/execution.hpp"

namespace shardwise {
namespace os {
class Job;
}
class Lookahead;
class Stretches;

/// What a piece of work takes down to every read: whether it is still wanted, how many threads it
/// may use, and how files are to be read. Any thread may use it until the loop that made it
/// returns. By default it never stops.
class Task {
 public:
  Task() = default;
  Task(os::Job& job, std::size_t index, ReadMethod method)
      : job_(&job), index_(index), read_method_(method) {}

  /// Records `done` more units of progress, and throws if the work should stop. Code that runs for
  /// long calls it now and then.
  void checkpoint(std::uint64_t done = 0) const;
  /// How many it may keep busy, its own included. That is more than 1 only if there are too few
  /// tasks to use all that were allowed.
  [[nodiscard]] unsigned threads() const;
  [[nodiscard]] ReadMethod read_method() const { return read_method_; }
  /// Set while a worker goes through many small arrays.
  [[nodiscard]] Lookahead* lookahead() const { return lookahead_; }
  [[nodiscard]] Task with(Lookahead* lookahead) const {
    Task task = *this;
    task.lookahead_ = lookahead;
    return task;
  }
  /// Set while a worker goes through the tiles of an array, and for that worker alone.
  [[nodiscard]] Stretches* stretches() const { return stretches_; }
  [[nodiscard]] Task with(Stretches& stretches) const {
    Task task = *this;
    task.stretches_ = &stretches;
    return task;
  }

 private:
  friend class os::Job;

  os::Job* job_ = nullptr;
  std::size_t index_ = 0;
  ReadMethod read_method_ = ReadMethod::pread;
  Lookahead* lookahead_ = nullptr;
  Stretches* stretches_ = nullptr;
};

}  // namespace shardwise
