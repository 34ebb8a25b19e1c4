#include "formats/archive.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

std::string list_keys(const std::vector<std::string>& keys) { return list_excerpts(keys, 20); }

}  // namespace

std::size_t find_member(const Archive& archive, const std::string& file,
                        const std::optional<std::string>& key) {
  if (key && !archive.is_named()) fail_on(file, "is an .npy file of one array, which has no keys.");
  return find_key(archive.keys(), file, key);
}

std::size_t find_key(const std::vector<std::string>& keys, const std::string& file,
                     const std::optional<std::string>& key) {
  if (keys.empty()) fail_on(file, "holds no arrays.");
  if (!key) {
    if (keys.size() == 1) return 0;
    fail_on(file, "holds {} arrays: {}.\nName one, as in {}.", keys.size(), list_keys(keys),
            shell_quote(file + ":" + keys.front()));
  }
  auto found = std::ranges::find(keys, *key);
  // As NumPy does, take a member's file name for its key.
  if (found == keys.end() && key->ends_with(".npy")) {
    found = std::ranges::find(keys, key->substr(0, key->size() - 4));
  }
  if (found == keys.end()) {
    fail_on(file, "has no array named {}.\nIt has {}.", excerpt(*key), list_keys(keys));
  }
  if (std::ranges::count(keys, *found) > 1) {
    fail_on(file, "has more than one array named {}.", excerpt(*key));
  }
  return static_cast<std::size_t>(found - keys.begin());
}

}  // namespace shardwise
