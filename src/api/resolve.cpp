#include "api/resolve.hpp"

#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "format/manifest.hpp"
#include "format/shard_names.hpp"
#include "format/shard_order.hpp"
#include "format/sniff.hpp"
#include "os/file.hpp"
#include "os/path.hpp"

namespace shardwise {
namespace {

constexpr std::string_view wildcards = "*?[";

bool is_type(const std::string& path, os::FileType type) {
  const auto status = os::status(path);
  return status && status->type == type;
}

/// The leading folders that exist are meant literally, whatever characters they hold.
std::string protect_existing_folders(const std::string& pattern) {
  std::size_t literal = 0;
  for (std::size_t slash = pattern.find('/', 1); slash != std::string::npos;
       slash = pattern.find('/', slash + 1)) {
    if (!is_type(pattern.substr(0, slash), os::FileType::folder)) break;
    literal = slash;
  }
  return escape_glob(pattern.substr(0, literal)) + pattern.substr(literal);
}

/// A glob cannot see a lost last shard, but the folder's manifest can.
void require_listed_shards(const std::vector<Location>& locations) {
  std::set<std::string> folders;
  for (const Location& location : locations) {
    if (shard_number(os::file_name(location.path))) folders.insert(os::parent(location.path));
  }
  for (const std::string& folder : folders) {
    const std::string path = os::join(folder, manifest_name);
    if (auto text = os::read_file(path)) {
      match_files(parse_manifest(path, std::move(*text)), folder,
                  shards_among(os::list_files(folder)), false);
    }
  }
}

std::vector<Location> expand_glob(const std::string& pattern, const std::optional<std::string>& key,
                                  bool allow_gaps) {
  auto paths = os::glob(protect_existing_folders(pattern));
  if (paths.empty()) fail_on(ErrorKind::not_found, pattern, "matches no file.");
  // "emb/*" also matches notes and sidecars, which are ignored as they are in a folder.
  const auto is_data = [](const std::string& path) {
    return format_by_name(path) != FileFormat::unknown;
  };
  const bool has_data = std::ranges::any_of(paths, is_data);
  if (has_data) std::erase_if(paths, std::not_fn(is_data));

  const auto exists = [](const std::string& path) { return os::status(path).has_value(); };
  std::vector<Location> locations;
  for (std::string& path : order_matches(std::move(paths), allow_gaps, exists)) {
    const bool is_folder = !has_data && !key && is_type(path, os::FileType::folder);
    locations.push_back({std::move(path), is_folder, key});
  }
  if (!allow_gaps) require_listed_shards(locations);
  return locations;
}

}  // namespace

std::vector<Location> resolve(const std::string& source, bool allow_gaps) {
  if (source.empty()) fail("the source's name is empty.");
  if (const auto status = os::status(source))
    return {{source, status->type == os::FileType::folder}};

  // Both the path and the key may hold colons.
  std::string path = source;
  std::optional<std::string> key;
  for (std::size_t colon = source.find(':'); colon != std::string::npos;
       colon = source.find(':', colon + 1)) {
    std::string file = source.substr(0, colon);
    if (is_type(file, os::FileType::regular))
      return {{std::move(file), false, source.substr(colon + 1)}};
    if (!key && (has_extension(file, ".npz") || has_extension(file, ".safetensors"))) {
      path = std::move(file);
      key = source.substr(colon + 1);
    }
  }
  if (path.find_first_of(wildcards) != std::string::npos) return expand_glob(path, key, allow_gaps);
  fail_on(ErrorKind::not_found, path, "does not exist.");
}

}  // namespace shardwise
