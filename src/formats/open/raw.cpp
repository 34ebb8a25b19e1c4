#include "formats/open/raw.hpp"

#include <algorithm>
#include <array>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/holes.hpp"
#include "formats/npy.hpp"
#include "formats/series.hpp"

namespace shardwise {
namespace {

/// In lower case. Empty if there is none, or it is a number, as in "dump.0001".
std::string kind_of_name(std::string_view path) {
  const std::string_view name = os::file_name(path);
  const std::size_t dot = name.rfind('.');
  if (dot == npos || std::ranges::all_of(name.substr(dot + 1), is_digit)) return {};
  return to_lower(name.substr(dot));
}

/// What lies beside data to describe it.
bool is_note(std::string_view path) {
  constexpr auto kinds =
      std::to_array<std::string_view>({".json", ".jsonl", ".md", ".txt", ".log", ".yaml", ".yml",
                                       ".toml", ".xml", ".xmf", ".py", ".sh", ".pkl", ".idx"});
  const std::string name = to_lower(os::file_name(path));
  return std::ranges::count(kinds, kind_of_name(path)) > 0 || name == "readme" || name == "license";
}

void choose_in_folder(Opener& opener, const std::string& path, Choice& choice) {
  const Inventory& inventory = opener.inventory(path);
  const std::vector<std::string> subfolders = inventory.subfolders();
  std::vector<std::string> names;
  for (const std::string& name : inventory.folder->list()) {
    if (name.starts_with('.') || std::ranges::count(subfolders, name) > 0) continue;
    if (is_note(name) || has_extension(name, ".npy") || has_extension(name, ".npz")) {
      choice.left_out.push_back({inventory.name_of(name), "its name is not that of a raw file"});
    } else {
      names.push_back(name);
    }
  }
  if (names.empty()) {
    fail_on(
        ErrorKind::not_found, inventory.name(),
        "has no raw files.\nName them with a glob, or leave out raw= (--raw) to read .npy files.");
  }
  // With no header to tell files apart by, any second series might belong to the array.
  const std::vector<Series> all = group_into_series(names);
  if (all.size() > 1) {
    const auto glob_of = [&](const Series& series) {
      std::vector<std::string> rest = names;
      std::erase_if(rest,
                    [&](const auto& name) { return std::ranges::count(series.names, name) > 0; });
      return shell_path(series.source(inventory.name(), rest));
    };
    fail_on(inventory.name(),
            "is ambiguous: its raw files are not one series.\nChoose some, such as {} or {}.",
            glob_of(all[0]), glob_of(all[1]));
  }
  const std::size_t before = choice.parts.size();
  require_no_twins(inventory.name(), all.front());
  if (!opener.options().allow_gaps) require_no_hole(inventory.name(), all.front());
  for (const std::string& name : all.front().names)
    choice.parts.push_back({{Location::Kind::file, inventory.folder->path_of(name)}});
  choice.keep_together(before);
}

void choose_in_glob(Opener& opener, const std::string& pattern, Choice& choice) {
  const Place& place = opener.places().of(pattern);
  Matches matches = expand_glob(opener.places(), pattern);
  std::vector<std::string>& paths = matches.paths;
  if (matches.kind == Location::Kind::folder && !std::ranges::all_of(matches.ignored, is_note)) {
    fail_on(shown(pattern), "matches both files and folders, such as {}.\nChoose one kind.",
            shown(paths.front()));
  }
  if (matches.kind == Location::Kind::file) {
    paths.insert(paths.end(), matches.ignored.begin(), matches.ignored.end());
    if (!std::ranges::all_of(paths, is_note)) {
      for (const std::string& path : paths) {
        if (is_note(path))
          choice.left_out.push_back({shown(path), "its name is not that of a raw file"});
      }
      std::erase_if(paths, is_note);
    }
  }
  sort_paths(paths);
  const auto other = std::ranges::find_if(paths, [&](const std::string& path) {
    return kind_of_name(path) != kind_of_name(paths.front());
  });
  if (matches.kind == Location::Kind::file && other != paths.end()) {
    fail_on(shown(pattern),
            "matches files of different kinds, such as {} and {}.\nEnd it with one extension.",
            shown(paths.front()), shown(*other));
  }
  for (const Series& series : group_into_series(paths)) require_no_twins("", series);
  if (!opener.options().allow_gaps)
    require_no_hole(paths, matches.pattern, [&](const auto& path) { return place.exists(path); });
  for (std::string& path : paths) choose_raw(opener, {matches.kind, std::move(path)}, choice);
}

/// An offset says that the user knows what the file begins with.
void require_raw(const Source& source, std::optional<std::uint64_t> offset) {
  const FileFormat* format = format_by_content(source);
  if (format == &npy_format) {
    const std::uint64_t header = read_npy_header(source).offset;
    if (offset.value_or(0) >= header) return;
    fail_on(source.name(),
            "is an .npy file, whose header would be taken for data.\nLeave out raw= (--raw), or "
            "skip the header with offset={0} (--offset {0}).",
            header);
  }
  const std::string head = source.read_text(0, std::min<std::uint64_t>(source.size(), 32));
  if (head.starts_with("version https://git-lfs")) fail_for_content(source, "raw data");
  const bool is_gzip = head.starts_with("\x1F\x8B\x08") && has_extension(source.name(), ".gz");
  if (offset || (format == nullptr && !is_gzip)) return;
  fail_on(
      source.name(),
      "looks like {}, and not like raw data.\nIf it is raw all the same, say where its elements "
      "begin, as with offset=0 (--offset 0).",
      is_gzip ? "a gzip file" : format->description);
}

}  // namespace

void choose_raw(Opener& opener, const Location& location, Choice& choice) {
  if (location.key) fail_on(shown(location.path), "is to be read as raw, so it has no keys.");
  if (location.kind == Location::Kind::folder) {
    choose_in_folder(opener, location.path, choice);
  } else if (location.kind == Location::Kind::glob) {
    choose_in_glob(opener, location.path, choice);
  } else {
    choice.parts.push_back({location});
  }
}

Header raw_header(const Places& places, const Location& file, const OpenOptions& options,
                  const Task& task) {
  StoredType type = parse_stored_type(options.raw.value_or(""));
  ArraySpec row{type.dtype, options.row_shape.value_or(Shape())};
  const std::string described = fmt::format(
      "{}{}", row.dtype.name(), row.shape.empty() ? "" : " of shape " + format_shape(row.shape));
  if (row.bytes() == 0) fail("a raw file cannot be counted in rows of 0 bytes ({}).", described);

  const OpenedFile opened = places.of(file.path).open_within(task, file.path);
  const Source& source = *opened.now;
  require_raw(source, options.offset);
  const std::uint64_t offset = options.offset.value_or(0);
  if (offset > source.size())
    fail_on(source.name(), "has {} bytes, fewer than the offset of {}.", source.size(), offset);
  const std::uint64_t bytes = source.size() - offset;
  if (bytes % row.bytes() != 0) {
    fail_on(source.name(),
            "has {} bytes{}, which is not a whole number of rows of {} bytes ({}): {} are left "
            "over.\nCheck the type, the row shape and the offset, and that the file is complete.",
            bytes, offset > 0 ? " after its offset" : "", row.bytes(), described,
            bytes % row.bytes());
  }
  const std::uint64_t rows = bytes / row.bytes();
  row.shape.insert(row.shape.begin(), rows);
  return {{opened.lasting, {std::move(type), std::move(row.shape), offset}}};
}

}  // namespace shardwise
