#include "formats/open/resolve.hpp"
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "formats/corpus/stored_shard.hpp"
#include "formats/file_formats.hpp"
#include "formats/model_index.hpp"
#include "formats/place.hpp"
#include "formats/series.hpp"
#include "formats/shard_names.hpp"
#include "storage/remote/store.hpp"

namespace shardwise {
namespace {

/// "{0000..0015}" within a name. As in bash, it includes both ends and may count down, and a
/// leading zero at either end pads every number to the width of the wider.
struct NameRange {
  /// Where it is in the text, braces included.
  std::size_t begin;
  std::size_t end;
  std::uint64_t first;
  std::uint64_t last;
  std::size_t width;

  [[nodiscard]] std::uint64_t count() const;
  [[nodiscard]] std::string number(std::uint64_t index) const;
};

std::uint64_t NameRange::count() const {
  return std::min<std::uint64_t>(std::max(first, last) - std::min(first, last), max_size) + 1;
}

std::string NameRange::number(std::uint64_t index) const {
  return fmt::format("{:0{}}", first <= last ? first + index : first - index, width);
}

/// The first one at or after `from`.
std::optional<NameRange> find_range(std::string_view text, std::size_t from) {
  constexpr std::size_t none = std::string_view::npos;
  const auto is_padded = [](std::string_view end) { return end.size() > 1 && end[0] == '0'; };
  for (std::size_t open = text.find('{', from); open != none; open = text.find('{', open + 1)) {
    const std::size_t close = text.find_first_not_of("0123456789.", open + 1);
    if (close == none || text[close] != '}') continue;
    const std::string_view inside = text.substr(open + 1, close - open - 1);
    const std::size_t dots = inside.find("..");
    if (dots == none) continue;
    const std::string_view low = inside.substr(0, dots);
    const std::string_view high = inside.substr(dots + 2);
    const auto first = parse_unsigned(low);
    const auto last = parse_unsigned(high);
    if (!first || !last) continue;
    return NameRange{open, close + 1, *first, *last,
                     is_padded(low) || is_padded(high) ? std::max(low.size(), high.size()) : 1};
  }
  return std::nullopt;
}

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

bool may_have_keys(std::string_view path) {
  return format_by_name(path) != nullptr || is_model_index(path) || has_extension(path, ".bin");
}

struct Keyed {
  std::string path;
  std::optional<std::string> key{};
};

/// "model/:KEY", and the same for a glob or a range of folders. The slash may be left out after a
/// folder that exists, unless the rest could be a path, as in "12:30/*" beside a folder "12".
std::optional<Keyed> split_after_folder(const std::string& source) {
  for (std::size_t colon = source.rfind(':'); colon != npos && colon > 0;
       colon = source.rfind(':', colon - 1)) {
    std::string folder = source.substr(0, colon);
    const std::size_t slash = source.find('/', colon);
    if (slash != npos && os::status(source.substr(0, slash))) break;
    if (folder.ends_with('/') ||
        (source.find_first_of("*?[{", colon) == npos && is_type(folder, os::FileType::folder))) {
      return Keyed{std::move(folder), source.substr(colon + 1)};
    }
  }
  return std::nullopt;
}

/// Both the path and the key may hold colons.
Keyed split_path(const std::string& source) {
  Keyed keyed{source};
  if (os::status(source)) return keyed;
  for (std::size_t colon = source.find(':'); colon != std::string::npos;
       colon = source.find(':', colon + 1)) {
    std::string file = source.substr(0, colon);
    if (is_type(file, os::FileType::regular)) return {std::move(file), source.substr(colon + 1)};
    if (!keyed.key && may_have_keys(file)) keyed = {std::move(file), source.substr(colon + 1)};
  }
  if (auto of_folder = split_after_folder(source)) return std::move(*of_folder);
  return keyed;
}

/// The key follows the file's name. An archive's may also end the query.
Keyed split_address(const std::string& source) {
  const auto [begin, end] = remote::path_in_address(source);
  for (std::size_t colon = source.find(':', begin); colon < end;
       colon = source.find(':', colon + 1)) {
    if (source[colon - 1] != '/' && !may_have_keys(std::string_view(source).substr(0, colon)))
      continue;
    return {source.substr(0, colon) + source.substr(end),
            source.substr(colon + 1, end - colon - 1)};
  }
  const std::size_t last = source.find_last_of(":&=");
  const std::string_view file = std::string_view(source).substr(0, end);
  if (last > end && source[last] == ':' && may_have_keys(file) && !has_extension(file, ".npy")) {
    return {source.substr(0, last), source.substr(last + 1)};
  }
  return {source};
}

/// A bucket may refuse to say whether a name exists, and yet serve the files of the range.
bool is_meant_literally(const Place& place, const std::string& path) {
  try {
    return place.can_list(path) && place.exists(path);
  } catch (const Error&) {
    if (!place.is_remote()) throw;
    return false;
  }
}

std::vector<std::string> expand_ranges(const Place& place, const std::string& path) {
  const auto [begin, end] =
      place.is_remote() ? remote::path_in_address(path) : remote::AddressPath{0, path.size()};
  const std::string_view text = std::string_view(path).substr(0, end);
  std::vector<NameRange> ranges;
  std::uint64_t count = 1;
  for (auto range = find_range(text, begin); range; range = find_range(text, range->end)) {
    if (is_meant_literally(place, path.substr(0, text.find('/', range->end)))) continue;
    if (range->count() > max_shards / count)
      fail_on(shown(path), "names more than the limit of {} files.", max_shards);
    count *= range->count();
    ranges.push_back(*range);
  }
  std::vector<std::string> paths(count, path);
  for (std::uint64_t i = 0; i < count; ++i) {
    std::uint64_t rest = i;
    for (const NameRange& range : std::views::reverse(ranges)) {
      paths[i].replace(range.begin, range.end - range.begin, range.number(rest % range.count()));
      rest /= range.count();
    }
  }
  return paths;
}

/// A web address with no telling name is a folder if the files that we know are in it. It is a
/// file if it holds arrays, and not a server's page about a folder.
Kind kind_without_listing(const Place& place, const std::string& path) {
  const auto folder = place.folder(path, key_shard_name);
  if (!folder->list().empty() || corpus::is_shard(*folder)) return Kind::folder;
  std::string problem = fmt::format("has no {}, corpus shard or model", manifest_name);
  try {
    if (!path.ends_with('/') && place.exists(path) &&
        format_by_content(*place.open(path).now) != nullptr) {
      return Kind::file;
    }
  } catch (const Error& error) {
    problem = fmt::format("cannot be read as a file ({}), {}", error.what(), problem);
  }
  fail_for_no_listing(path, path, problem);
}

bool has_wildcard(const Place& place, std::string_view path) {
  if (place.can_list(std::string(path))) return path.find_first_of(wildcards) != std::string::npos;
  const auto [begin, end] = remote::path_in_address(path);
  return path.find('*', begin) < end;
}

Kind kind_of(const Place& place, const std::string& path) {
  // A remote glob finds a name that only looks like one in the listing that it needs anyway.
  if (place.is_remote() && has_wildcard(place, path)) return Kind::glob;
  const auto type = place.type_of(path);
  if (!type && has_wildcard(place, path)) return Kind::glob;
  if (!type) fail_on(ErrorKind::not_found, shown(path), "does not exist.");
  if (type != os::FileType::folder) return Kind::file;
  return place.can_list(path) ? Kind::folder : kind_without_listing(place, path);
}

}  // namespace

std::vector<Location> resolve_all(const Places& places, const std::string& source, bool is_raw) {
  if (source.empty()) fail("the source's name is empty.");
  const Place& place = places.of(source);
  const Keyed keyed = place.is_remote() ? split_address(source) : split_path(source);
  std::vector<Location> locations;
  for (std::string& path : expand_ranges(place, keyed.path)) {
    const bool is_raw_file = is_raw && !place.can_list(path) && !has_wildcard(place, path);
    const Kind kind = is_raw_file ? Kind::file : kind_of(place, path);
    locations.push_back({kind, std::move(path), keyed.key});
  }
  return locations;
}

Location resolve(const std::string& source) {
  auto all = resolve_all(Places(), source);
  return all.size() == 1 ? std::move(all.front()) : Location{Kind::glob, source};
}

Matches expand_glob(const Places& places, const std::string& pattern) {
  const Place& place = places.of(pattern);
  if (pattern.find("**") != std::string::npos && place.can_list(pattern)) {
    fail_on(shown(pattern),
            "has **, which is not supported.\nWrite one */ for each level of folders.");
  }
  std::string meant = place.is_remote() ? pattern : protect_existing_folders(pattern);
  auto paths = place.glob(meant);
  if (paths.empty()) fail_on(ErrorKind::not_found, shown(pattern), "matches no file.");
  // "emb/*" also matches notes and sidecars, which are ignored as they are in a folder.
  std::vector<std::string> files;
  std::vector<std::string> folders;
  std::vector<std::string> ignored;
  for (const std::string& path : paths) {
    if (is_readable_name(path)) {
      files.push_back(path);
    } else if (place.type_of(path) == os::FileType::folder) {
      folders.push_back(path);
    } else {
      ignored.push_back(path);
    }
  }
  if (files.empty() && !folders.empty())
    return {std::move(folders), Kind::folder, std::move(meant), std::move(ignored)};
  for (const std::string& folder : folders) {
    if (std::ranges::none_of(place.folder(folder, key_shard_name)->list(), is_readable_name))
      continue;
    fail_on(shown(pattern),
            "matches both files, such as {}, and folders of files, such as {}.\nChoose one kind.",
            files.front(), folder);
  }
  if (files.empty()) return {std::move(paths), Kind::file, std::move(meant)};
  return {std::move(files), Kind::file, std::move(meant), std::move(ignored)};
}

}  // namespace shardwise
