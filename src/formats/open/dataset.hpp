#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/open/join.hpp"
#include "formats/sample_meta.hpp"
#include "shardwise/array_set.hpp"
#include "shardwise/open.hpp"

namespace shardwise {

class Opener;
struct Choice;

/// A source opened as one array, with what its folder says about it.
struct Dataset {
  Array array;
  /// The type in the files, before any cast. Empty if they differ.
  std::optional<DType> stored_dtype{};
  /// The arrays, and the bytes, that lie beside it and are not read.
  std::vector<LeftOut> left_out{};

  // The rest is only for a source that is one folder.
  /// What `_shardwise.json` records of this very array.
  std::optional<std::string> digest{};
  std::optional<SampleMeta> sample{};
  /// Why `_meta.json` is not a sample's.
  std::optional<std::string> sample_problem{};
};

/// What differs among those who open a dataset.
struct Purpose {
  /// The caller compares the shards with `_meta.json`, and reports it if one is lost.
  bool verifies_sample = false;
  /// List subfolders as left out too, which takes a second listing.
  bool lists_subfolders = false;
  StoredAs stored_as = StoredAs::all;
  /// By default, `read_headers`.
  HeaderReader reader{};
};

Dataset open_dataset(const std::vector<std::string>& sources, const OpenOptions& options,
                     const Purpose& purpose = {});

/// The one array that `open_all` gives, if there is one, and otherwise the arrays of all the sets.
ArraySet open_array_or_set(const std::vector<std::string>& sources, const OpenOptions& options);
/// The same, but a single source is opened as `open_set` does.
ArraySet open_set_of_all(const std::vector<std::string>& sources, const OpenOptions& options);

// `open_dataset` within one attempt, and its second half.
Dataset open_choice(Opener& opener, const std::vector<std::string>& sources,
                    const Purpose& purpose);
Dataset join_choice(const Opener& opener, Choice choice, const Purpose& purpose);

/// Says how `digest` disagrees with the dataset's record. Empty if it agrees, or there is none.
std::optional<std::string> disagreement_with_record(const Dataset& dataset,
                                                    const std::string& digest);

}  // namespace shardwise
