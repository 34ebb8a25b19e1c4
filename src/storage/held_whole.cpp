#include "storage/held_whole.hpp"

#include "base/os/fork_safe_mutex.hpp"
#include "base/os/memory.hpp"
#include "base/packing.hpp"
#include "storage/memory_source.hpp"

namespace shardwise {
namespace {

class HeldWhole final : public Source {
 public:
  explicit HeldWhole(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  [[nodiscard]] std::string name() const override { return source_->name(); }
  [[nodiscard]] std::uint64_t size() const override { return source_->size(); }
  /// So that one worker reads it, and it is copied once.
  [[nodiscard]] bool sequential() const override { return true; }
  [[nodiscard]] Latency latency() const override {
    Latency latency = source_->latency();
    latency.gap_bytes = Latency().gap_bytes;  // Gaps are in memory.
    return latency;
  }
  void pack(Packer& out) const override { source_->pack(out.put(SourceTag::held_whole)); }

  void read(std::span<const ByteRequest> requests, const Task& task) const override {
    copy(task)->read(requests, task);
  }

 private:
  [[nodiscard]] std::shared_ptr<const Source> copy(const Task& task) const {
    std::mutex& guard = os::fork_safe_mutex<HeldWhole>();
    thread_local std::weak_ptr<std::shared_ptr<const Source>> last_used;
    {
      const std::lock_guard lock(guard);
      if (copy_ && *copy_) return *copy_;
      if (const auto previous = last_used.lock()) previous->reset();
    }
    const auto memory = os::allocate(size(), name());
    const std::span bytes(memory.get(), size());
    source_->read_at(0, bytes, task);
    auto made = std::make_shared<const MemorySource>(name(), bytes, memory);
    const std::lock_guard lock(guard);
    last_used = copy_ = std::make_shared<std::shared_ptr<const Source>>(made);
    return made;
  }

  std::shared_ptr<const Source> source_;
  mutable std::shared_ptr<std::shared_ptr<const Source>> copy_;
};

}  // namespace

std::shared_ptr<const Source> held_whole(std::shared_ptr<const Source> source) {
  const bool has_cheap_seeks = !source->sequential() && source->latency().waiting_reads == 0;
  return has_cheap_seeks ? source : std::make_shared<HeldWhole>(std::move(source));
}

}  // namespace shardwise
