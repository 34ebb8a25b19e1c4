#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <utility>

#include "array/packed.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "formats/corpus/stored_shard.hpp"
#include "ranks/collective.hpp"
#include "shardwise/load.hpp"
#include "shardwise/views.hpp"
#include "tools/corpus/findings.hpp"
#include "tools/corpus/record.hpp"
#include "tools/corpus/shard_rows.hpp"
#include "tools/corpus/synth/generator.hpp"
#include "verbs/compare/arrays.hpp"
#include "verbs/compare/report.hpp"

namespace shardwise::corpus {
namespace {

// Where rows match only to rounding, a value may be off by one float16 step and this much more.
constexpr double gp_allowance = 1e-3;
constexpr double ill_conditioned_allowance = 5e-2;
constexpr double other_allowance = 1e-6;
/// A shard that is no more than this short of its plan lost rows, and was not cut short.
constexpr std::uint64_t most_lost_rows = 64;

/// Positions in a shard, ascending.
struct Selection {
  std::uint64_t count;
  std::function<std::uint64_t(std::uint64_t)> at;
};

/// Whether the shard was cut short by a builder that does not say which rows it dropped.
bool is_unrecorded_prefix(const StoredShard& shard, const ShardRecord& record) {
  return !record.dropped_rows &&
         record.generator->blueprint().series - shard.rows() > most_lost_rows;
}

struct RowResult {
  bool regenerated = false;
  bool ill_conditioned = false;
  std::uint64_t differing = 0;
  std::uint64_t failing = 0;
  double max_abs_diff = 0;
  std::string cause{};  ///< Empty if the row is good.

  [[nodiscard]] bool matches() const { return regenerated && cause.empty(); }
};

bool same_bits(float a, float b) {
  return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b);
}

/// Regenerates the selected rows of an undamaged shard, and compares their values, means and
/// deviations. Only those rows' bytes are read.
class PayloadCheck {
 public:
  PayloadCheck(const StoredShard& shard, const ShardRecord& record, const VerifyOptions& options,
               Findings& findings)
      : shard_(shard),
        recipe_(Recipe(record.generator).on(options.device)),
        options_(options),
        findings_(findings),
        dropped_(record.dropped_rows.value_or(std::vector<std::uint64_t>())),
        short_by_(record.dropped_rows ? 0 : recipe_.series() - shard.rows()),
        is_prefix_(is_unrecorded_prefix(shard, record)) {}

  void run(const Selection& selection) {
    findings_.owner = recipe_.owner();
    const Array payload = stored_array(stored_payload(shard_));
    BatchSizer batches("verifying", selection.count, recipe_.length(), options_.execution);
    for (std::uint64_t done = 0; done < selection.count;) {
      std::vector<std::uint64_t> positions(batches.next(selection.count - done));
      for (std::size_t i = 0; i < positions.size(); ++i) positions[i] = selection.at(done + i);
      std::vector<std::uint64_t> rows(positions.size());
      std::ranges::transform(positions, rows.begin(),
                             [&](auto position) { return row_at(position, lost_); });

      std::vector<Half> stored(positions.size() * recipe_.length());
      load_into(take(payload, positions), std::as_writable_bytes(std::span(stored)),
                {options_.execution.threads});
      const NormalisedRows fresh = normalise(recipe_, recipe_.rows(rows), batches.execution());
      // Once another row turns out to be lost, the rest of the batch is out of step.
      const std::uint64_t lost_before = lost_;
      for (std::size_t i = 0; i < positions.size() && lost_ == lost_before; ++i, ++done) {
        const auto values = std::span(stored).subspan(i * recipe_.length(), recipe_.length());
        RowResult result = compare(positions[i], values, rows[i], fresh, i);
        if (!result.matches()) realign(positions[i], values, result);
        record(positions[i], std::move(result));
      }
    }
  }

 private:
  [[nodiscard]] std::uint64_t row_at(std::uint64_t position, std::uint64_t lost) const {
    return planned_row(position, dropped_) + lost;
  }

  /// Another builder does not say which rows it dropped, and they need not be those that fail here.
  /// So look for the row further on in the plan.
  void realign(std::uint64_t position, std::span<const Half> values, RowResult& result) {
    for (std::uint64_t lost = lost_ + 1; lost <= short_by_ && lost <= most_lost_rows; ++lost) {
      // Only gp rows are ever lost. In a prefix, with no count to go by, only doubtful ones may be.
      const std::uint64_t skipped = row_at(position, lost - 1);
      if (past_gp_rows_ || (is_prefix_ && doubtful_rows_up_to(skipped) < lost - lost_)) return;
      const NormalisedRows fresh =
          normalise(recipe_, recipe_.rows(RowRange{skipped + 1, skipped + 2}), {1});
      if (RowResult moved = compare(position, values, skipped + 1, fresh, 0); moved.matches()) {
        result = std::move(moved);
        lost_ = lost;
        return;
      }
    }
  }

