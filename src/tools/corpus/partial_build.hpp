#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/os/publication.hpp"
#include "shardwise/corpus.hpp"
#include "tools/corpus/normalised.hpp"

namespace shardwise::corpus {

/// The rows made so far, kept in a hidden folder that outlives an interrupted build. A note there
/// says how many are safely on disk, with a checksum for each batch, so that the shard's checksums
/// never vouch for rows that were damaged while they waited. Whatever the files hold beyond the
/// sound batches is made again. The caller holds the folder's lock.
class PartialBuild {
 public:
  /// Removes what a build left that died after its commit, or before it had any rows.
  static void clear_if_spent(const std::string& folder);

  /// Takes up to `wanted` rows of an earlier build of the same recipe. Any others are discarded
  /// with `options.overwrite`, and otherwise it refuses. Call `clear_if_spent` first.
  PartialBuild(const std::string& folder, const Recipe& recipe, std::uint64_t wanted,
               const BuildOptions& options);

  [[nodiscard]] std::uint64_t written() const { return written_; }
  [[nodiscard]] const std::vector<std::uint64_t>& dropped_rows() const { return dropped_; }
  /// The next row of the plan.
  [[nodiscard]] std::uint64_t next_row() const { return written_ + dropped_.size(); }
  /// What became of an earlier build's rows that were not taken up.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

  /// Adds the next rows of the plan, less those that failed, and makes them durable.
  void append(const NormalisedRows& rows);
  /// Gives the payload, the means and the deviations a second name in the stage, so that they can
  /// still be resumed until the commit.
  void stage(const os::Publication& publication) const;
  void remove() const;

 private:
  struct Column {
    std::string_view file;
    std::uint64_t row_bytes;
  };

  struct Batch {
    RowRange rows;
    std::string checksum;
  };

  [[nodiscard]] std::string path_of(std::string_view name) const;
  /// Says whose the rows are, if they are not this recipe's.
  std::optional<std::string> read_note(std::string text);
  [[nodiscard]] std::string checksum_of(RowRange rows) const;
  [[nodiscard]] std::uint64_t count_sound_rows(const Execution& execution) const;
  /// Forgets the rows past the first `count`.
  void keep_only(std::uint64_t count);
  void write_note() const;

  std::string folder_;
  std::string identity_;
  std::array<Column, 3> columns_;
  std::uint64_t written_ = 0;
  std::vector<std::uint64_t> dropped_;
  std::vector<Batch> batches_;
  std::vector<std::string> warnings_;
};

}  // namespace shardwise::corpus
