#include "tools/corpus/tinycast/chunk.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/os/fork_safe_mutex.hpp"
#include "tools/corpus/tinycast/numpy_draws.hpp"

namespace shardwise::corpus {

void Chunk::visit(std::uint64_t row, const RowDraws& skip, const RowDraws& draw) const {
  while (true) {
    std::unique_lock lock(os::fork_safe_mutex<Chunk>());
    const std::uint64_t nearest = std::min<std::uint64_t>(row, starts_.size() - 1);
    NumpyDraws draws(starts_[nearest]);
    lock.unlock();

    (nearest == row ? draw : skip)(draws);

    lock.lock();
    if (starts_.size() == nearest + 1) starts_.push_back(draws.stream());
    lock.unlock();
    if (nearest == row) return;
  }
}

}  // namespace shardwise::corpus