  /// How many are ill-conditioned, of the rows that follow the last match.
  std::uint64_t doubtful_rows_up_to(std::uint64_t last) {
    for (; next_to_doubt_ <= last; ++next_to_doubt_) {
      if (recipe_.generator().is_ill_conditioned(next_to_doubt_))
        doubtful_.push_back(next_to_doubt_);
    }
    return static_cast<std::uint64_t>(std::ranges::upper_bound(doubtful_, last) -
                                      doubtful_.begin());
  }

  [[nodiscard]] RowResult compare(std::uint64_t position, std::span<const Half> stored,
                                  std::uint64_t row, const NormalisedRows& fresh,
                                  std::size_t index) const {
    if (fresh.failed(index)) return {};
    RowResult result{.regenerated = true};
    const bool exact_recipe = recipe_.generator().blueprint().exact;
    if (!std::ranges::equal(stored, fresh.row(index))) {
      std::optional<double> allowance;
      if (!exact_recipe && !options_.exact) {
        result.ill_conditioned = recipe_.generator().is_ill_conditioned(row);
        allowance = result.ill_conditioned              ? ill_conditioned_allowance
                    : recipe_.family(row) == Family::gp ? gp_allowance
                                                        : other_allowance;
      }
      compare_values(stored, fresh.row(index), allowance, result);
    }
    const float deviation = shard_.deviations[position];
    const double drift = std::abs(double{deviation} / fresh.deviations[index] - 1);
    const bool deviation_holds =
        exact_recipe ? same_bits(deviation, fresh.deviations[index])
                     : drift <= gp_allowance || (drift <= ill_conditioned_allowance &&
                                                 recipe_.generator().is_ill_conditioned(row));
    if (result.cause.empty() && !deviation_holds) {
      result.cause =
          fmt::format("{} has {}, not {}", deviations_file, deviation, fresh.deviations[index]);
    } else if (result.cause.empty() && exact_recipe &&
               !same_bits(shard_.means[position], fresh.means[index])) {
      result.cause =
          fmt::format("{} has {}, not {}", means_file, shard_.means[position], fresh.means[index]);
    }
    return result;
  }

  static void compare_values(std::span<const Half> stored, std::span<const Half> fresh,
                             std::optional<double> allowance, RowResult& result) {
    const ArraySpec spec{Scalar::float16, {stored.size()}};
    const Tolerance tolerance =
        allowance ? Tolerance{.atol = allowance, .ulps = 1} : Tolerance{.exact = true};
    const ArrayComparison found =
        compare_arrays(view(stored.data(), spec), view(fresh.data(), spec),
                       {.tolerance = tolerance, .execution = {1}});
    result.failing = found.mismatches;
    result.differing = std::max(found.mismatches, found.elements - found.equal);
    result.max_abs_diff = found.nonfinite_mismatches > 0 ? HUGE_VAL : found.max_abs.value_or(0);
    if (found.passed) return;
    const Difference& worst = found.worst.front();
    result.cause = fmt::format("value {} is {}, not {}", worst.index.front(),
                               format_value(worst.actual, spec.dtype),
                               format_value(worst.expected, spec.dtype));
    if (result.failing > 1)
      result.cause += fmt::format(", and {} more are wrong", result.failing - 1);
  }

  void record(std::uint64_t position, RowResult result) {
    if (!result.regenerated) {
      findings_.rows_not_regenerated.push_back(position);
      return;
    }
    ++findings_.rows_compared;
    findings_.values_compared += recipe_.length();
    findings_.values_differing += result.differing;
    findings_.values_failing += result.failing;
    findings_.max_abs_diff = std::max(findings_.max_abs_diff, result.max_abs_diff);
    if (result.ill_conditioned) findings_.ill_conditioned_rows.push_back(position);
    if (!result.matches()) {
      findings_.add_bad_row(position, std::move(result.cause));
      return;
    }
    const std::uint64_t row = row_at(position, lost_);
    past_gp_rows_ = past_gp_rows_ || recipe_.family(row) != Family::gp;
    next_to_doubt_ = row + 1;
    doubtful_.clear();
  }

