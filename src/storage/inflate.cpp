// A deflate stream has no index, and any match may copy from the 32 KiB before it. Yet in noisy
// data matches are rare, so an inflater that starts with the wrong window soon stops being wrong.
//
// The true inflater first runs to the start of a block. Each round then divides the next few
// megabytes into lanes, one for each thread. The first lane carries on with the true window. Each
// other one starts at a guessed block, with a window of zeros. A lane runs through its share of the
// input, and then overlaps the next. If a lane is right, so is the next, given that:
//
//  1. the lane ended a block at the very bit where the next began. From there on both decode the
//     same literals and matches, since those do not depend on the window; and
//  2. both wrote the same last 32 KiB of the overlap. No later match can see anything else.
//
// The lanes before the first that fails this are kept, and the true inflater moves to their end.
// A lane stops before a block that is not valid, so damage is reported only by the true inflater,
// when the reader gets there. Each failure lengthens the pause before the next round.

#include "storage/inflate.hpp"

#include <atomic>
#include <cstring>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/os/memory.hpp"
#include "base/os/workers.hpp"
#include "base/packing.hpp"
#include "storage/cursors.hpp"
#include "storage/inflater.hpp"

namespace shardwise {
namespace {

constexpr std::size_t window_bytes = Inflater::window_bytes;
/// In random floats the last wrong byte comes after 20 to 40 KiB.
constexpr std::uint64_t overlap_bytes = 128 * KiB;
constexpr std::uint64_t smallest_lane_bytes = 4 * overlap_bytes;
constexpr std::uint64_t round_bytes = 8 * MiB;
constexpr std::uint64_t most_lanes = 8;
/// With room for the overlaps, and for lanes that expand more than expected.
constexpr std::uint64_t buffer_bytes = 10 * MiB;

/// Null if the process has four already. That bounds memory, however many streams are half read.
std::shared_ptr<std::byte> lease_buffer(const std::string& object) {
  static std::atomic<unsigned> leased{0};
  const auto memory = os::allocate(buffer_bytes, object);
  const bool granted = leased++ < 4;
  const std::shared_ptr<std::byte> lease(memory.get(), [memory](std::byte*) { --leased; });
  return granted ? lease : nullptr;
}

struct Lane {
  std::span<std::byte> room;  ///< The window, and then the output.
  Boundary begin{0, window_bytes};
  Boundary join = begin;  ///< Where the overlap begins.
  Boundary end = begin;

