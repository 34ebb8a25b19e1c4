#include "storage/inflate.hpp"

#include <isa-l/igzip_lib.h>

#include <vector>

#include "base/arithmetic.hpp"
#include "base/os/memory.hpp"
#include "base/os/workers.hpp"
#include "base/packing.hpp"
#include "storage/cursors.hpp"

namespace shardwise {
namespace {

/// Deflate can do no better: two bits for a run of 258 bytes.
constexpr std::uint64_t best_ratio = 1032;
constexpr std::uint64_t step_bytes = MiB;

/// A place in the stream, and all that is needed to go on from there.
struct Cursor {
  Cursor() { isal_inflate_init(&state); }

  std::uint64_t position = 0;
  /// How much of the compressed stream has been fetched. The last of it is in `input`.
  std::uint64_t fetched = 0;
  std::vector<std::byte> input;
  inflate_state state;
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
      if (!cursor) cursor = std::make_unique<Cursor>();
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
    inflate_state& state = cursor.state;
    state.next_out = reinterpret_cast<std::uint8_t*>(out.data());
    state.avail_out = static_cast<std::uint32_t>(out.size());
    while (state.avail_out > 0) {
      if (state.avail_in == 0 && cursor.fetched < compressed_->size()) {
        // Start small, since often only the header is wanted.
        const std::uint64_t most = cursor.fetched == 0 ? 16 * KiB : 256 * KiB;
        cursor.input.resize(std::min(most, compressed_->size() - cursor.fetched));
        compressed_->read_at(cursor.fetched, cursor.input, task);
        cursor.fetched += cursor.input.size();
        state.next_in = reinterpret_cast<std::uint8_t*>(cursor.input.data());
        state.avail_in = static_cast<std::uint32_t>(cursor.input.size());
      }
      const auto before = std::pair(state.avail_in, state.avail_out);
      if (isal_inflate(&state) != ISAL_DECOMP_OK)
        fail_on(name(), "is damaged: its compressed data is not a valid deflate stream.");
      if (std::pair(state.avail_in, state.avail_out) == before) break;
    }
    cursor.position += out.size() - state.avail_out;
    if (state.avail_out > 0) {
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
