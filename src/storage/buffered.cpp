#include "storage/buffered.hpp"

#include <algorithm>
#include <list>
#include <vector>

#include "base/os/fork_safe_mutex.hpp"
#include "base/os/memory.hpp"
#include "base/packing.hpp"
#include "storage/source.hpp"

namespace shardwise {
namespace {

/// In the whole process, so that memory is bounded however many streams are left half read.
constexpr std::size_t most_blocks = 2 * std::size_t{network_latency.waiting_reads};

struct FetchedBlock {
  const Source* owner;
  std::uint64_t offset;
  std::vector<std::byte> bytes;
};

/// Those with bytes still to give, the most recently used first. Never destroyed, since a source
/// may be.
std::list<FetchedBlock>& parked() {
  static auto& blocks = *new std::list<FetchedBlock>;
  return blocks;
}

class ReadAhead final : public Source {
 public:
  explicit ReadAhead(std::shared_ptr<const Source> source) : source_(std::move(source)) {}
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;
  ~ReadAhead() override {
    const std::lock_guard lock(os::fork_safe_mutex<FetchedBlock>());
    parked().remove_if([&](const FetchedBlock& block) { return block.owner == this; });
  }

  [[nodiscard]] std::string name() const override { return source_->name(); }
  [[nodiscard]] std::uint64_t size() const override { return source_->size(); }
  [[nodiscard]] Latency latency() const override { return source_->latency(); }
  void pack(Packer& out) const override { source_->pack(out); }

  void read(std::span<const ByteRequest> requests, const Task& task) const override {
    for (auto [offset, out] : requests) {
      if (offset == 0) {  // Often only the header is wanted.
        source_->read_at(offset, out, task);
        continue;
      }
      while (!out.empty()) {
        FetchedBlock block = take(offset, task);
        const auto rest = std::span(block.bytes).subspan(offset - block.offset);
        const std::size_t count = std::min(rest.size(), out.size());
        std::ranges::copy(rest.first(count), out.begin());
        if (count < rest.size()) park(std::move(block));
        offset += count;
        out = out.subspan(count);
      }
    }
  }

 private:
  [[nodiscard]] FetchedBlock take(std::uint64_t offset, const Task& task) const {
    {
      const std::lock_guard lock(os::fork_safe_mutex<FetchedBlock>());
      const auto found = std::ranges::find_if(parked(), [&](const FetchedBlock& block) {
        return block.owner == this && block.offset <= offset &&
               offset - block.offset < block.bytes.size();
      });
      if (found != parked().end()) {
        FetchedBlock block = std::move(*found);
        parked().erase(found);
        return block;
      }
    }
    FetchedBlock block{this, offset,
                       std::vector<std::byte>(std::min(latency().read_bytes, size() - offset))};
    source_->read_at(offset, block.bytes, task);
    return block;
  }

  static void park(FetchedBlock block) {
    const std::lock_guard lock(os::fork_safe_mutex<FetchedBlock>());
    parked().push_front(std::move(block));
    if (parked().size() > most_blocks) parked().pop_back();
  }

  std::shared_ptr<const Source> source_;
};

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
    latency.wants_order = false;
    return latency;
  }
  void pack(Packer& out) const override { source_->pack(out.put(SourceTag::held_whole)); }
  [[nodiscard]] std::shared_ptr<const Source> unchecked() const override {
    auto plain = source_->unchecked();
    return plain ? std::make_shared<HeldWhole>(std::move(plain)) : nullptr;
  }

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

class Prefetched final : public Source {
 public:
  Prefetched(std::shared_ptr<const Source> source, std::vector<ByteRange> ranges, const Task& task)
      : source_(std::move(source)) {
    std::ranges::sort(ranges, {}, &ByteRange::begin);
    std::vector<ByteRange> joined;
    for (const ByteRange wanted : ranges) {
      const ByteRange range = intersect(wanted, {0, source_->size()});
      if (range.empty()) continue;
      if (joined.empty() || joined.back().end < range.begin) joined.push_back(range);
      joined.back().end = std::max(joined.back().end, range.end);
    }
    std::uint64_t total = 0;
    for (const ByteRange range : joined) total += range.size();
    bytes_.resize(total);
    for (std::span<std::byte> rest = bytes_; const ByteRange range : joined) {
      held_.push_back({range.begin, rest.first(range.size())});
      rest = rest.subspan(range.size());
    }
    source_->read(held_, task);
  }

  [[nodiscard]] std::string name() const override { return source_->name(); }
  [[nodiscard]] std::uint64_t size() const override { return source_->size(); }
  [[nodiscard]] bool sequential() const override { return source_->sequential(); }
  [[nodiscard]] Latency latency() const override { return source_->latency(); }
  void pack(Packer& out) const override { source_->pack(out); }

  void read(std::span<const ByteRequest> requests, const Task& task) const override {
    std::vector<ByteRequest> rest;
    for (const ByteRequest& request : requests) {
      const auto next = std::ranges::upper_bound(held_, request.offset, {}, &ByteRequest::offset);
      if (next == held_.begin() || next[-1].past() < request.past()) {
        rest.push_back(request);
      } else {
        std::ranges::copy(
            next[-1].out.subspan(request.offset - next[-1].offset, request.out.size()),
            request.out.begin());
      }
    }
    if (!rest.empty()) source_->read(rest, task);
  }

 private:
  std::shared_ptr<const Source> source_;
  std::vector<std::byte> bytes_;
  std::vector<ByteRequest> held_;
};

}  // namespace

std::shared_ptr<const Source> prefetched(std::shared_ptr<const Source> source,
                                         std::vector<ByteRange> ranges, const Task& task) {
  return std::make_shared<Prefetched>(std::move(source), std::move(ranges), task);
}

std::shared_ptr<const Source> read_ahead(std::shared_ptr<const Source> source) {
  const bool steps_are_too_small = source->latency().read_bytes > Latency().read_bytes;
  return steps_are_too_small ? std::make_shared<ReadAhead>(std::move(source)) : source;
}

std::shared_ptr<const Source> held_whole(std::shared_ptr<const Source> source) {
  const bool has_cheap_seeks = !source->sequential() && source->latency().waiting_reads == 0;
  return has_cheap_seeks ? source : std::make_shared<HeldWhole>(std::move(source));
}

}  // namespace shardwise
