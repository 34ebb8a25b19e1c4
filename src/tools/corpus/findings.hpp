#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/corpus/layout.hpp"
#include "shardwise/corpus.hpp"
#include "tools/corpus/synth/generator.hpp"

namespace shardwise::corpus {

/// What a verification found.
struct Findings {
  struct BadRow {
    std::uint64_t row;
    std::string cause;
  };

  std::string source;
  Blueprint blueprint;
  std::optional<std::string> built_by{};
  std::uint64_t rows_stored = 0;
  /// Faults in the structure, after which no row can be compared.
  std::vector<std::string> damage{};

  Backend backend = Backend::cpu;
  /// Empty if the shard records none.
  ChecksumResults checksums{};
  std::vector<std::string> checksum_faults{};
  /// Empty until rows are regenerated.
  std::optional<Owner> owner{};

  std::uint64_t rows_compared = 0;
  std::uint64_t values_compared = 0;
  /// In any bit, and by more than is allowed.
  std::uint64_t values_differing = 0;
  std::uint64_t values_failing = 0;
  double max_abs_diff = 0;
  std::uint64_t scale_factors_compared = 0;
  std::uint64_t scale_factors_differing = 0;

  /// The lowest few, in order.
  std::vector<BadRow> bad_rows{};
  /// Rows that were given the wider tolerance.
  std::vector<std::uint64_t> ill_conditioned_rows{};
  /// Rows that the shard has but that fail to factorise here, so nothing can be said of them.
  std::vector<std::uint64_t> rows_not_regenerated{};

  void add_bad_row(std::uint64_t row, std::string cause);
  /// What was found in the payload, for the root to merge in the order of the rows.
  [[nodiscard]] std::string pack_payload() const;
  void merge_payload(std::string_view packed);
  [[nodiscard]] VerifyReport report() const;
};

}  // namespace shardwise::corpus
