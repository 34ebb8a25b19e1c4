#include "storage/inflater.hpp"

#include <utility>

namespace shardwise {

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

}  // namespace shardwise
