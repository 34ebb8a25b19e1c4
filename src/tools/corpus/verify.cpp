#include <algorithm>

#include "array/packed.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "ranks/collective.hpp"
#include "tools/corpus/payload_check.hpp"
#include "tools/corpus/tinycast/tinycast.hpp"

namespace shardwise::corpus {
namespace {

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
  check_payload(shard, record,
                {share.size(), [&](std::uint64_t i) { return selection.at(share.begin + i); }},
                options, findings);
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
