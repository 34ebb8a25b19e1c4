#pragma once

#include <optional>
#include <span>
#include <string>

#include "formats/open/members.hpp"
#include "formats/open/opener.hpp"

namespace shardwise {

/// A way in which a folder holds arrays: one row of the table in layouts.cpp.
struct FolderLayout {
  bool (*fits)(const Inventory& inventory);
  /// Appends the files of the folder as one array, or of the one that `key` names. Throws if there
  /// is no such array, saying how to name one.
  void (*choose)(Opener& opener, const Inventory& inventory, const std::optional<std::string>& key,
                 Choice& choice);
  /// Adds every array that the folder holds.
  void (*gather)(Members& members, const Inventory& inventory);
};

const FolderLayout& layout_of(const Inventory& inventory);

/// Of a `Writer` that has not closed.
extern const FolderLayout growing_layout;
extern const FolderLayout corpus_layout;
/// From `torch.distributed.checkpoint`.
extern const FolderLayout checkpoint_layout;
extern const FolderLayout model_layout;
/// Any other folder: a tree of files.
extern const FolderLayout tree_layout;

/// Lists the folder's files of arrays, but for the `chosen` series, if there is one.
void leave_out_beside(const Inventory& inventory, const Series* chosen, Choice& choice);
/// Gathers the folder as a tree, but for the files that its own layout has `taken`.
void gather_tree(Members& members, const Inventory& inventory,
                 std::span<const std::string_view> taken);

/// The folders of the corpus shards that a source means, in order. A list or a glob means what it
/// names. A folder of shards must have no hole in their count, and those that are half built or
/// half copied are listed, for opening to refuse.
std::vector<std::string> find_corpus_shards(const Places& places, const Location& location);

/// The files beside a model's `weights` that a copy of the model needs: those with no arrays.
std::vector<std::string> find_companions(const Opener& opener, const std::string& weights);
/// For a folder that has .npy files beside `weights`, a checkpoint's file. A numbered series stays
/// the folder's array, whatever model made it. Any other such file does not.
void choose_series_beside(Opener& opener, const Inventory& inventory, const std::string& weights,
                          Choice& choice);

// A model's weights, from its index.
Part find_tensor(const Opener& opener, const std::string& index,
                 const std::optional<std::string>& key);
void gather_indexed(Members& members, const std::string& index);

}  // namespace shardwise
