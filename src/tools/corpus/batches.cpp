#include "tools/corpus/batches.hpp"

#include <algorithm>
#include <bit>
#include <mutex>
#include <numeric>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/os/memory.hpp"
#include "formats/place.hpp"
#include "shardwise/load.hpp"
#include "tools/corpus/shard_rows.hpp"
#include "tools/corpus/synth/generator.hpp"
#include "verbs/batches/shuffle.hpp"

namespace shardwise::corpus {
namespace {

// These outputs of the seed are the keys for each purpose.
constexpr std::uint64_t for_order = 0;
constexpr std::uint64_t for_starts = 1;
constexpr std::uint64_t for_stream_starts = 2;

/// Uniform over the starts that fit. There are under 2^31, so the bias is under 2^-33.
std::uint64_t draw_start(std::uint64_t key, std::uint64_t sample, std::uint64_t length,
                         std::uint64_t width) {
  return splitmix(key, sample) % (length - width + 1);
}

/// `rows`, ordered by `splitmix(key, their position)`. Those draws are uniform, so a counting sort
/// by their top bits leaves only a few at a time to be compared.
std::vector<std::uint64_t> shuffled(std::span<const std::uint64_t> rows, std::uint64_t key) {
  const auto draw = [key](std::uint64_t position) { return splitmix(key, position); };
  const auto bits = static_cast<unsigned>(std::bit_width(rows.size() / 4 + 1));
  const auto bucket = [&](std::uint64_t position) { return draw(position) >> (64 - bits); };
  std::vector<std::size_t> next((std::size_t{1} << bits) + 1);
  for (std::uint64_t i = 0; i < rows.size(); ++i) ++next[bucket(i) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<std::uint64_t> order(rows.size());
  for (std::uint64_t i = 0; i < rows.size(); ++i) order[next[bucket(i)]++] = i;

  std::size_t begin = 0;
  for (const std::size_t end : next) {
    std::ranges::sort(std::span(order).subspan(begin, end - begin), {}, draw);
    begin = end;
  }
  for (std::uint64_t& position : order) position = rows[position];
  return order;
}

void add_sample(Samples& samples, std::uint64_t row, std::uint64_t start, float scale_factor) {
  samples.rows.push_back(static_cast<std::int64_t>(row));
  samples.starts.push_back(static_cast<std::int64_t>(start));
  samples.scale_factors.push_back(scale_factor);
}

}  // namespace

Windows::Windows(Corpus corpus, std::uint64_t width, std::uint64_t seed)
    : corpus_(std::move(corpus)), width_(width), seed_(seed) {
  std::int32_t longest = 0;
  const auto lengths = corpus_.lengths();
  for (std::size_t row = 0; row < lengths.size(); ++row) {
    if (std::cmp_greater_equal(lengths[row], width)) long_rows_.push_back(row);
    longest = std::max(longest, lengths[row]);
  }
  if (!long_rows_.empty()) return;
  const auto shards = corpus_.shards();
  fail("No row of {}{} is long enough for a window of {}: the longest has {} values.",
       shown(shards.front().name),
       shards.size() > 1 ? fmt::format(" and {} more", shards.size() - 1) : "", width, longest);
}

std::shared_ptr<const Windows::Order> Windows::order_of(std::uint64_t epoch) const {
  std::unique_lock lock(os::fork_safe_mutex<Windows>());
  if (latest_ && latest_->epoch == epoch) return latest_;
  lock.unlock();
  auto order = std::make_shared<const Order>(
      Order{epoch, shuffled(long_rows_, splitmix(splitmix(seed_, for_order), epoch))});
  lock.lock();
  return latest_ = std::move(order);
}

Samples Windows::read(std::uint64_t first, std::span<float> out, const Execution& execution) const {
  const std::uint64_t key = splitmix(seed_, for_starts);
  Samples samples;
  std::vector<Window> windows;
  std::shared_ptr<const Order> order;
  for (std::uint64_t sample = first; sample < first + out.size() / width_; ++sample) {
    if (!order || sample % epoch_size() == 0) order = order_of(sample / epoch_size());
    const std::uint64_t row = order->rows[sample % epoch_size()];
    const auto length = static_cast<std::uint64_t>(corpus_.lengths()[row]);
    windows.push_back({row, draw_start(key, sample, length, width_), width_});
    add_sample(samples, row, windows.back().start, corpus_.scale_factors()[row]);
  }
  corpus_.read(windows, out, execution);
  return samples;
}

Stream::Stream(Recipe recipe, std::optional<std::uint64_t> width, bool normalises)
    : recipe_(std::move(recipe)),
      width_(width.value_or(recipe_.length())),
      normalises_(normalises) {
  if (recipe_.generator().blueprint().last_row < max_size - 1) {
    fail(
        "The recipe '{}' has only {} rows, so it cannot be streamed without end. Build its shards, "
        "and use Windows.",
        recipe_.name(), recipe_.series());
  }
  if (width_ > recipe_.length()) {
    fail("A window of {} does not fit in rows of {} values. Pass a greater length.", width_,
         recipe_.length());
  }
}

Samples Stream::read(std::uint64_t first, std::span<float> out, const Execution& execution) const {
  const Blueprint& blueprint = recipe_.generator().blueprint();
  const std::uint64_t key = splitmix(splitmix(blueprint.seed, for_stream_starts), blueprint.shard);
  const std::uint64_t count = out.size() / width_;
  const std::uint64_t length = blueprint.length;
  const Array rows = recipe_.rows(RowRange{first, first + count});
  const bool cuts = width_ < length;
  const auto memory = cuts ? os::allocate(rows.spec().bytes(), "a batch of rows") : nullptr;
  const std::span whole(cuts ? reinterpret_cast<float*>(memory.get()) : out.data(), count * length);
  load_into(rows, std::as_writable_bytes(whole), execution);

  Samples samples;
  for (std::uint64_t i = 0; i < count; ++i) {
    const std::span row = whole.subspan(i * length, length);
    if (normalises_) normalise_row(row, recipe_, false);
    const std::uint64_t start = draw_start(key, first + i, length, width_);
    if (cuts) std::ranges::copy(row.subspan(start, width_), &out[i * width_]);
    add_sample(samples, first + i, start, recipe_.scale_factor(first + i));
  }
  return samples;
}

}  // namespace shardwise::corpus
