#include "api/corpus_folders.hpp"

#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "corpus/stored_shard.hpp"
#include "format/numbered_name.hpp"
#include "format/shard_order.hpp"
#include "os/path.hpp"

namespace shardwise::corpus {
namespace {

/// Whether the glob would have found the path, had it been there.
bool would_match(std::string_view glob, std::string_view path) {
  auto patterns = split(glob, '/');
  auto names = split(path, '/');
  std::erase(patterns, "");
  std::erase(names, "");
  return std::ranges::equal(patterns, names, [](std::string_view pattern, std::string_view name) {
    return pattern == name || os::name_matches(std::string(pattern), std::string(name));
  });
}

/// A number may be skipped only if the glob that found the folders leaves it out.
std::vector<std::string> in_order(std::vector<std::string> folders, const std::string& glob) {
  try {
    return order_matches(std::move(folders), false,
                         [&](const std::string& path) { return !would_match(glob, path); });
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found) throw;
    // The usual advice is --allow-gaps, which a corpus does not take.
    fail_on(ErrorKind::not_found, error.object(),
            "is missing from the numbered shards.\nBuild or restore it, or name the shards that "
            "you want: in a list, or with a glob such as 'corpus4096_[013]'.");
  }
}

bool has_part_of_shard(const Folder& folder) {
  return is_shard(folder) || folder.has(deviations_file) || folder.has(scale_factors_file);
}

/// The same for the folders of one numbered series.
std::string series_of(const std::string& folder) {
  return NumberedName(os::file_name(folder)).replace_runs("/");
}

}  // namespace

std::vector<std::string> find_shards(const Places& places, const Location& location) {
  const std::string& source = location.path;
  const Place& place = places.of(source);
  if (location.kind == Location::Kind::glob)
    return in_order(expand_glob(places, source).paths, source);
  if (location.kind == Location::Kind::file || !place.can_list(source) ||
      is_shard(*place.folder(source, lengths_file))) {
    return {source};
  }

  const std::string glob = os::join(escape_glob(source), "*/");
  auto folders = place.glob(glob);
  std::set<std::string> series;
  for (std::string& folder : folders) {
    const bool is_begun = has_part_of_shard(*place.folder(folder, lengths_file)) ||
                          has_unfinished_build(place, folder);
    folder.pop_back();
    if (is_begun) series.insert(series_of(folder));
  }
  // A folder that is named like the shards is one, even if nothing has reached it yet.
  std::erase_if(folders, [&](const auto& folder) { return !series.contains(series_of(folder)); });
  return folders.empty() ? std::vector{source}
                         : in_order(std::move(folders), os::join(source, "*"));
}

}  // namespace shardwise::corpus
