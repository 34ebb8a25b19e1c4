#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace shardwise {

/// The memory of batches that have been dropped, for later ones. The allocator would give it back
/// to the system, and faulting new pages in costs as much as reading the batch. Thread-safe and
/// fork-safe.
class Spares : public std::enable_shared_from_this<Spares> {
 public:
  /// Once it is dropped, the memory is kept if fewer than `most` blocks are.
  std::shared_ptr<std::byte> lend(std::uint64_t bytes, std::size_t most);

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    std::uint64_t bytes = 0;
  };

  std::vector<Block> blocks_;  ///< Guarded by `fork_safe_mutex<Spares>`.
};

}  // namespace shardwise
