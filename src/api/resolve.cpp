#include "api/resolve.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "format/shard_order.hpp"
#include "format/sniff.hpp"
#include "os/file.hpp"

namespace shardwise {
namespace {

using Kind = Location::Kind;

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

bool is_data(const std::string& path) { return format_by_name(path) != FileFormat::unknown; }

}  // namespace

Location resolve(const std::string& source) {
  if (source.empty()) fail("the source's name is empty.");
  if (const auto status = os::status(source)) {
    return {status->type == os::FileType::folder ? Kind::folder : Kind::file, source};
  }

  // Both the path and the key may hold colons.
  std::string path = source;
  std::optional<std::string> key;
  for (std::size_t colon = source.find(':'); colon != std::string::npos;
       colon = source.find(':', colon + 1)) {
    std::string file = source.substr(0, colon);
    if (is_type(file, os::FileType::regular))
      return {Kind::file, std::move(file), source.substr(colon + 1)};
    if (!key && (has_extension(file, ".npz") || has_extension(file, ".safetensors"))) {
      path = std::move(file);
      key = source.substr(colon + 1);
    }
  }
  if (path.find_first_of(wildcards) != std::string::npos) return {Kind::glob, path, key};
  fail_on(ErrorKind::not_found, path, "does not exist.");
}

Matches expand_glob(const std::string& pattern) {
  if (pattern.find("**") != std::string::npos) {
    fail_on(pattern, "has **, which is not supported.\nWrite one */ for each level of folders.");
  }
  auto paths = os::glob(protect_existing_folders(pattern));
  if (paths.empty()) fail_on(ErrorKind::not_found, pattern, "matches no file.");
  // "emb/*" also matches notes and sidecars, which are ignored as they are in a folder.
  std::vector<std::string> files;
  std::vector<std::string> folders;
  for (const std::string& path : paths) {
    if (is_data(path)) {
      files.push_back(path);
    } else if (is_type(path, os::FileType::folder)) {
      folders.push_back(path);
    }
  }
  if (files.empty() && !folders.empty()) return {std::move(folders), Kind::folder};
  for (const std::string& folder : folders) {
    if (std::ranges::none_of(os::list_files(folder), is_data)) continue;
    fail_on(pattern,
            "matches both files, such as {}, and folders of files, such as {}.\nChoose one kind.",
            files.front(), folder);
  }
  return {std::move(files.empty() ? paths : files), Kind::file};
}

}  // namespace shardwise
