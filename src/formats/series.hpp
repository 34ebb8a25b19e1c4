#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/hex_names.hpp"

// Which files belong together, and in what order, judged by their names alone.

namespace shardwise {

/// Files whose names differ only in numbers, dates or hashes. One file may be a series by itself.
struct Series {
  /// In order.
  std::vector<std::string> names;
  /// If they are told apart by hex digits.
  std::optional<HexGroup> hex{};

  /// False for one file, unless its name suggests others, as "emb_0.npy" does.
  [[nodiscard]] bool is_numbered() const;
  /// Whether they are `shard_N.npy`.
  [[nodiscard]] bool is_of_shards() const;
  /// "emb" for "emb.npy", and for "emb_0.npy" and so on, however many there are.
  [[nodiscard]] std::string stem() const;
  /// A source that reads these files of `folder`, and none of its `others`.
  [[nodiscard]] std::string source(const std::string& folder,
                                   const std::vector<std::string>& others) const;
};

/// In the natural order of their first names.
std::vector<Series> group_into_series(std::vector<std::string> names);
/// The same with no regard to hex digits. `names` are in natural order.
std::vector<Series> group_by_digits(const std::vector<std::string>& names);

/// Natural order, except that hexadecimal numbers go by their value.
void sort_paths(std::vector<std::string>& paths);

/// Throws if two files have one number, as "emb_1" and "emb_01" have.
void require_no_twins(const std::string& folder, const Series& series);

/// `path` as a glob that matches only itself.
std::string escape_glob(const std::string& path);

}  // namespace shardwise
