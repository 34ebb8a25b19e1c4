#include "tools/corpus/shard_rows.hpp"

#include <algorithm>
#include <numbers>

#include "base/arithmetic.hpp"
#include "base/os/workers.hpp"
#include "base/packing.hpp"
#include "ranks/collective.hpp"
#include "simd/cast.hpp"
#include "tools/corpus/synth/generator.hpp"
#include "tools/corpus/synth/stages.hpp"
#include "verbs/tiles.hpp"

namespace shardwise::corpus {
namespace {

constexpr std::uint64_t most_values = 8 * MiB;
/// The root holds a whole batch, so it stops growing with the ranks.
constexpr unsigned most_ranks = 16;
/// Threads idle at the end of each batch, so each needs several rows.
constexpr std::uint64_t least_rows_per_thread = 32;

RowRange announce(RowRange batch, const Ranks& ranks) {
  return Unpacker(ranks::broadcast(ranks, Packer().put(batch).take())).get<RowRange>();
}

NormalisedRows generate_share(const Recipe& recipe, RowRange batch, const Ranks& ranks,
                              const Execution& execution) {
  const RowRange share = ranks::share_of(batch.size(), ranks.rank(), ranks.size());
  if (share.empty()) return {};
  return normalise(
      recipe, recipe.rows(RowRange{batch.begin + share.begin, batch.begin + share.end}), execution);
}

bool is_count(float value) {
  return value >= 0 && value <= largest_count &&
         value == static_cast<float>(static_cast<int>(value));
}

/// With a round mean and a power of two, float16 holds every count exactly. It holds zero exactly
/// too, so nothing above zero comes back below it.
Moments<float> rounded_for_storage(std::span<const float> values, Moments<float> plain) {
  const bool are_counts = std::ranges::all_of(values, is_count);
  if (!are_counts) {
    const float lowest = std::ranges::min(values);
    if (lowest < 0 || lowest > plain.mean / 1024) return plain;
  }
  const float deviation =
      std::ldexp(1.0F, std::ilogb(plain.deviation * std::numbers::sqrt2_v<float>));
  const float last_digit = std::ldexp(1.0F, std::ilogb(std::max(plain.mean, deviation)) - 10);
  const float unit = are_counts ? 1 : last_digit;
  return {std::floor(plain.mean / unit + 0.5F) * unit, deviation};
}

template <class T>
void append(std::vector<T>& column, Unpacker& in) {
  const auto more = in.get<std::vector<T>>();
  column.insert(column.end(), more.begin(), more.end());
}

}  // namespace

Moments<float> normalise_row(std::span<float> values, const Recipe& recipe, bool is_stored) {
  Moments<float> found = moments<float>(values);
  if (!std::isnan(values.front()) && !std::isfinite(found.deviation)) {
    fail("the {} recipe makes values too large for their variance to fit float32.", recipe.name());
  }
  if (!(found.deviation > 0)) found.deviation = 1;  // So that a constant row comes back exactly.
  if (is_stored && recipe.generator().blueprint().keeps_counts)
    found = rounded_for_storage(values, found);
  const auto [mean, deviation] = found;
  for (float& value : values) value = (value - mean) / deviation;
  return found;
}

NormalisedRows normalise(const Recipe& recipe, const Array& rows, const Execution& execution) {
  const Array::Impl& source = rows.impl();
  const std::uint64_t count = source.spec().rows();
  const std::uint64_t length = source.row_elements();
  NormalisedRows result{length, std::vector<Half>(count * length), std::vector<float>(count),
                        std::vector<float>(count)};

  const auto store_row = [&](std::uint64_t row, std::span<float> values) {
    const auto [mean, deviation] = normalise_row(values, recipe, true);
    std::ignore = simd::cast(Scalar::float32, std::as_bytes(values).data(), Scalar::float16,
                             reinterpret_cast<std::byte*>(&result.payload[row * length]), length);
    result.means[row] = mean;
    result.deviations[row] = deviation;
  };
  // A recipe asks for whole rows, so that is what its tiles hold.
  for_each_tile(source.spec(), source.access(source.all()), streaming_tiles, execution,
                "generating", [&](ElementRange tile, const Task& task) {
                  std::vector<float> values(tile.size());
                  source.read_one(tile, reinterpret_cast<std::byte*>(values.data()), task);
                  for (std::uint64_t at = 0; at < values.size(); at += length) {
                    store_row((tile.begin + at) / length, std::span(values).subspan(at, length));
                  }
                });
  return result;
}

BatchSizer::BatchSizer(std::string_view stage, std::uint64_t rows, std::uint64_t length,
                       const Execution& execution, unsigned ranks)
    : outer_(execution),
      progress_{stage, Progress::Unit::rows, 0, rows},
      largest_(std::max<std::uint64_t>(std::min(ranks, most_ranks) * most_values / length,
                                       std::uint64_t{ranks} * os::thread_count(execution))),
      size_(std::min(largest_, least_rows_per_thread * ranks * os::thread_count(execution))) {}

std::uint64_t BatchSizer::next(std::uint64_t left) {
  progress_.done = progress_.total - std::min(left, progress_.total);
  if (outer_.on_progress) outer_.on_progress(progress_);
  const auto now = std::chrono::steady_clock::now();
  if (current_ > 0 && now - started_ < std::chrono::seconds(1))
    size_ = std::min(largest_, 2 * size_);
  started_ = now;
  return current_ = std::min(size_, left);
}

Execution BatchSizer::execution() const {
  if (!outer_.on_progress) return outer_;
  return {outer_.threads, [this](const Progress& inner) {
            Progress whole = progress_;
            whole.done += current_ * inner.done / std::max<std::uint64_t>(inner.total, 1);
            outer_.on_progress(whole);
          }};
}

NormalisedRows generate_together(const Recipe& recipe, RowRange batch, const Ranks& ranks,
                                 const Execution& execution) {
  NormalisedRows rows = generate_share(recipe, announce(batch, ranks), ranks, execution);
  const auto shares = ranks::gather(ranks, "");
  rows.payload.reserve(batch.size() * rows.length);
  for (std::size_t rank = 1; rank < shares.size(); ++rank) {
    Unpacker in(shares[rank]);
    append(rows.payload, in);
    append(rows.means, in);
    append(rows.deviations, in);
  }
  return rows;
}

void dismiss_helpers(const Ranks& ranks) { announce({}, ranks); }

void help_generate(const Recipe& recipe, const Ranks& ranks, const Execution& execution) {
  for (RowRange batch; !(batch = announce({}, ranks)).empty();) {
    const NormalisedRows rows = generate_share(recipe, batch, ranks, execution);
    ranks::gather(ranks, Packer().put(rows.payload, rows.means, rows.deviations).take());
  }
}

}  // namespace shardwise::corpus
