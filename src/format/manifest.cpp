#include "format/manifest.hpp"

#include <unordered_map>

#include "core/descr.hpp"
#include "core/fail.hpp"
#include "core/json.hpp"
#include "core/scalars.hpp"
#include "core/text.hpp"
#include "format/shard_names.hpp"
#include "os/path.hpp"

namespace shardwise {
namespace {

constexpr std::uint64_t format_version = 1;
constexpr std::string_view way_on =
    "If the change is meant, delete _shardwise.json: the shards are read without it.";

}  // namespace

std::string format_manifest(const Manifest& manifest) {
  Json::List files;
  for (const auto& [name, rows] : manifest.files) {
    files.emplace_back(Json::Object{{"name", name}, {"rows", rows}});
  }
  return Json(Json::Object{{"version", format_version},
                           {"dtype", manifest.spec.dtype.name()},
                           {"shape", manifest.spec.shape},
                           {"digest", manifest.digest},
                           {"files", std::move(files)}})
      .dump_file();
}

Manifest parse_manifest(const std::string& path, std::string text) {
  try {
    const Json root = Json::parse(std::move(text));
    if (const std::uint64_t version = root.at("version").as_unsigned(); version != format_version) {
      fail("it has format version {}, and this shardwise knows only {}.", version, format_version);
    }
    Manifest manifest{
        {DType::parse(root.at("dtype").as_string()), root.at("shape").as_unsigned_list()},
        {},
        root.at("digest").as_string()};
    for (const Json& file : root.at("files").as_list()) {
      manifest.files.push_back({file.at("name").as_string(), file.at("rows").as_unsigned()});
    }
    return manifest;
  } catch (const Error& error) {
    fail_on(path, "cannot be read: {}\nDelete it to read the shards without its checks.",
            error.what());
  }
}

std::vector<const ShardInfo*> match_files(const Manifest& manifest, const std::string& folder,
                                          const std::vector<std::string>& names, bool allow_gaps) {
  std::vector<const ShardInfo*> entries;
  entries.reserve(names.size());
  if (std::ranges::equal(names, manifest.files, {}, {}, &ShardInfo::name)) {
    for (const ShardInfo& file : manifest.files) entries.push_back(&file);
    return entries;
  }

  std::unordered_map<std::string_view, const ShardInfo*> unmatched;
  for (const ShardInfo& file : manifest.files) unmatched.emplace(file.name, &file);
  for (const std::string& name : names) {
    const auto entry = unmatched.extract(name);
    if (!entry) fail_on(os::join(folder, name), "is not listed in {}.\n{}", manifest_name, way_on);
    entries.push_back(entry.mapped());
  }
  for (const ShardInfo& file : manifest.files) {
    if (allow_gaps || !unmatched.contains(file.name)) continue;
    fail_on(
        ErrorKind::not_found, os::join(folder, file.name),
        "is missing: {} lists it, with {}.\nRestore it, or read what is there with --allow-gaps "
        "(allow_gaps=True).\n{}",
        manifest_name, format_count(file.rows, "row"), way_on);
  }
  return entries;
}

void require_agreement(const Manifest& manifest, const ShardInfo& entry, const std::string& path,
                       const ArraySpec& found) {
  ArraySpec expected = manifest.spec;
  if (!expected.shape.empty()) expected.shape.front() = entry.rows;
  // An .npy header cannot name bfloat16 or float8: it says void.
  const bool saved_as_void = info(expected.dtype.scalar()).letter == 'V' &&
                             expected.dtype.scalar() != Scalar::opaque && is_void(found.dtype) &&
                             expected.dtype.itemsize() == found.dtype.itemsize();
  if (found.shape == expected.shape && (found.dtype == expected.dtype || saved_as_void)) return;
  fail_on(path, "is {} of shape {}, but {} says {} of shape {}.\n{}", found.dtype.name(),
          format_shape(found.shape), manifest_name, expected.dtype.name(),
          format_shape(expected.shape), way_on);
}

}  // namespace shardwise
