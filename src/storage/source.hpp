#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/task.hpp"
#include "storage/latency.hpp"

namespace shardwise {

class Packer;

struct ByteRequest {
  std::uint64_t offset = 0;
  std::span<std::byte> out;

  [[nodiscard]] std::uint64_t first() const { return offset; }
  [[nodiscard]] std::uint64_t past() const { return offset + out.size(); }
};

/// Bytes of a known size that any thread may read at any offset.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  /// As the user would write it.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::uint64_t size() const = 0;
  /// True if reaching an offset costs as much as reading up to it.
  [[nodiscard]] virtual bool sequential() const { return false; }
  [[nodiscard]] virtual Latency latency() const { return {}; }
  /// Fills every request exactly, or throws. The requests lie within `size()`. They come in one
  /// batch so that a file is opened once for all of them.
  virtual void read(std::span<const ByteRequest> requests, const Task& task) const = 0;
  /// Writes what another process needs to read the same bytes, or throws.
  virtual void pack(Packer& out) const;

  void read_at(std::uint64_t offset, std::span<std::byte> out, const Task& task = {}) const;
  /// For parsers: this one checks the range, and says that the source is cut short.
  [[nodiscard]] std::string read_text(std::uint64_t offset, std::uint64_t length,
                                      const Task& task = {}) const;
};

/// For parsers, which read a header and know of no task: every read is part of this one.
class ReadsOfTask final : public Source {
 public:
  ReadsOfTask(std::shared_ptr<const Source> source, const Task& task)
      : source_(std::move(source)), task_(task) {}

  [[nodiscard]] std::string name() const override { return source_->name(); }
  [[nodiscard]] std::uint64_t size() const override { return source_->size(); }
  void read(std::span<const ByteRequest> requests, const Task& /*none*/) const override {
    source_->read(requests, task_);
  }

 private:
  std::shared_ptr<const Source> source_;
  Task task_;
};

}  // namespace shardwise
