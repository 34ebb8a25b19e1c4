#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace shardwise {

/// Lets an immutable object serve a stream that cannot seek. Each thread keeps the last few cursors
/// that it used, so reading on from where it stopped is cheap, with no lock and bounded memory.
/// A `Cursor` has a `position`.
template <class Cursor>
class Cursors {
 public:
  /// This thread's furthest cursor that has not passed `position`, or null.
  [[nodiscard]] std::unique_ptr<Cursor> take(std::uint64_t position) const {
    auto& slots = parked();
    auto best = slots.end();
    for (auto slot = slots.begin(); slot != slots.end(); ++slot) {
      if (slot->first != id_ || slot->second->position > position) continue;
      if (best == slots.end() || slot->second->position > best->second->position) best = slot;
    }
    if (best == slots.end()) return nullptr;
    auto cursor = std::move(best->second);
    slots.erase(best);
    return cursor;
  }

  void park(std::unique_ptr<Cursor> cursor) const {
    constexpr std::size_t most = 4;
    auto& slots = parked();
    if (slots.size() == most) slots.erase(slots.begin());
    slots.emplace_back(id_, std::move(cursor));
  }

 private:
  static auto& parked() {
    thread_local std::vector<std::pair<std::uint64_t, std::unique_ptr<Cursor>>> slots;
    return slots;
  }

  static inline std::atomic<std::uint64_t> next_id_{0};
  std::uint64_t id_ = next_id_++;
};

}  // namespace shardwise