  const StoredShard& shard_;
  Recipe recipe_;
  const VerifyOptions& options_;
  Findings& findings_;
  std::vector<std::uint64_t> dropped_;
  /// How many rows the shard lacks that its record does not account for.
  std::uint64_t short_by_;
  bool is_prefix_;
  /// How many of those have been found to lie before the current position.
  std::uint64_t lost_ = 0;
  bool past_gp_rows_ = false;
  /// The ill-conditioned rows between the last match and `next_to_doubt_`.
  std::vector<std::uint64_t> doubtful_;
  std::uint64_t next_to_doubt_ = 0;
};

constexpr std::uint64_t default_sample = 20;

ShardRecord find_recipe(const StoredShard& shard, std::optional<std::uint64_t> number) {
  if (!shard.record) {
    return {make_tinycast({.recipe = std::string(tinycast_name), .shard = number.value_or(0)})};
  }
  ShardRecord record = parse_shard_record(shard.path_of(record_file), *shard.record);
  if (const std::uint64_t recorded = record.generator->blueprint().shard;
      number && number != recorded) {
    fail_on(shard.path_of(record_file), "says that this is shard {}, not shard {}.", recorded,
            *number);
  }
  return record;
}

/// What is wrong with indices that agree with each other, but perhaps not with the recipe.
std::optional<std::string> find_misfit(const StoredShard& shard, const ShardRecord& record) {
  const Blueprint& blueprint = record.generator->blueprint();
  const std::string lengths = shard.path_of(lengths_file);
  if (shard.rows() == 0) return fmt::format("{} has no rows.", lengths);
  if (record.series_written && record.series_written != shard.rows()) {
    return fmt::format("{} has {} rows, but {} says that {} were written.", lengths, shard.rows(),
                       record_file, *record.series_written);
  }
  if (shard.rows() + (record.dropped_rows ? record.dropped_rows->size() : 0) > blueprint.series) {
    return fmt::format("{} has {} rows, which is more than were planned.", lengths, shard.rows());
  }
  const std::uint64_t row_bytes = blueprint.length * sizeof(Half);
  for (std::uint64_t row = 0; row < shard.rows(); ++row) {
    if (std::cmp_not_equal(shard.lengths[row], blueprint.length)) {
      return fmt::format("{} gives row {} the length {}, but those of the {} recipe have {}.",
                         lengths, row, shard.lengths[row], blueprint.name, blueprint.length);
    }
    if (std::cmp_not_equal(shard.offsets[row], row * row_bytes)) {
      return fmt::format("{} gives row {} the offset {}, not {}.", shard.path_of(offsets_file), row,
                         shard.offsets[row], row * row_bytes);
    }
  }
  if (shard.payload->size() != shard.rows() * row_bytes) {
    return fmt::format("{} has {} bytes, but its rows take {}.", shard.payload->name(),
                       shard.payload->size(), shard.rows() * row_bytes);
  }
  if (blueprint.exact && shard.label_ids.empty()) {
    return fmt::format("{} or {} is missing.", shard.path_of(label_ids_file), labels_file);
  }
  return std::nullopt;
}

/// The first `rows`, and then those of `sample` evenly spread ones that come later.
Selection select_rows(std::uint64_t stored, const VerifyOptions& options) {
  const std::uint64_t first = std::min(stored, options.rows.value_or(0));
  const std::uint64_t count =
      std::min(stored, options.rows || options.sample > 0 ? options.sample : default_sample);
  std::vector<std::uint64_t> later;
  for (std::uint64_t i = 0; i < count; ++i) {
    const auto position = static_cast<std::uint64_t>(
        count == 1 ? stored - 1 : __uint128_t{i} * (stored - 1) / (count - 1));
    if (position >= first) later.push_back(position);
  }
  return {first + later.size(),
          [first, later](std::uint64_t i) { return i < first ? i : later[i - first]; }};
}

void check_scale_factors(const StoredShard& shard, const Generator& generator, std::uint64_t wanted,
                         const Selection& selection, Findings& findings) {
  const auto check = [&](std::uint64_t position) {
    ++findings.scale_factors_compared;
    const float expected = generator.scale_factor(position);
    if (shard.scale_factors[position] == expected) return;
    ++findings.scale_factors_differing;
    findings.add_bad_row(position, fmt::format("{} has {}, not {}", scale_factors_file,
                                               shard.scale_factors[position], expected));
  };
  const std::uint64_t first = std::min(wanted, shard.rows());
  for (std::uint64_t position = 0; position < first; ++position) check(position);
  // So that a row that is said to be compared is compared whole.
  for (std::uint64_t i = 0; i < selection.count; ++i) {
    if (selection.at(i) >= first) check(selection.at(i));
  }
}

void check_labels(const StoredShard& shard, const Generator& generator, Findings& findings) {
  for (std::uint64_t row = 0; row < shard.rows(); ++row) {
    const std::string& label = shard.labels[shard.label_ids[row]];
    const std::string expected = label_of(generator.family(row), generator.blueprint().length);
    if (label == expected) continue;
    findings.add_bad_row(
        row, fmt::format("{} says {}, not {}", label_ids_file, excerpt(label), excerpt(expected)));
  }
}

/// Opening has tested the small files. A remote payload is left, since it would have to be fetched.
void finish_checksums(const StoredShard& shard, std::uint64_t length, const Execution& execution,
                      Findings& findings) {
  findings.checksums = shard.checksums;
  findings.checksum_faults = shard.checksum_faults;
  for (auto& [file, result] : findings.checksums) {
    const std::string path = shard.path_of(file);
    if (result == Checksum::missing) {
      const std::string fault = path + " is missing.";
      if (std::ranges::count(findings.damage, fault) == 0)
        findings.checksum_faults.push_back(fault);
    } else if (file == payload_file && shard.payload &&
               shard.payload->latency().waiting_reads == 0) {
      const bool matches =
          shard.payload->size() % (length * sizeof(Half)) == 0 &&
          payload_checksum(shard.payload, length, execution) == shard.payload_digest;
      result = matches ? Checksum::matches : Checksum::differs;
      if (!matches) findings.checksum_faults.push_back(describe_mismatch(path));
    }
  }
}

/// Only what checking the payload needs.
std::string pack_shard(const StoredShard& shard, std::optional<std::uint64_t> number) {
  Packer out;
  shard.payload->pack(out);
  return out
      .put(shard.folder, shard.offsets, shard.lengths, shard.means, shard.deviations, shard.record,
           number)
      .take();
}

/// This rank's part of the rows. Where a shard lacks rows that it does not name, each row is found
/// from the one before. A prefix gives no other clue, so the root then takes them all.
void check_share(const StoredShard& shard, const ShardRecord& record, const Selection& selection,
                 const VerifyOptions& options, Findings& findings) {
  const Ranks& ranks = options.ranks;
  RowRange share = ranks::share_of(selection.count, ranks.rank(), ranks.size());
  if (is_unrecorded_prefix(shard, record)) share = {0, ranks::is_root(ranks) ? selection.count : 0};
  PayloadCheck(shard, record, options, findings).run({share.size(), [&](std::uint64_t i) {
                                                        return selection.at(share.begin + i);
                                                      }});
  const auto shares = ranks::gather(ranks, findings.pack_payload());
  for (std::size_t rank = 1; rank < shares.size(); ++rank) findings.merge_payload(shares[rank]);
}

void help_verify(const VerifyOptions& options) {
  const std::string message = ranks::broadcast(options.ranks, "");
  if (message.empty()) return;  // The shard is damaged.
  Unpacker in(message);
  StoredShard shard{.folder = {}, .payload = unpack_source(in)};
  in.get_into(shard.folder, shard.offsets, shard.lengths, shard.means, shard.deviations,
              shard.record);
  const ShardRecord record = find_recipe(shard, in.get<std::optional<std::uint64_t>>());
  Findings findings{shard.folder, record.generator->blueprint()};
  check_share(shard, record, select_rows(shard.rows(), options), options, findings);
}

VerifyReport lead_verify(const std::string& source, const VerifyOptions& options) {
  const StoredShard shard = inspect_shard(source);
  const ShardRecord record = find_recipe(shard, options.shard);
  const Generator& generator = *record.generator;
  Findings findings{shard.folder, generator.blueprint(), record.built_by,
                    shard.rows(), shard.damage,          options.device.backend()};
  if (auto misfit = findings.damage.empty() ? find_misfit(shard, record) : std::nullopt) {
    if (!shard.record) misfit->append("\nWith no recipe.json, a shard is taken to be TinyCast's.");
    findings.damage.push_back(std::move(*misfit));
  }
  finish_checksums(shard, generator.blueprint().length, options.execution, findings);
  const bool needs_help = findings.damage.empty() && options.ranks.size() > 1;
  ranks::broadcast(options.ranks, needs_help ? pack_shard(shard, options.shard) : "");
  if (!findings.damage.empty()) return findings.report();

  const Selection selection = select_rows(shard.rows(), options);
  check_share(shard, record, selection, options, findings);
  check_scale_factors(shard, generator, options.scale_factors, selection, findings);
  if (generator.blueprint().exact) check_labels(shard, generator, findings);
  return findings.report();
}

}  // namespace

VerifyReport verify(const std::string& source, const VerifyOptions& options) {
  VerifyOptions own = options;
  own.execution = ranks::divided(own.ranks, own.execution);
  VerifyReport report;
  ranks::together(own.ranks, [&] {
    ranks::require_same(
        own.ranks, "options",
        fmt::format("rows {}, sample {}, exact {}", own.rows ? std::to_string(*own.rows) : "none",
                    own.sample, own.exact));
    if (ranks::is_root(own.ranks)) {
      report = lead_verify(source, own);
    } else {
      help_verify(own);
    }
    Unpacker(
        ranks::broadcast(own.ranks, Packer().put(report.passed, report.json, report.text).take()))
        .get_into(report.passed, report.json, report.text);
  });
  return report;
}

}  // namespace shardwise::corpus
