#include "tools/corpus/batches.hpp"

#include "base/arithmetic.hpp"
#include "base/os/workers.hpp"

namespace shardwise::corpus {
namespace {

constexpr std::uint64_t most_values = 8 * MiB;
/// The root holds a whole batch, so it stops growing with the ranks.
constexpr unsigned most_ranks = 16;
/// Threads idle at the end of each batch, so each needs several rows.
constexpr std::uint64_t least_rows_per_thread = 32;

}  // namespace

Batches::Batches(std::string_view stage, std::uint64_t rows, std::uint64_t length,
                 const Execution& execution, unsigned ranks)
    : outer_(execution),
      progress_{stage, Progress::Unit::rows, 0, rows},
      largest_(std::max<std::uint64_t>(std::min(ranks, most_ranks) * most_values / length,
                                       std::uint64_t{ranks} * os::thread_count(execution))),
      size_(std::min(largest_, least_rows_per_thread * ranks * os::thread_count(execution))) {}

std::uint64_t Batches::next(std::uint64_t left) {
  progress_.done = progress_.total - std::min(left, progress_.total);
  if (outer_.on_progress) outer_.on_progress(progress_);
  const auto now = std::chrono::steady_clock::now();
  if (current_ > 0 && now - started_ < std::chrono::seconds(1))
    size_ = std::min(largest_, 2 * size_);
  started_ = now;
  return current_ = std::min(size_, left);
}

Execution Batches::execution() const {
  if (!outer_.on_progress) return outer_;
  return {outer_.threads, [this](const Progress& inner) {
            Progress whole = progress_;
            whole.done += current_ * inner.done / std::max<std::uint64_t>(inner.total, 1);
            outer_.on_progress(whole);
          }};
}

}  // namespace shardwise::corpus
