// Reading ahead. A `Run` is a thread that loads consecutive batches into a short queue. It is
// only ever a shortcut: whatever it does not deliver, the caller loads itself. So a run that meets
// an error just ends, and the caller meets that error at the right step and on its own thread.
// Where batches are quick to read, a caller that would have to wait loads a later one meanwhile.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>

#include "array/array_impl.hpp"
#include "base/arithmetic.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "shardwise/batches.hpp"
#include "verbs/batches/spares.hpp"
#include "verbs/tiles.hpp"

namespace shardwise {
namespace {

using Loaded = std::vector<LoadedArray>;

/// The queue holds about this much, within the two counts.
constexpr std::uint64_t bytes_ahead = 4 * MiB;
constexpr std::uint64_t fewest_batches_ahead = 2;
constexpr std::uint64_t most_batches_ahead = 32;

std::uint64_t batches_ahead(std::uint64_t batch_bytes) {
  return std::clamp(bytes_ahead / std::max<std::uint64_t>(1, batch_bytes), fewest_batches_ahead,
                    most_batches_ahead);
}

std::uint64_t bytes_of_batch(const std::vector<Array>& arrays) {
  std::uint64_t bytes = 0;
  for (const Array& array : arrays) bytes += array.spec().bytes();
  return bytes;
}

Loaded load_batch(const std::vector<Array>& arrays, Spares& spares, const Execution& execution) {
  const std::uint64_t most_spares = batches_ahead(bytes_of_batch(arrays)) * arrays.size();
  Loaded loaded;
  std::vector<std::span<std::byte>> out;
  for (const Array& array : arrays) {
    loaded.push_back({array.spec(), spares.lend(array.spec().bytes(), most_spares)});
    out.push_back(loaded.back().bytes());
  }
  read_all(arrays, out, execution);
  return loaded;
}

Latency latency_of_batch(const std::vector<Array>& arrays) {
  Latency latency;
  for (const Array& array : arrays)
    latency = latency.with(array.impl().access(array.impl().all()).latency);
  return latency;
}

}  // namespace

class BatchReader::Run {
 public:
  Run(const BatchReader& reader, std::uint64_t first, std::uint64_t depth, bool caller_helps)
      : batches_(reader.batches_),
        spares_(reader.spares_),
        depth_(depth),
        caller_helps_(caller_helps),
        next_(first),
        end_(batches_.size()) {}

  /// The thread shares in owning the run, since it may be the one that stops it.
  static void start(const std::shared_ptr<Run>& run, const Execution& execution) {
    const std::lock_guard lock(run->mutex_);
    run->thread_ = std::thread([run, own = run->stoppable(execution)] { run->fill(own); });
  }

  /// Empty if this run will not deliver that batch.
  std::optional<Loaded> take(std::uint64_t index, const Execution& execution) {
    if (is_inherited()) return std::nullopt;
    std::unique_lock lock(mutex_);
    if (index != next_) return std::nullopt;
    while (queue_.empty() || !queue_.front()) {
      if (index >= end_ || is_stopping_) return std::nullopt;
      if (caller_helps_ && has_room()) {
        load_next(lock, stoppable(execution));
      } else if (filled_.wait_for(lock, std::chrono::milliseconds(50)) == std::cv_status::timeout) {
        lock.unlock();
        if (execution.on_progress) execution.on_progress({.stage = "reading"});
        lock.lock();
      }
    }
    std::optional<Loaded> batch = std::move(queue_.front());
    queue_.pop_front();
    ++next_;
    // Waking a thread costs about as much as a small batch, so it is done for several at once.
    const bool wakes = queue_.size() <= depth_ / 2;
    lock.unlock();
    if (wakes) drained_.notify_one();
    return batch;
  }

  void stop() {
    std::unique_lock lock(mutex_);
    is_stopping_ = true;
    std::thread thread = std::move(thread_);
    lock.unlock();
    drained_.notify_one();
    filled_.notify_one();
    if (!thread.joinable()) return;
    // A read that calls Python may run its garbage collector, which may drop the reader.
    if (thread.get_id() == std::this_thread::get_id()) return thread.detach();
    thread.join();
  }

