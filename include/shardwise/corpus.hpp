#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shardwise/array.hpp"
#include "shardwise/execution.hpp"
#include "shardwise/ranks.hpp"
#include "shardwise/recipe.hpp"

// Shards of time series on disk: building, verifying and reading them.

namespace shardwise::corpus {

struct BuildOptions {
  /// Stop after this many rows. They are an exact prefix of the whole shard.
  std::optional<std::uint64_t> max_series{};
  /// Replace the folder's shard, discard unfinished rows that this build cannot use, and build
  /// beside arrays or shards that the new one will hide.
  bool overwrite = false;
  Execution execution{};
  /// All generate rows, and the first writes them. Only its report is whole.
  Ranks ranks{};
};

struct BuildReport {
  std::string folder;
  std::uint64_t series_written = 0;
  /// How many of them an interrupted build had already made.
  std::uint64_t series_resumed = 0;
  /// Planned rows that failed to factorise.
  std::vector<std::uint64_t> dropped_rows{};
  double seconds = 0;
  std::vector<std::string> warnings{};
  Owner owner{};
};

/// "corpus4096_0", or for "tinycast", "synth4096_0".
std::string default_folder(const Recipe& recipe);

/// Streams a shard into `folder`, where it appears whole or not at all. An interrupted build
/// resumes to the same bytes.
BuildReport build(const Recipe& recipe, const std::string& folder,
                  const BuildOptions& options = {});

struct VerifyOptions {
  static constexpr std::uint64_t all = UINT64_MAX;

  /// For a shard with no recipe.json, which is taken to be TinyCast's. Otherwise they must agree.
  std::optional<std::uint64_t> shard{};
  /// How many of the first rows to regenerate. With neither this nor `sample`, the sample is 20.
  std::optional<std::uint64_t> rows{};
  /// How many rows to regenerate that are spread over the shard. The last is always one.
  std::uint64_t sample = 0;
  /// How many of the first to compare, besides those of the regenerated rows.
  std::uint64_t scale_factors = 4096;
  /// Allow no difference in the payload, even where the recipe matches only to rounding.
  bool exact = false;
  Execution execution{};
  /// Where to regenerate gp rows.
  Device device{};
  /// Each regenerates a share of the rows, and all get the same report.
  Ranks ranks{};
};

struct VerifyReport {
  bool passed = false;
  /// The command's JSON object, and its text.
  std::string json;
  std::string text;
};

/// Checks a shard's structure and checksums, and compares some or all of it with its recipe. Of a
/// remote payload only the compared rows are fetched. Damage is a failed check, not an exception.
VerifyReport verify(const std::string& source, const VerifyOptions& options = {});

/// `width` values of a row, from `start` on.
struct Window {
  std::uint64_t row = 0;
  std::uint64_t start = 0;
  std::uint64_t width = 0;
};

struct CorpusOptions {
  /// Test the checksums that the shards record.
  bool verify = true;
};

/// One or more shards as one sequence of rows, which may differ in length. Opening reads and checks
/// the indices. It is immutable, cheap to copy, and safe to use from any thread and after a fork.
class Corpus {
 public:
  /// Each source is a shard's folder, a glob of such folders, or a folder that holds them. A hole
  /// in the shards' numbers is an error, unless the glob leaves that number out.
  explicit Corpus(const std::vector<std::string>& sources, const CorpusOptions& options = {});

  [[nodiscard]] std::uint64_t size() const;
  [[nodiscard]] std::vector<ShardInfo> shards() const;
  [[nodiscard]] std::span<const std::int32_t> lengths() const;
  [[nodiscard]] std::span<const float> scale_factors() const;
  /// "gp", "spikes", "tsi", another label that the shard gives, or empty if it gives none.
  [[nodiscard]] std::string family(std::uint64_t row) const;
  /// As `Recipe::formula`, or empty if the shard records no recipe that says.
  [[nodiscard]] std::string formula(std::uint64_t row) const;

  /// Fills `out` with the windows' denormalised values, end to end. Only their bytes are read.
  void read(std::span<const Window> windows, std::span<float> out,
            const Execution& execution = {}) const;
  /// The denormalised rows, as float32 of shape (rows, length). They must be of one length.
  [[nodiscard]] Array array() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// The source's `array`, to be saved in `folder`. A folder that is itself a shard is refused first.
Array rows_to_export(const std::string& source, const std::string& folder,
                     const CorpusOptions& options = {});

struct PlotOptions {
  /// By default, a dozen that show every family.
  std::vector<std::uint64_t> rows{};
  bool overwrite = false;
};

/// Writes an SVG picture of rows, each with its family and formula. Returns the rows drawn.
std::vector<std::uint64_t> plot(const Corpus& corpus, const std::string& path,
                                const PlotOptions& options = {});

}  // namespace shardwise::corpus
