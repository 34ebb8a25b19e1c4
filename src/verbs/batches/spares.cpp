#include "verbs/batches/spares.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/os/fork_safe_mutex.hpp"
#include "base/os/memory.hpp"

namespace shardwise {

std::shared_ptr<std::byte> Spares::lend(std::uint64_t bytes, std::size_t most) {
  Block block{nullptr, bytes};
  std::unique_lock lock(os::fork_safe_mutex<Spares>());
  blocks_.reserve(most);  // So that taking a block back cannot throw.
  // The latest is the most likely to be in the cache.
  const auto spare = std::ranges::find(blocks_.rbegin(), blocks_.rend(), bytes, &Block::bytes);
  if (spare != blocks_.rend()) {
    std::swap(*spare, blocks_.back());
    block = std::move(blocks_.back());
    blocks_.pop_back();
  }
  lock.unlock();
  if (!block.memory) block.memory = os::allocate(bytes, "a batch");

  std::byte* const start = block.memory.get();
  return {start, [lender = weak_from_this(), block, most](std::byte* /*unused*/) mutable {
            const std::shared_ptr<Spares> self = lender.lock();
            if (!self) return;
            const std::lock_guard guard(os::fork_safe_mutex<Spares>());
            if (self->blocks_.size() < most) self->blocks_.push_back(std::move(block));
          }};
}

}  // namespace shardwise
