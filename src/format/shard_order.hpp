#pragma once

#include <functional>
#include <string>
#include <vector>

// Which files are the data, and in what order, judged by their names alone.

namespace shardwise {

/// Of the files in `folder`, the names of the shards in order. Throws on a gap or an ambiguity.
std::vector<std::string> order_folder(const std::string& folder, std::vector<std::string> names,
                                      bool allow_gaps);

/// The paths that a glob matched, in order. The user chose them, so several series may be mixed,
/// and a gap is an error only if `exists` says that the file is really missing.
std::vector<std::string> order_matches(std::vector<std::string> paths, bool allow_gaps,
                                       const std::function<bool(const std::string&)>& exists);

/// `path` as a glob that matches only itself.
std::string escape_glob(const std::string& path);

}  // namespace shardwise
