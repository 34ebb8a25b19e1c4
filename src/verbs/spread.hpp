#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/open/dataset.hpp"
#include "shardwise/compare.hpp"
#include "shardwise/ranks.hpp"
#include "verbs/deferred_checks.hpp"

// The verbs, spread over ranks. All but the last two must be called inside `ranks::together`.

namespace shardwise {

/// Throws if the sources are seen to mean other files to some rank. On the root, it says whether
/// all are known to share them, as on one file system.
bool require_same_view(const std::vector<std::string>& sources, const Ranks& ranks);

/// The root lists the files and gets the dataset. All ranks share in reading the headers of
/// shared files. Of copies and remote files the root reads them all, so that each rank's reads are
/// checked against the one version that the root saw.
std::optional<Dataset> open_on_root(const std::vector<std::string>& sources,
                                    const OpenOptions& options, Purpose purpose,
                                    const Ranks& ranks);

/// One rank's part of an array.
struct Share {
  ArraySpec whole;
  RowRange rows;
  Array tile;
  /// To be settled once every rank has read its tile.
  DeferredChecks checks;
};

/// Divides the root's array evenly. A rank learns of the shards that its rows lie in, and no
/// others.
Share divide_rows(const std::optional<Array>& on_root, const Ranks& ranks);

/// The digest of the whole, on the root. `tile` has the values of this rank's share.
std::string digest_shares(const Share& share, const Array& tile, const Ranks& ranks,
                          const Execution& execution);

struct DigestReport {
  ArraySpec spec;
  std::string digest;
  /// How the data disagrees with what was recorded of it.
  std::optional<std::string> damage;
  std::vector<LeftOut> left_out;
};

/// Only the root gets a report.
std::optional<DigestReport> digest_source(const std::string& source, const OpenOptions& options,
                                          const Ranks& ranks);
std::optional<Comparison> compare_sources(const std::string& actual, const std::string& expected,
                                          const std::optional<std::string>& baseline,
                                          const OpenOptions& opening, const CompareOptions& options,
                                          const Ranks& ranks);

}  // namespace shardwise