  [[nodiscard]] bool proves(const Lane& next) const {
    constexpr std::size_t compared = overlap_bytes - window_bytes;
    return join.bit == next.begin.bit && end.offset >= join.offset + overlap_bytes &&
           next.end.offset >= next.begin.offset + overlap_bytes &&
           std::memcmp(&room[join.offset + compared], &next.room[next.begin.offset + compared],
                       window_bytes) == 0;
  }
};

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
  [[nodiscard]] Latency latency() const override {
    Latency latency = compressed_->latency();
    latency.wants_order = true;
    return latency;
  }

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

Inflater::Inflater(const Source& compressed) : compressed_(&compressed) {
  isal_inflate_init(&state_);
}

Inflater::Inflater(const Source& compressed, std::uint64_t bit, std::span<std::byte> window,
                   const Task& task)
    : Inflater(compressed) {
  isal_inflate_set_dict(&state_, reinterpret_cast<std::uint8_t*>(window.data()), window.size());
  std::byte first{};
  compressed.read_at(bit / 8, {&first, 1}, task);
  state_.read_in = std::to_integer<std::uint64_t>(first) >> (bit % 8);
  state_.read_in_length = static_cast<std::int32_t>(8 - bit % 8);
  consumed_ = input_end_ = bit / 8 + 1;
}

std::optional<std::size_t> Inflater::inflate(std::span<std::byte> out, std::uint64_t limit,
                                             const Task& task) {
  limit = std::clamp(limit, consumed_, compressed_->size());
  state_.next_out = reinterpret_cast<std::uint8_t*>(out.data());
  state_.avail_out = static_cast<std::uint32_t>(out.size());
  while (state_.avail_out > 0) {
    if (consumed_ == input_end_ && consumed_ < limit) {
      // Start small, since often only the header is wanted.
      input_.resize(std::min(consumed_ == 0 ? 16 * KiB : 256 * KiB, limit - consumed_));
      compressed_->read_at(consumed_, input_, task);
      input_end_ += input_.size();
    }
    state_.next_in =
        reinterpret_cast<std::uint8_t*>(input_.data()) + input_.size() - (input_end_ - consumed_);
    state_.avail_in = static_cast<std::uint32_t>(std::min(input_end_, limit) - consumed_);
    const auto before = std::pair(state_.avail_in, state_.avail_out);
    if (isal_inflate(&state_) != ISAL_DECOMP_OK) return std::nullopt;
    if (std::pair(state_.avail_in, state_.avail_out) == before) break;
    consumed_ = consumed_ + before.first - state_.avail_in;
  }
  return out.size() - state_.avail_out;
}

bool Inflater::between_blocks_at(std::uint64_t bit) const {
  // ISA-L keeps all of a header that it cannot finish, in `read_in` and `tmp_in_buffer`.
  return (state_.block_state == ISAL_BLOCK_NEW_HDR || state_.block_state == ISAL_BLOCK_HDR) &&
         8 * (consumed_ - state_.tmp_in_size) - state_.read_in_length == bit;
}

std::span<const std::byte> InflateAhead::next(Inflater& inflater, std::uint64_t position,
                                              std::size_t most, const Task& task) {
  if (ready_.empty() && position >= next_round_ && !advance(inflater, position, task)) {
    pause_ = std::clamp(4 * pause_, 8 * MiB, 256 * MiB);
    next_round_ = position + pause_;
  }
  if (ready_.empty()) {
    buffer_.reset();
    return {};
  }
  const auto bytes = ready_.front().first(std::min(most, ready_.front().size()));
  ready_.front() = ready_.front().subspan(bytes.size());
  if (ready_.front().empty()) ready_.pop_front();
  return bytes;
}

bool InflateAhead::advance(Inflater& inflater, std::uint64_t position, const Task& task) {
  // Less than this is too little to judge by.
  if (position >= last_position_ + smallest_lane_bytes) {
    ratio_ = static_cast<double>(inflater.consumed() - last_consumed_) /
             static_cast<double>(position - last_position_);
    last_consumed_ = inflater.consumed();
    last_position_ = position;
  }
  // Data that shrinks by half is mostly matches, which carry wrong bytes along for ever. Data
  // that does not shrink is in stored blocks, which one thread copies fast enough.
  if (ratio_ < 0.5 || ratio_ > 0.99) return false;
  // Rounds grow with what has been read, so that little is wasted on a reader who stops early.
  const std::uint64_t total = std::min({round_bytes, 2 * position, size_ - position});
  const auto count =
      std::min<std::uint64_t>({task.threads(), most_lanes, total / smallest_lane_bytes});
  if (count < 2) return false;
  if (!buffer_) return reach_block(inflater, task);
  // Until a round has worked they are as small as can be, so that failing costs little.
  const double input = ratio_ * static_cast<double>(proved_ ? total : count * smallest_lane_bytes);
  return run_round(inflater, count, static_cast<std::uint64_t>(input) / count, task);
}

bool InflateAhead::reach_block(Inflater& inflater, const Task& task) {
  // Far enough on to see a whole window on the way.
  const auto bit = guess_block(compressed_, inflater.consumed() + 2 * window_bytes, task);
  if (bit) buffer_ = lease_buffer(compressed_.name());
  if (!buffer_) return false;
  Inflater trial = inflater;
  const std::span room(buffer_.get(), smallest_lane_bytes);
  const std::size_t size = trial.inflate(room, divide_up(*bit, 8), task).value_or(0);
  if (size < window_bytes || size == room.size() || !trial.between_blocks_at(*bit)) return false;
  ready_.emplace_back(room.first(size));
  bit_ = *bit;
  window_ = room.first(size).last(window_bytes);
  inflater = Inflater(compressed_, bit_, window_, task);
  return true;
}

bool InflateAhead::run_round(Inflater& inflater, std::size_t count, std::uint64_t lane_input,
                             const Task& task) {
  std::memmove(buffer_.get(), window_.data(), window_bytes);
  std::vector<Lane> lanes(count);
  const auto run_lane = [&](std::size_t i, const Task& part) {
    Lane& lane = lanes[i];
    lane.room = {buffer_.get() + i * (buffer_bytes / count), buffer_bytes / count};
    const std::uint64_t from = bit_ / 8 + i * lane_input;
    const auto bit = i == 0 ? bit_ : guess_block(compressed_, from, part);
    if (!bit) return;
    if (i > 0) std::memset(lane.room.data(), 0, window_bytes);
    lane.begin.bit = *bit;
    lane.join = inflate_blocks(compressed_, lane.room, lane.begin,
                               {8 * (from + lane_input), max_size}, part);
    lane.end = inflate_blocks(compressed_, lane.room, lane.join,
                              {max_size, lane.join.offset + overlap_bytes}, part);
  };
  os::parallel_for(count, {static_cast<unsigned>(count)}, {}, run_lane, task);

  std::size_t last = 0;
  std::size_t skip = window_bytes;
  for (; last + 1 < count && lanes[last].proves(lanes[last + 1]); ++last) {
    const std::size_t stop = lanes[last].join.offset + overlap_bytes;
    if (stop > skip) ready_.emplace_back(lanes[last].room.first(stop).subspan(skip));
    skip = window_bytes + overlap_bytes;
  }
  const auto written = lanes[last].room.first(lanes[last].end.offset);
  if (written.size() > skip) ready_.emplace_back(written.subspan(skip));
  bit_ = lanes[last].end.bit;
  window_ = written.last(window_bytes);
  inflater = Inflater(compressed_, bit_, window_, task);
  proved_ = last > 0;
  if (proved_) pause_ = 0;
  return proved_;
}

std::shared_ptr<const Source> inflate(std::shared_ptr<const Source> compressed,
                                      std::uint64_t size) {
  if (size / best_ratio > compressed->size()) {
    fail_on(compressed->name(), "is damaged: {} compressed bytes cannot expand to {}.",
            compressed->size(), size);
  }
  return std::make_shared<Inflated>(std::move(compressed), size);
}

}  // namespace shardwise
