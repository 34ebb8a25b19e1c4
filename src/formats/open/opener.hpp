#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/os/workers.hpp"
#include "formats/file_formats.hpp"
#include "formats/open/inventory.hpp"
#include "formats/open/join.hpp"
#include "shardwise/open.hpp"

// The one opener. It takes an inventory of each folder that a source reaches, and the folder's
// layout says what that means: as one array for `open`, and as a set for `open_set`.

namespace shardwise {

/// The files of one array, and what lies beside them.
struct Choice {
  std::vector<Part> parts;
  std::vector<LeftOut> left_out{};

  /// The parts from `first` on are one folder's array.
  void keep_together(std::size_t first) {
    for (std::size_t i = first + 1; i < parts.size(); ++i) parts[i].follows_in_folder = true;
  }
};

inline Part part_of_member(const std::string& folder, Array array) {
  return {.location = {Location::Kind::folder, folder}, .opened = std::move(array)};
}

/// One attempt to open a source. It keeps what it has seen, which parts and choices refer to.
class Opener {
 public:
  /// Runs `work`, and runs it again with a new opener if a writer has committed meanwhile.
  static void attempt(const OpenOptions& options, const std::function<void(Opener&)>& work);

  [[nodiscard]] const Places& places() const { return places_; }
  [[nodiscard]] const OpenOptions& options() const { return options_; }

  /// The caller will compare the shards with `_meta.json` itself, so a lost one is no error here.
  void report_lost_shards() { reports_lost_shards_ = true; }

  /// Runs `work` on each of `count` files, as many at a time as suits their place.
  void for_each_header(const Place& place, std::size_t count, const os::Work& work) const;

  const Inventory& inventory(const std::string& folder);
  /// Appends the location's files, taken as one array.
  void choose(Location location, Choice& choice);
  /// The same for all the locations of one source. Of archives that have distinct names, as a
  /// model's files do, only the one with the key counts.
  void choose_all(const std::vector<Location>& locations, Choice& choice);
  /// Appends the array that the folder's set has under `key`, or its only one.
  void choose_member(const Inventory& folder, const std::optional<std::string>& key,
                     Choice& choice);

  /// Throws if a file is missing, or two have one number.
  [[nodiscard]] std::vector<Part> parts_of(const Inventory& inventory, const Series& series);
  /// In parallel.
  [[nodiscard]] std::vector<std::shared_ptr<const Archive>> open_files(
      const Place& place, const std::vector<std::string>& paths) const;

 private:
  Opener(const Places& places, const OpenOptions& options) : places_(places), options_(options) {}

  [[nodiscard]] const std::string* changed_folder() const;
  /// Empty unless the parts are archives with distinct names.
  [[nodiscard]] std::optional<Part> holder_of_key(std::span<const Part> parts) const;
  void choose_matches(const Location& glob, Choice& choice);
  Part part_of_file(Location file, bool is_named);
  /// A link to a saved shard brings that shard's checksum.
  Part part_behind_link(Location file);
  const Manifest* manifest_beside(const std::string& file);

  struct Neighbourhood {
    std::unique_ptr<const Folder> folder{};
    std::shared_ptr<const Manifest> manifest{};
  };

  const Places& places_;
  const OpenOptions& options_;
  bool reports_lost_shards_ = false;
  std::map<std::string, Inventory> inventories_;
  /// Folders of which only some shards were named, and which need no listing.
  std::map<std::string, Neighbourhood> neighbourhoods_;
};

}  // namespace shardwise
