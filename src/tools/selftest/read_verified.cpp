#include <chrono>

#include "array/array_impl.hpp"
#include "base/fail.hpp"
#include "base/packing.hpp"
#include "base/text.hpp"
#include "ranks/collective.hpp"
#include "shardwise/sample.hpp"
#include "shardwise/views.hpp"
#include "tools/selftest/normals.hpp"
#include "verbs/compare/arrays.hpp"
#include "verbs/digester.hpp"
#include "verbs/spread.hpp"
#include "verbs/tiles.hpp"

namespace shardwise {
namespace {

struct Verdict {
  std::optional<bool> passed;
  std::string text;
};

std::optional<RowRange> wanted_rows(const ReadOptions& options, std::uint64_t rows) {
  if (!options.first_row && !options.end_row) return std::nullopt;
  const auto count = static_cast<std::int64_t>(rows);
  const auto clip = [&](std::int64_t row) {
    return static_cast<std::uint64_t>(
        std::clamp<std::int64_t>(row < 0 ? row + count : row, 0, count));
  };
  const std::uint64_t begin = clip(options.first_row.value_or(0));
  return RowRange{begin, std::max(begin, clip(options.end_row.value_or(count)))};
}

/// What the root decides that all are to do.
struct Proof {
  enum class Kind : std::uint8_t { none, sample, digest };

