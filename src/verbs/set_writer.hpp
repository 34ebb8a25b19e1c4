#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/publication.hpp"
#include "shardwise/save.hpp"
#include "verbs/archive_writer.hpp"

namespace shardwise {

/// Whether `save` makes one file of this path, and not a folder.
bool names_one_file(const std::string& path);
/// Whether that file has a name for each array.
bool names_an_archive(const std::string& path);
/// Throws if the options give both a number of shards and their size.
void require_one_size(const SaveOptions& options);

/// What the set's source has besides its arrays, and besides a model's config and tokenizer.
std::vector<LeftOut> left_out_but_companions(const ArraySet& set);

/// Saves a set as one file, or as a model's folder. It refuses what is there already when it is
/// made, so make it before any work.
class SetWriter {
 public:
  /// It refers to the options.
  SetWriter(std::string path, const SaveOptions& options);

  /// The one that is written to. It exists.
  [[nodiscard]] std::string folder() const;
  /// Once.
  SaveReport write(const ArraySet& set);

 private:
  void survey_folder();
  SaveReport write_file(os::PendingFile& file, const ArraySet& set, Contents& contents) const;
  SaveReport write_model(os::Publication& publication, const ArraySet& set,
                         Contents& contents) const;

  std::string path_;
  const SaveOptions& options_;
  std::optional<os::PendingFile> file_;
  std::optional<os::Publication> publication_;
  /// The folder's files that hold or list arrays, other than training state.
  std::vector<std::string> existing_;
};

}  // namespace shardwise
