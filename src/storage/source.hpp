#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/task.hpp"
#include "shardwise/execution.hpp"

namespace shardwise {

/// What each read costs besides its bytes, put as the sizes that follow from that. The defaults are
/// those of a system call.
struct Latency {
  /// A read, or a batch of scattered ones, should be at least this large.
  std::uint64_t read_bytes = 256 * KiB;
  /// Up to this many unwanted bytes cost less than another read. It is 0 for a source that joins
  /// neighbouring reads itself.
  std::uint64_t gap_bytes = 2 * KiB;
  /// If reads wait and take no processor: how many should be under way at once. Otherwise 0.
  unsigned waiting_reads = 0;
  /// Going back costs far more than going on, as in a stream that must then start again.
  bool wants_order = false;
  /// Only the thread that called the verb may read, since it may hold a lock that a read takes.
  bool needs_caller = false;

  friend bool operator==(const Latency&, const Latency&) = default;

  /// What suits both.
  [[nodiscard]] Latency with(const Latency& other) const {
    return {std::max(read_bytes, other.read_bytes), std::min(gap_bytes, other.gap_bytes),
            std::max(waiting_reads, other.waiting_reads), wants_order || other.wants_order,
            needs_caller || other.needs_caller};
  }

  /// A number of threads that the user chose is kept.
  [[nodiscard]] Execution with_threads(Execution execution) const {
    if (execution.threads == 0) execution.threads = waiting_reads;
    return execution;
  }
};

/// Large enough for the transfer to take longer than the round trip, and for a quota of requests to
/// go far.
inline constexpr Latency network_latency{4 * MiB, 0, 16};

/// In a mapping, copying this gap takes as long as describing another read.
inline constexpr Latency mapped_latency{.gap_bytes = 256};

class Packer;

using ByteRange = Range<struct SourceByteTag>;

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
  /// A hint that these ranges, which ascend, will soon be read and are likely not to be cached.
  virtual void announce(std::span<const ByteRange> /*ranges*/) const {}
  /// All the bytes, if reading them is only a copy from a mapping. Throws as a read would.
  [[nodiscard]] virtual const std::byte* mapped() const { return nullptr; }
  /// Writes what another process needs to read the same bytes, or throws.
  virtual void pack(Packer& out) const;
  /// The same bytes with no test of a CRC. Null if it has none.
  [[nodiscard]] virtual std::shared_ptr<const Source> unchecked() const { return nullptr; }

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

/// A named part of another source: a member of an archive.
class Window final : public Source {
 public:
  /// Throws if `whole` ends before the part does.
  Window(std::shared_ptr<const Source> whole, std::string name, std::uint64_t offset,
         std::uint64_t size);

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::uint64_t size() const override { return size_; }
  [[nodiscard]] Latency latency() const override { return whole_->latency(); }
  void pack(Packer& out) const override;
  [[nodiscard]] std::shared_ptr<const Source> unchecked() const override;
  void read(std::span<const ByteRequest> requests, const Task& task) const override;
  void announce(std::span<const ByteRange> ranges) const override;
  [[nodiscard]] const std::byte* mapped() const override;

  [[nodiscard]] const std::shared_ptr<const Source>& whole() const { return whole_; }
  [[nodiscard]] std::uint64_t offset() const { return offset_; }

 private:
  std::shared_ptr<const Source> whole_;
  std::string name_;
  std::uint64_t offset_;
  std::uint64_t size_;
};

class MemorySource final : public Source {
 public:
  MemorySource(std::string name, std::span<const std::byte> bytes,
               std::shared_ptr<const void> owner = {})
      : name_(std::move(name)), bytes_(bytes), owner_(std::move(owner)) {}

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::uint64_t size() const override { return bytes_.size(); }
  void read(std::span<const ByteRequest> requests, const Task& /*task*/) const override {
    for (const auto& [offset, out] : requests) {
      if (!out.empty()) std::memcpy(out.data(), &bytes_[offset], out.size());
    }
  }

 private:
  std::string name_;
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace shardwise
