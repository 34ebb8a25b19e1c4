// A batch is `take(samples, rows)`. The schedule says which sample numbers a step has, the mixture
// which source gives each, and the shuffle of that source's pass which row it is.

#include "shardwise/batches.hpp"

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"
#include "ranks/collective.hpp"
#include "shardwise/views.hpp"
#include "verbs/batches/mixture.hpp"
#include "verbs/batches/samples.hpp"
#include "verbs/batches/schedule.hpp"
#include "verbs/batches/shuffle.hpp"
#include "verbs/deferred_checks.hpp"

namespace shardwise {
namespace {

/// With the defaults filled in.
BatchOptions checked_batch_options(BatchOptions options, std::size_t sources) {
  if (sources == 0) fail("There must be at least one source.");
  if (options.batch_size == 0 || options.window == 0U || options.stride == 0U ||
      options.epochs == 0U) {
    fail("batch_size, window, stride and epochs must each be at least 1.");
  }
  if (options.stride && !options.window)
    fail("stride is the distance between windows, so it needs window=.");
  if (options.rank >= options.world_size)
    fail("rank must be less than world_size, {}, not {}.", options.world_size, options.rank);
  if (options.world_size > UINT32_MAX) fail("world_size must be less than 2**32.");
  if (options.weights.empty() && sources == 1) options.weights = {1};
  if (options.start.empty()) options.start.resize(sources);
  for (const auto& [name, count] :
       {std::pair{"weights", options.weights.size()}, {"start", options.start.size()}}) {
    if (count != sources)
      fail("{} must have one number for each source: {}, not {}.", name, sources, count);
  }
  if (std::ranges::max(options.start) > max_size) fail("start must be at most 2**63 - 1.");
  return options;
}

}  // namespace

struct Batches::State {
  State(const std::vector<ArraySet>& sources, const BatchOptions& given)
      : options(checked_batch_options(given, sources.size())),
        table(sample_table(sources, options)),
        mixture(options.weights),
        schedule{{}, options.batch_size, options.position, 0, options.drop_last} {
    schedule.first = samples_in(options.first_epoch);
    if (options.first_epoch > 0 && schedule.first == 0) {
      fail("By start=, a source is past epoch {} already. Use either start or set_epoch.",
           options.first_epoch);
    }
    if (options.epochs) {
      const std::uint64_t last =
          std::min(options.first_epoch, max_size) + std::min(*options.epochs, max_size);
      schedule.samples = samples_in(last) - schedule.first;
      if (schedule.samples == 0U && schedule.first == 0) {
        fail("By start=, a source has had its {} epoch{} already. Ask for more, or epochs=None.",
             last, last == 1 ? "" : "s");
      }
    }
    size = schedule.steps_left(options.rank, options.world_size);
  }

  [[nodiscard]] std::vector<std::uint64_t> drawn_before(std::uint64_t sample) const {
    std::vector<std::uint64_t> counts = mixture.counts(sample);
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += options.start[i];
    return counts;
  }

  /// The most samples that take no source through more than this many passes.
  [[nodiscard]] std::uint64_t samples_in(std::uint64_t epochs) const {
    const auto fits = [&](std::uint64_t samples) {
      const std::vector<std::uint64_t> counts = drawn_before(samples);
      for (std::size_t i = 0; i < counts.size(); ++i)
        if (mixture.uses(i) && divide_up(counts[i], table.sources[i].size()) > epochs) return false;
      return true;
    };
    std::uint64_t most = 0;
    for (std::uint64_t bit = std::uint64_t{1} << 62; bit > 0; bit >>= 1)
      if (fits(most | bit)) most |= bit;
    return most;
  }

  [[nodiscard]] std::uint64_t row_of(std::uint64_t sample) const {
    const Mixture::Draw draw = mixture.draw(sample);
    const RowRange rows = table.sources[draw.source];
    const std::uint64_t number = options.start[draw.source] + draw.number;
    const std::uint64_t place = number % rows.size();
    if (!options.shuffle) return rows.begin + place;
    const std::uint64_t key = splitmix(splitmix(options.seed, draw.source), number / rows.size());
    return rows.begin + Shuffle(rows.size(), key)(place);
  }

  BatchOptions options;
  SampleTable table;
  Mixture mixture;
  Schedule schedule;
  std::uint64_t size = 0;
};

Batches::Batches(const std::vector<ArraySet>& sources, const BatchOptions& options)
    : state_(std::make_shared<const State>(sources, options)) {}

std::uint64_t Batches::size() const noexcept { return state_->size; }

std::vector<Array> Batches::at(std::uint64_t index) const {
  if (index >= size()) fail("Batch {} is out of range: there are {}.", index, size());
  const BatchOptions& options = state_->options;
  const SampleRange samples =
      state_->schedule.batch(options.position + index, options.rank, options.world_size);
  std::vector<std::uint64_t> rows(samples.size());
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = state_->row_of(samples.begin + i);
  std::vector<Array> batch;
  batch.reserve(state_->table.columns.size());
  for (const Array& column : state_->table.columns) batch.push_back(take(column, rows));
  return batch;
}

void Batches::verify(std::uint64_t index, std::uint64_t most_bytes,
                     const Execution& execution) const {
  const auto& [options, table, mixture, schedule, steps] = *state_;
  if (std::ranges::all_of(table.checked, &std::vector<Array>::empty)) return;
  const std::vector<std::uint64_t> before = drawn(options.position + index);
  const std::vector<std::uint64_t> after = drawn(options.position + index + 1);
  for (std::size_t i = 0; i < after.size(); ++i) {
    const std::uint64_t samples = table.sources[i].size();
    const bool ends_pass = after[i] / samples > before[i] / samples;
    const bool ends_most = index + 1 == steps && after[i] % samples >= samples / 2;
    if (!mixture.uses(i) || !(ends_pass || ends_most)) continue;
    for (const Array& array : table.checked[i]) {
      const RowRange own = ranks::share_of(array.spec().rows(), static_cast<unsigned>(options.rank),
                                           static_cast<unsigned>(options.world_size));
      if (!own.empty() && array.spec().bytes() / options.world_size <= most_bytes)
        finish_checks(array, own, execution);
    }
  }
}

std::vector<std::uint64_t> Batches::drawn(std::uint64_t step) const {
  const std::uint64_t ranks = state_->options.world_size;
  const std::uint64_t steps = state_->schedule.end(ranks);
  if (step > steps) fail("step must be at most {}, not {}.", steps, step);
  return state_->drawn_before(state_->schedule.batch(step, 0, ranks).begin);
}

}  // namespace shardwise
