#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "base/fail.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/os/workers.hpp"
#include "random/cuda_normals.hpp"
#include "random/numpy_generator.hpp"
#include "tools/corpus/synth/draws.hpp"
#include "tools/corpus/synth/families/families.hpp"
#include "tools/corpus/synth/generator.hpp"
#include "tools/corpus/synth/gp.hpp"
#include "tools/corpus/synth/parameters.hpp"
#include "tools/corpus/tinycast/cholesky.hpp"

namespace shardwise::corpus {
namespace {

/// NumPy's stream and the C library's functions, as TinyCast used.
class NumpyDraws final : public Draws {
 public:
  explicit NumpyDraws(const NumpyGenerator& stream) : stream_(stream) {}

  [[nodiscard]] const NumpyGenerator& stream() const { return stream_; }

  double uniform(double low, double high) override { return stream_.uniform(low, high); }
  std::uint64_t integer(std::uint64_t low, std::uint64_t high) override {
    return stream_.integer(low, high);
  }
  std::vector<std::uint64_t> choose(std::uint64_t limit, std::uint64_t count) override {
    return stream_.choice_without_replacement(limit, count);
  }
  void normal(double scale, std::span<double> out) override {
    stream_.fill_normal(out);
    for (double& value : out) value *= scale;
  }
  void laplace(double scale, std::span<double> out) override {
    for (double& value : out) value = stream_.laplace(scale);
  }

  void exp(std::span<double> values) const override {
    for (double& value : values) value = std::exp(value);
  }
  void log(std::span<double> values) const override {
    for (double& value : values) value = std::log(value);
  }
  void sin(std::span<double> values) const override {
    for (double& value : values) value = std::sin(value);
  }

 private:
  NumpyGenerator stream_;
};

/// Rows that are drawn one after another from a stream that cannot seek. It remembers where each
/// row that it has passed begins, in 48 bytes, so it skips no row twice. Thread-safe and fork-safe.
class Chunk {
 public:
  /// Makes all the draws of one row, and no others.
  using RowDraws = std::function<void(Draws&)>;

  explicit Chunk(std::uint64_t seed) : starts_{NumpyGenerator(seed)} {}

