#include "io/inflate.hpp"

#include <isa-l/igzip_lib.h>

#include <vector>

#include "core/arithmetic.hpp"
#include "core/cursors.hpp"
#include "os/memory.hpp"
#include "os/workers.hpp"

namespace shardwise {
namespace {

/// Deflate can do no better: two bits for a run of 258 bytes.
constexpr std::uint64_t best_ratio = 1032;
constexpr std::uint64_t step_bytes = MiB;

struct Cursor {
  Cursor() { isal_inflate_init(&state); }  // NOLINT(*-member-init): this call does it

  std::uint64_t position = 0;
  std::uint64_t consumed = 0;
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

  void read(std::span<const ByteRequest> requests) const override {
    for (const auto& [offset, out] : requests) {
      auto cursor = cursors_.take(offset);
      if (!cursor) cursor = std::make_unique<Cursor>();
      if (cursor->position < offset) {
        const os::Scratch skipped(std::min(step_bytes, offset - cursor->position));
        while (cursor->position < offset) {
          produce(*cursor, {skipped.data(), std::min(step_bytes, offset - cursor->position)});
        }
      }
      for (std::size_t done = 0; done < out.size(); done += step_bytes) {
        produce(*cursor, out.subspan(done, std::min(step_bytes, out.size() - done)));
      }
      if (cursor->position < size_) cursors_.park(std::move(cursor));
    }
  }

 private:
  void produce(Cursor& cursor, std::span<std::byte> out) const {
    os::checkpoint();
    inflate_state& state = cursor.state;
    state.next_out = reinterpret_cast<std::uint8_t*>(out.data());
    state.avail_out = static_cast<std::uint32_t>(out.size());
    while (state.avail_out > 0) {
      if (state.avail_in == 0) refill(cursor);
      const auto before = std::pair(state.avail_in, state.avail_out);
      if (isal_inflate(&state) != ISAL_DECOMP_OK) {
        fail_on(name(), "is damaged: its compressed data is not a valid deflate stream.");
      }
      if (std::pair(state.avail_in, state.avail_out) == before) {
        fail_on(name(), "is damaged: it expands to {} bytes, but the archive says {}.",
                cursor.position + out.size() - state.avail_out, size_);
      }
    }
    cursor.position += out.size();
  }

  void refill(Cursor& cursor) const {
    // Start small, since often only the header is wanted.
    const std::uint64_t wanted = cursor.consumed == 0 ? 16 * KiB : 256 * KiB;
    const std::uint64_t count = std::min(wanted, compressed_->size() - cursor.consumed);
    if (count == 0) return;
    cursor.input.resize(count);
    compressed_->read_at(cursor.consumed, cursor.input);
    cursor.consumed += count;
    cursor.state.next_in = reinterpret_cast<std::uint8_t*>(cursor.input.data());
    cursor.state.avail_in = static_cast<std::uint32_t>(count);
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
