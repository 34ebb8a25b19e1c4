#include "storage/inflate.hpp"

#include <cstring>

#include "base/arithmetic.hpp"
#include "base/os/memory.hpp"
#include "base/os/workers.hpp"
#include "base/packing.hpp"
#include "storage/cursors.hpp"
#include "storage/inflate_ahead.hpp"
#include "storage/inflater.hpp"

namespace shardwise {
namespace {

/// Deflate can do no better: two bits for a run of 258 bytes.
constexpr std::uint64_t best_ratio = 1032;
constexpr std::uint64_t step_bytes = MiB;

struct Cursor {
  Cursor(const Source& compressed, std::uint64_t size)
      : inflater(compressed), ahead(compressed, size) {}

  std::uint64_t position = 0;
  Inflater inflater;
  InflateAhead ahead;
};

class Inflated final : public Source {
 public:
  Inflated(std::shared_ptr<const Source> compressed, std::uint64_t size)
      : compressed_(std::move(compressed)), size_(size) {}

  [[nodiscard]] std::string name() const override { return compressed_->name(); }
  [[nodiscard]] std::uint64_t size() const override { return size_; }
  [[nodiscard]] bool sequential() const override { return true; }
  [[nodiscard]] Latency latency() const override { return compressed_->latency(); }

  void pack(Packer& out) const override {
    compressed_->pack(out.put(SourceTag::inflated));
    out.put(size_);
  }

  void read(std::span<const ByteRequest> requests, const Task& task) const override {
    for (const auto& [offset, out] : requests) {
      auto cursor = cursors_.take(offset);
      if (!cursor) cursor = std::make_unique<Cursor>(*compressed_, size_);
      if (cursor->position < offset) {
        const os::Scratch skipped(std::min(step_bytes, offset - cursor->position));
        while (cursor->position < offset) {
          produce(*cursor, {skipped.data(), std::min(step_bytes, offset - cursor->position)}, task);
        }
      }
      for (std::size_t done = 0; done < out.size(); done += step_bytes) {
        produce(*cursor, out.subspan(done, std::min(step_bytes, out.size() - done)), task);
      }
      if (cursor->position < size_) cursors_.park(std::move(cursor));
    }
  }

 private:
  void produce(Cursor& cursor, std::span<std::byte> out, const Task& task) const {
    task.checkpoint();
    while (!out.empty()) {
      const auto ready = cursor.ahead.next(cursor.inflater, cursor.position, out.size(), task);
      if (ready.empty()) break;
      std::memcpy(out.data(), ready.data(), ready.size());
      cursor.position += ready.size();
      out = out.subspan(ready.size());
    }
    const auto count = cursor.inflater.inflate(out, max_size, task);
    if (!count) fail_on(name(), "is damaged: its compressed data is not a valid deflate stream.");
    cursor.position += *count;
    if (*count < out.size()) {
      fail_on(name(), "is damaged: it expands to {} bytes, but the archive says {}.",
              cursor.position, size_);
    }
  }

  std::shared_ptr<const Source> compressed_;
  std::uint64_t size_;
  Cursors<Cursor> cursors_;
};

}  // namespace

std::shared_ptr<const Source> inflate(std::shared_ptr<const Source> compressed,
                                      std::uint64_t size) {
  if (size / best_ratio > compressed->size()) {
    fail_on(compressed->name(), "is damaged: {} compressed bytes cannot expand to {}.",
            compressed->size(), size);
  }
  return std::make_shared<Inflated>(std::move(compressed), size);
}

}  // namespace shardwise