  /// Runs `draw` at the start of `row`, after running `skip` for any earlier rows not yet passed.
  void visit(std::uint64_t row, const RowDraws& skip, const RowDraws& draw,
             const Task& task) const {
    while (true) {
      task.checkpoint();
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

 private:
  mutable std::vector<NumpyGenerator> starts_;  ///< Guarded by `fork_safe_mutex<Chunk>`.
};

constexpr std::uint64_t row_length = 4096;
constexpr std::uint64_t series = 62'500;
constexpr std::uint64_t chunk_rows = 2048;
/// The rows that share one call for normals.
constexpr std::uint64_t gp_batch = 32;

constexpr std::array families{Family::gp, Family::spikes, Family::tsi};
/// By `Family`, in whose order a shard is planned.
constexpr std::array<std::uint64_t, 3> family_rows{43'750, 9'375, 9'375};

struct PublishedShard {
  std::uint64_t seed;
  /// By `Family`. They came from a randomised hash, and so cannot be computed.
  std::array<std::uint64_t, 3> salts;
};

constexpr std::array<PublishedShard, 4> published{{{0, {724, 351, 900}},
                                                   {50'000, {23, 431, 840}},
                                                   {100'000, {762, 505, 641}},
                                                   {150'000, {691, 491, 745}}}};

/// Where a row of the plan is drawn.
struct RowPlace {
  Family family;
  std::uint64_t chunk;  ///< Within the family.
  std::uint64_t row;    ///< Within the chunk.

  [[nodiscard]] std::size_t family_index() const { return static_cast<std::size_t>(family); }
};

RowPlace place_of(std::uint64_t row) {
  std::size_t family = 0;
  while (row >= family_rows.at(family)) row -= family_rows.at(family++);
  return {families.at(family), row / chunk_rows, row % chunk_rows};
}

std::vector<double> normals_of(const RowPlace& place, std::uint64_t seed) {
  const std::uint64_t rows = std::min(chunk_rows, family_rows[0] - place.chunk * chunk_rows);
  const auto count_from = [&](std::uint64_t first) {
    return std::min(gp_batch, rows - first) * row_length;
  };
  CudaNormals call(rtx_3090, seed, count_from(0));
  for (std::uint64_t first = gp_batch; first <= place.row; first += gp_batch) {
    call = call.next_call(count_from(first));
  }
  std::vector<double> normals(row_length);
  call.fill(place.row % gp_batch * row_length, normals);
  return normals;
}

class Tinycast final : public Generator {
 public:
  explicit Tinycast(std::uint64_t shard)
      : Generator({.name = std::string(tinycast_name),
                   .version = std::string(tinycast_version),
                   .shard = shard,
                   .seed = published.at(shard).seed,
                   .length = row_length,
                   .series = series,
                   .last_row = series - 1,
                   .exact = false}),
        shard_(published.at(shard)),
        scale_factors_(series) {
    for (const Family family : families) {
      const auto index = static_cast<std::size_t>(family);
      for (std::uint64_t chunk = 0; chunk * chunk_rows < family_rows.at(index); ++chunk) {
        chunks_.at(index).emplace_back(seed_of({family, chunk, 0}));
      }
    }
    NumpyDraws draws{NumpyGenerator(shard_.seed)};
    for (const Kernel& kernel : parameters_.gp.bank) {
      lag_tables_.push_back(has_lag_table(kernel.kind) ? lag_table(kernel, row_length, draws)
                                                       : std::vector<double>());
    }
    const double low = std::log(parameters_.scale_factor.low);
    const double high = std::log(parameters_.scale_factor.high);
    for (float& factor : scale_factors_) {
      factor = static_cast<float>(std::exp(draws.uniform(low, high)));
    }
  }

  [[nodiscard]] bool generate(std::uint64_t row, std::span<float> out,
                              const Task& task) const override {
    const RowPlace place = place_of(row);
    if (place.family == Family::gp) return generate_gp(place, out, task);
    generate_simple(place, out, nullptr, task);
    return true;
  }

  [[nodiscard]] Family family(std::uint64_t row) const override { return place_of(row).family; }

  [[nodiscard]] std::string formula(std::uint64_t row) const override {
    const RowPlace place = place_of(row);
    if (place.family == Family::gp) return describe(composition_of(place), parameters_.gp.bank);
    std::vector<float> values(row_length);
    std::string formula;
    generate_simple(place, values, &formula, {});
    return formula;
  }

  [[nodiscard]] float scale_factor(std::uint64_t position) const override {
    return scale_factors_.at(position);
  }

  [[nodiscard]] bool is_ill_conditioned(std::uint64_t row) const override {
    const RowPlace place = place_of(row);
    return place.family == Family::gp &&
           corpus::is_ill_conditioned(terms_of(composition_of(place)));
  }

  [[nodiscard]] Json::Object record() const override {
    Json::Object salts;
    for (std::size_t i = 0; i < families.size(); ++i) {
      salts.emplace_back(family_name(families.at(i)), shard_.salts.at(i));
    }
    return {{"salt", salts},
            {"mix",
             Json::List(parameters_.mix.begin(), parameters_.mix.begin() + families_of_version_1)},
            {"chunk", chunk_rows},
            {"gp_batch", gp_batch}};
  }

 private:
  [[nodiscard]] std::uint64_t seed_of(const RowPlace& place) const {
    return shard_.seed + 1000 * place.chunk + shard_.salts.at(place.family_index());
  }

  [[nodiscard]] const Chunk& chunk_of(const RowPlace& place) const {
    return chunks_.at(place.family_index())[place.chunk];
  }

  [[nodiscard]] Composition composition_of(const RowPlace& place, const Task& task = {}) const {
    Composition composition;
    const auto draw = [&](Draws& draws) { composition = draw_composition(parameters_.gp, draws); };
    chunk_of(place).visit(place.row, draw, draw, task);
    return composition;
  }

  [[nodiscard]] std::vector<Term> terms_of(const Composition& composition) const {
    return fold(composition, parameters_.gp.bank,
                [&](std::size_t kernel) { return std::span(lag_tables_[kernel]); });
  }

  [[nodiscard]] bool generate_gp(const RowPlace& place, std::span<float> out,
                                 const Task& task) const {
    const Composition composition = composition_of(place, task);
    const Covariance covariance(terms_of(composition), row_length, parameters_.gp.jitter);
    std::vector<double> values(row_length);
    if (!covariance.cholesky_times(normals_of(place, seed_of(place)), values, task)) return false;

    const Trend trend = composition.trend.value_or(Trend{});
    for (std::size_t i = 0; i < row_length; ++i) {
      const double mean = trend.slope * static_cast<double>(i) + trend.intercept;
      out[i] = static_cast<float>(values[i] + mean);
    }
    return std::ranges::all_of(out, [](float value) { return std::isfinite(value); });
  }

  /// How many draws a normal takes varies, so a row can be skipped only by making it.
  void generate_simple(const RowPlace& place, std::span<float> out, std::string* formula,
                       const Task& task) const {
    const auto draw = place.family == Family::spikes ? draw_spikes<float> : draw_tsi<float>;
    chunk_of(place).visit(
        place.row, [&](Draws& draws) { draw(parameters_, draws, out, nullptr); },
        [&](Draws& draws) { draw(parameters_, draws, out, formula); }, task);
  }

  Parameters parameters_;
  PublishedShard shard_;
  std::array<std::vector<Chunk>, 3> chunks_;  ///< By `Family`.
  std::vector<std::vector<double>> lag_tables_;
  std::vector<float> scale_factors_;
};

void require_published(std::string_view what, std::optional<std::uint64_t> asked,
                       std::uint64_t value, std::string_view advice) {
  if (asked && *asked != value) {
    fail("The tinycast recipe rebuilds published shards, so its {} is {} and cannot be {}.\n{}",
         what, value, *asked, advice);
  }
}

}  // namespace

std::shared_ptr<const Generator> make_tinycast(const RecipeOptions& options) {
  constexpr std::string_view use_default =
      "The default recipe has the same distribution, and can be changed.";
  if (options.shard >= published.size()) {
    fail("TinyCast published shards 0 to {}, so the tinycast recipe has no shard {}.\n{}",
         published.size() - 1, options.shard, use_default);
  }
  if (options.family) {
    fail("The tinycast recipe rebuilds published shards, so its family cannot be chosen.\n{}",
         use_default);
  }
  require_published("seed", options.seed, published.at(options.shard).seed, use_default);
  require_published("length", options.length, row_length, use_default);
  require_published("number of series", options.series, series,
                    "For the first rows alone, use max_series (--max-series).");
  return std::make_shared<Tinycast>(options.shard);
}

}  // namespace shardwise::corpus
