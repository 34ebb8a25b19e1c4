#include "tools/corpus/payload_check.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/fail.hpp"
#include "shardwise/load.hpp"
#include "shardwise/views.hpp"
#include "tools/corpus/batches.hpp"
#include "tools/corpus/normalised.hpp"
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
    Batches batches("verifying", selection.count, recipe_.length(), options_.execution);
    for (std::uint64_t done = 0; done < selection.count;) {
      std::vector<std::uint64_t> positions(batches.next(selection.count - done));
      for (std::size_t i = 0; i < positions.size(); ++i) positions[i] = selection.at(done + i);
      std::vector<std::uint64_t> rows(positions.size());
      std::ranges::transform(positions, rows.begin(),
                             [&](auto position) { return row_at(position, lost_); });

      std::vector<Half> stored(positions.size() * recipe_.length());
      load_into(take(payload, positions), std::as_writable_bytes(std::span(stored)),
                {options_.execution.threads});
      const NormalisedRows fresh = normalise(recipe_.rows(rows), batches.execution());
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
      const NormalisedRows fresh = normalise(recipe_.rows(RowRange{skipped + 1, skipped + 2}), {1});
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

}  // namespace

bool is_unrecorded_prefix(const StoredShard& shard, const ShardRecord& record) {
  return !record.dropped_rows &&
         record.generator->blueprint().series - shard.rows() > most_lost_rows;
}

void check_payload(const StoredShard& shard, const ShardRecord& record, const Selection& selection,
                   const VerifyOptions& options, Findings& findings) {
  PayloadCheck(shard, record, options, findings).run(selection);
}

}  // namespace shardwise::corpus
