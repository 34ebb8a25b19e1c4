#include "base/os/workers.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/os/resources.hpp"

namespace shardwise::os {
namespace {

using Clock = std::chrono::steady_clock;
constexpr auto report_interval = std::chrono::milliseconds(50);
constexpr unsigned max_threads = 1024;

/// Unwinds a task whose result is no longer wanted.
struct Abandoned {};

}  // namespace

/// Gives each worker a run of consecutive tasks, since the kernel reads ahead only for sequential
/// reads. A worker that runs out takes the far half of the longest run that is left.
class Shares {
 public:
  Shares(std::size_t tasks, std::size_t workers) : shares_(workers) {
    for (std::size_t i = 0; i < workers; ++i)
      shares_[i] = {tasks * i / workers, tasks * (i + 1) / workers};
  }

  std::optional<std::size_t> claim(std::size_t worker) {
    const std::lock_guard lock(mutex_);
    Share& own = shares_[worker];
    if (own.empty()) {
      Share& longest = *std::ranges::max_element(shares_, {}, &Share::size);
      if (longest.empty()) return std::nullopt;
      own = {longest.begin + longest.size() / 2, longest.end};
      longest.end = own.begin;
    }
    return own.begin++;
  }

 private:
  using Share = Range<struct TaskTag>;

  std::mutex mutex_;
  std::vector<Share> shares_;
};

/// One call of `parallel_for`.
class Job {
 public:
  Job(std::size_t count, std::size_t threads, const Execution& execution, const Progress& stage,
      const Work& work, const Task& parent)
      : execution_(execution),
        stage_(stage),
        work_(work),
        parent_(parent),
        threads_(threads),
        shares_(count, threads),
        limit_(count) {
    if (reports_for_parent()) parent_.job_->inner_reporter_ = this;
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() {
    if (reports_for_parent()) parent_.job_->inner_reporter_ = nullptr;
  }

  void run() {
    std::vector<std::jthread> helpers;
    helpers.reserve(threads_ - 1);
    try {
      for (std::size_t i = 1; i < threads_; ++i) helpers.emplace_back([this, i] { help(i); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // The system has no more threads to give. Those that started do all the work.
    }
    work(0);

    std::unique_lock lock(mutex_);
    while (!idle_.wait_for(lock, report_interval, [&] { return finished_ == helpers.size(); })) {
      lock.unlock();
      report();
      lock.lock();
    }
    if (error_) std::rethrow_exception(error_);
  }

  void checkpoint(std::size_t task, std::uint64_t done) {
    if (done > 0) done_.fetch_add(done, std::memory_order_relaxed);
    report();
    if (task >= limit_.load(std::memory_order_relaxed)) throw Abandoned{};
    parent_.checkpoint();
  }

  [[nodiscard]] unsigned threads_for_task() const {
    return std::max(1U, thread_count(execution_) / static_cast<unsigned>(threads_));
  }

 private:
  [[nodiscard]] bool reports_for_parent() const {
    return execution_.on_progress && parent_.job_ != nullptr && parent_.job_->caller_ == caller_;
  }

  void help(std::size_t worker) {
    work(worker);
    const std::lock_guard lock(mutex_);
    ++finished_;
    idle_.notify_one();
  }

  void work(std::size_t worker) {
    const ReadMethod own = execution_.settings.read_method;
    const ReadMethod method = own == ReadMethod::pread ? parent_.read_method() : own;
    while (const auto task = shares_.claim(worker)) {
      if (*task >= limit_) continue;
      try {
        work_(*task, Task(*this, *task, method));
      } catch (...) {
        stop_from(*task);
      }
    }
  }

  /// Earlier tasks run on, so that the error does not depend on timing. An abandoned task is past
  /// the limit already, and changes nothing.
  void stop_from(std::size_t task) {
    const std::lock_guard lock(mutex_);
    if (task >= limit_) return;
    limit_ = task;
    error_ = std::current_exception();
  }

  /// The innermost job that has a callback runs it, on the thread that started that job.
  void report() {
    if (std::this_thread::get_id() != caller_) return;
    Job* job = this;
    while (!job->execution_.on_progress && job->parent_.job_ != nullptr &&
           job->parent_.job_->caller_ == caller_) {
      job = job->parent_.job_;
    }
    while (job->inner_reporter_ != nullptr) job = job->inner_reporter_;
    job->run_callback();
  }

  void run_callback() {
    if (!execution_.on_progress || cancelled_ || Clock::now() < next_report_) return;
    try {
      execution_.on_progress({stage_.stage, stage_.unit, done_, stage_.total});
    } catch (...) {
      cancelled_ = true;
      for (Job* job = this; job != nullptr; job = job->parent_.job_) {
        const std::lock_guard lock(job->mutex_);
        job->limit_ = 0;
        job->error_ = std::current_exception();
      }
    }
    next_report_ = Clock::now() + report_interval;
  }

  const Execution& execution_;
  const Progress& stage_;
  const Work& work_;
  const Task& parent_;
  const std::thread::id caller_ = std::this_thread::get_id();

  std::size_t threads_;
  Shares shares_;
  std::atomic<std::size_t> limit_;  ///< Tasks from this one on are not wanted.
  std::atomic<std::uint64_t> done_{0};

  std::mutex mutex_;
  std::condition_variable idle_;
  std::size_t finished_ = 0;
  std::exception_ptr error_;

  // Used by the calling thread alone.
  Clock::time_point next_report_ = Clock::now() + report_interval;
  bool cancelled_ = false;
  /// A job within this one, whose progress is reported in its place.
  Job* inner_reporter_ = nullptr;
};

unsigned thread_count(const Execution& execution) {
  return std::min(execution.threads == 0 ? usable_cpus() : execution.threads, max_threads);
}

void parallel_for(std::size_t count, const Execution& execution, const Progress& stage,
                  const Work& work, const Task& parent) {
  const std::size_t threads =
      count <= 1 ? 1 : std::min<std::size_t>(count, thread_count(execution));
  Job(count, threads, execution, stage, work, parent).run();
}

void for_each_file(std::size_t count, const Execution& execution, std::string_view stage,
                   const Work& work, const Task& parent) {
  const std::size_t batch = std::clamp<std::size_t>(count / 256, 1, 64);
  const auto run_batch = [&](std::size_t number, const Task& task) {
    const std::size_t end = std::min(count, (number + 1) * batch);
    for (std::size_t i = number * batch; i < end; ++i) work(i, task);
    task.checkpoint(end - number * batch);
  };
  parallel_for(divide_up(count, batch), execution, {stage, Progress::Unit::files, 0, count},
               run_batch, parent);
}

void as_task(const Execution& execution, std::string_view stage,
             const std::function<void(const Task&)>& work) {
  parallel_for(1, execution, {stage, Progress::Unit::files, 0, 1},
               [&](std::size_t /*only*/, const Task& task) { work(task); });
}

}  // namespace shardwise::os

void shardwise::Task::checkpoint(std::uint64_t done) const {
  if (job_ != nullptr) job_->checkpoint(index_, done);
}

unsigned shardwise::Task::threads() const { return job_ != nullptr ? job_->threads_for_task() : 1; }