  [[nodiscard]] bool is_inherited() const { return process_ != ::getpid(); }

 private:
  struct Stopped {};

  [[nodiscard]] Execution stoppable(const Execution& execution) const {
    const auto check = [this](const Progress& /*unused*/) {
      if (is_stopping_) throw Stopped{};
    };
    return {execution.threads, check, execution.settings};
  }

  [[nodiscard]] bool has_room() const {
    return queue_.size() < depth_ && next_ + queue_.size() < end_;
  }

  /// Claims the next place in the queue, and fills it with the mutex released.
  void load_next(std::unique_lock<std::mutex>& lock, const Execution& execution) {
    const std::uint64_t index = next_ + queue_.size();
    queue_.emplace_back();
    lock.unlock();
    std::optional<Loaded> batch;
    try {
      batch = load_batch(batches_.at(index), *spares_, execution);
    } catch (...) {  // NOLINT(bugprone-empty-catch): see the top of the file
    }
    lock.lock();
    if (!batch) end_ = std::min(end_, index);
    queue_[index - next_] = std::move(batch);
    filled_.notify_one();
  }

  void fill(const Execution& execution) {
    std::unique_lock lock(mutex_);
    while (!is_stopping_ && next_ + queue_.size() < end_) {
      if (has_room()) {
        load_next(lock, execution);
      } else {
        drained_.wait(lock);
      }
    }
  }

  const pid_t process_ = ::getpid();
  const Batches batches_;
  const std::shared_ptr<Spares> spares_;
  const std::uint64_t depth_;
  const bool caller_helps_;
  std::atomic<bool> is_stopping_ = false;

  std::mutex mutex_;
  std::condition_variable filled_;
  std::condition_variable drained_;
  /// The batches from `next_` on. One that is being loaded, or has failed, is empty.
  std::deque<std::optional<Loaded>> queue_;
  std::uint64_t next_;
  std::uint64_t end_;  ///< The first batch that will not come.
  std::thread thread_;
};

BatchReader::BatchReader(Batches batches)
    : batches_(std::move(batches)), spares_(std::make_shared<Spares>()) {}

std::vector<LoadedArray> BatchReader::read(std::uint64_t index, bool ahead,
                                           const Execution& execution) {
  if (index < batches_.size())
    batches_.verify(index, std::exchange(has_read_, true) ? max_size : 64 * MiB, execution);
  std::unique_lock lock(os::fork_safe_mutex<BatchReader>());
  std::shared_ptr<Run> run = run_;
  lock.unlock();
  if (run) {
    if (auto batch = run->take(index, execution)) return std::move(*batch);
    stop();
  }

  const std::vector<Array> arrays = batches_.at(index);
  Loaded batch = load_batch(arrays, *spares_, execution);
  if (!ahead || index + 1 == batches_.size()) return batch;
  const Latency latency = latency_of_batch(arrays);
  if (latency.needs_caller) return batch;
  const std::uint64_t depth = batches_ahead(bytes_of_batch(arrays));
  const bool is_quick =
      depth > fewest_batches_ahead && latency.waiting_reads == 0 && !latency.wants_order;
  run = std::make_shared<Run>(*this, index + 1, depth, is_quick);
  try {
    Run::start(run, execution);
  } catch (const std::system_error&) {
    return batch;  // The system has no thread to give.
  }
  lock.lock();
  run_ = std::move(run);
  return batch;
}

void BatchReader::stop() noexcept {
  std::unique_lock lock(os::fork_safe_mutex<BatchReader>());
  std::shared_ptr<Run> run = std::exchange(run_, nullptr);
  lock.unlock();
  if (!run) return;
  if (!run->is_inherited()) return run->stop();
  // After a fork the thread is gone, and may have held the mutex, so the run cannot be destroyed.
  std::ignore = new (std::nothrow) std::shared_ptr<Run>(std::move(run));
}

}  // namespace shardwise