  Kind kind = Kind::none;
  std::string seed{};
  /// Of the whole sample, and where in it the rows that were read begin.
  ArraySpec sample{Scalar::float32, {}};
  std::uint64_t first_row = 0;
};

Verdict against_seed(const std::string& seed, const std::string& cause) {
  return {false, fmt::format("against seed {}: {}", seed, cause)};
}

/// Why the files cannot be the sample, whatever their values are.
std::optional<std::string> find_misfit(const Dataset& dataset) {
  const Shape& shape = dataset.array.spec().shape;
  const auto& meta = dataset.sample;
  // The shards before a lost last one would pass by themselves.
  if (meta && meta->shape && *meta->shape != shape) {
    return fmt::format("the shards have shape {}, but _meta.json says {}", format_shape(shape),
                       format_shape(*meta->shape));
  }
  if (!dataset.stored_dtype) return "the shards differ in dtype";
  const DType& dtype = *dataset.stored_dtype;
  if (meta && meta->dtype && *meta->dtype != dtype) {
    return fmt::format("the shards are {}, but _meta.json says {}", dtype.name(),
                       meta->dtype->name());
  }
  if (has_normals(dtype)) return std::nullopt;
  return fmt::format("the shards are {}, but a sample is float32 or float64", dtype.name());
}

/// If no value needs checking, `verdict` says why.
Proof choose_check(const Dataset& dataset, const ReadOptions& options, const ArraySpec& loaded,
                   const DeferredChecks::Findings& found, Verdict& verdict) {
  const ArraySpec& whole = dataset.array.spec();
  if (!options.open.verify) {
    verdict = {std::nullopt, "not asked for"};
  } else if (!found.complaints.empty()) {
    verdict = {false, found.summary()};
  } else if (options.seed || dataset.sample) {
    const std::string& seed = options.seed ? *options.seed : dataset.sample->seed;
    const auto misfit = find_misfit(dataset);
    if (!misfit) {
      return {Proof::Kind::sample,
              seed,
              {*dataset.stored_dtype, whole.shape},
              wanted_rows(options, whole.rows()).value_or(RowRange()).begin};
    }
    verdict = against_seed(seed, *misfit);
  } else if (dataset.digest && loaded == whole) {
    return {Proof::Kind::digest};
  } else if (found.tested == 0) {
    verdict = {std::nullopt, "it needs a seed, or whole shards with recorded checksums"};
  } else if (found.tested == loaded.elements()) {
    verdict = {true, "against the recorded checksums"};
  } else {
    verdict = {std::nullopt, fmt::format("only {} of {} rows lie in whole shards with checksums",
                                         found.tested / loaded.row_elements(), loaded.rows())};
  }
  return {};
}

struct Differences {
  std::uint64_t mismatches = 0;
  std::uint64_t first_row = UINT64_MAX;
};

Differences compare_with_sample(const Array& tile, RowRange rows, const Proof& check,
                                const Execution& execution) {
  if (tile.spec().elements() == 0) return {};
  rows = {check.first_row + rows.begin, check.first_row + rows.end};
  Array expected = standard_normals(check.sample, check.seed);
  if (rows.size() < check.sample.rows()) expected = slice(expected, rows);
  const ArrayComparison found =
      compare_arrays(tile, cast(expected, tile.spec().dtype),
                     {.tolerance = {.exact = true}, .execution = execution});
  if (found.reason) fail("the sample cannot be compared: {}.", *found.reason);
  if (found.passed) return {};
  return {found.mismatches, rows.begin + *found.first_mismatch / tile.spec().row_elements()};
}

Verdict judge_sample(const std::vector<std::string>& from_ranks, const Dataset& dataset,
                     const Proof& check, std::uint64_t elements) {
  if (elements == 0) return {std::nullopt, "there is no element to check"};
  Differences all;
  for (const std::string& message : from_ranks) {
    const auto found = Unpacker(message).get<Differences>();
    all = {all.mismatches + found.mismatches, std::min(all.first_row, found.first_row)};
  }
  if (all.mismatches == 0) return {true, fmt::format("against seed {}", check.seed)};
  std::string place;
  std::uint64_t start = 0;
  for (const ShardInfo& shard : dataset.array.shards()) {
    if (all.first_row >= start)
      place = fmt::format("row {} of {}", all.first_row - start, shard.name);
    start += shard.rows;
  }
  return against_seed(check.seed, fmt::format("{} of {} values differ, the first in row {} ({})",
                                              all.mismatches, elements, all.first_row, place));
}

/// Only the root has the dataset, and only its verdict counts.
Verdict verify(const DeviceArray& loaded, const Share& share, const std::optional<Dataset>& dataset,
               const DeferredChecks::Findings& found, const ReadOptions& options) {
  const Ranks& ranks = options.ranks;
  const Execution& execution = options.open.execution;
  Verdict verdict;
  Proof check = dataset ? choose_check(*dataset, options, share.whole, found, verdict) : Proof();
  Unpacker(ranks::broadcast(
               ranks, Packer().put(check.kind, check.seed, check.sample, check.first_row).take()))
      .get_into(check.kind, check.seed, check.sample, check.first_row);

  if (check.kind == Proof::Kind::sample) {
    const Differences own = compare_with_sample(loaded.array(), share.rows, check, execution);
    const auto all = ranks::gather(ranks, Packer().put(own).take());
    if (dataset) verdict = judge_sample(all, *dataset, check, share.whole.elements());
  } else if (check.kind == Proof::Kind::digest) {
    const std::string digest = digest_shares(share, loaded.array(), ranks, execution);
    const auto how = dataset ? disagreement_with_record(*dataset, digest) : std::nullopt;
    verdict = {!how, how.value_or("against the digest in _shardwise.json")};
  }
  return verdict;
}

ReadReport read_together(const std::string& source, const ReadOptions& options,
                         const LoadSettings& settings) {
  const Ranks& ranks = options.ranks;
  if (options.seed)
    standard_normals({Scalar::float32, {}}, *options.seed);  // Refuse a bad one now.
  const auto start = std::chrono::steady_clock::now();
  std::optional<Dataset> dataset =
      open_on_root({source}, options.open, {.verifies_sample = options.open.verify}, ranks);
  std::optional<Array> wanted;
  if (dataset) {
    const auto rows = wanted_rows(options, dataset->array.spec().rows());
    wanted = rows ? slice(dataset->array, *rows) : dataset->array;
  }
  const Share share = divide_rows(wanted, ranks);
  ReadReport report{load(share.tile, options.device, settings, options.open.execution)};
  const auto found = share.checks.settle(ranks, options.open.execution);
  // Rows that were really loaded, and the time at which the last rank had its own.
  for (const std::string& rows :
       ranks::gather(ranks, Packer().put(report.array.spec().rows()).take())) {
    report.rank_rows.push_back(Unpacker(rows).get<std::uint64_t>());
  }
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  report.shape = share.whole.shape;

  const Verdict verdict = verify(report.array, share, dataset, found, options);
  Packer summary;
  if (dataset) {
    if (options.open.verify && dataset->sample_problem)
      report.warnings.push_back(*dataset->sample_problem);
    report.left_out = dataset->left_out;
    summary.put(std::uint64_t{dataset->array.shards().size()}, report.seconds, verdict.passed,
                verdict.text, report.warnings, report.rank_rows);
  }
  Unpacker(ranks::broadcast(ranks, summary.take()))
      .get_into(report.shards, report.seconds, report.verified, report.verification,
                report.warnings, report.rank_rows);
  return report;
}

}  // namespace

ReadReport read_verified(const std::string& source, const ReadOptions& options) {
  return read_verified(source, options, LoadSettings());
}

ReadReport read_verified(const std::string& source, const ReadOptions& options,
                         const LoadSettings& settings) {
  ReadOptions own = options;
  own.open.verify = options.verify && options.open.verify;
  own.open.execution = ranks::divided(
      options.ranks, with_settings(options.open.execution, {.threads = settings.threads}));
  std::optional<ReadReport> report;
  ranks::together(options.ranks, [&] { report = read_together(source, own, settings); });
  return std::move(*report);
}

}  // namespace shardwise
