#include "formats/manifest.hpp"

#include <numeric>
#include <unordered_map>

#include "array/descr.hpp"
#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/json.hpp"
#include "base/os/path.hpp"
#include "base/scalars.hpp"
#include "base/text.hpp"
#include "formats/shard_names.hpp"

namespace shardwise {
namespace {

constexpr std::uint64_t format_version = 1;
constexpr std::string_view way_on =
    "If the change is meant, delete _shardwise.json: the shards are read without it.";

Uint128 parse_checksum(std::string_view text) {
  const auto high = text.size() == 32 ? parse_unsigned(text.substr(0, 16), 16) : std::nullopt;
  const auto low = high ? parse_unsigned(text.substr(16), 16) : std::nullopt;
  if (!high || !low) fail("the checksum {} is not 32 hex digits.", excerpt(text));
  return Uint128{*high} << 64 | *low;
}

}  // namespace

std::optional<std::size_t> Manifest::find(std::string_view name) const {
  const std::size_t usual = shard_number(name).value_or(0);
  if (usual < files.size() && files[usual].name == name) return usual;
  const auto found = std::ranges::find(files, name, &ShardInfo::name);
  if (found == files.end()) return std::nullopt;
  return static_cast<std::size_t>(found - files.begin());
}

std::optional<Checksums> Manifest::checksums_of(std::size_t first, std::size_t count) const {
  if (checksums.empty()) {
    if (count < files.size()) return std::nullopt;
    return Checksums::of_digest(path, spec, digest);
  }
  const auto own_cuts = std::span(cuts).subspan(first, count + 1);
  const auto own_sums = std::span(checksums).subspan(first, count);
  return Checksums{path,
                   spec,
                   cuts[first],
                   {own_cuts.begin(), own_cuts.end()},
                   {own_sums.begin(), own_sums.end()}};
}

std::vector<std::uint64_t> cuts_of(const ArraySpec& spec, const std::vector<ShardInfo>& files) {
  const std::uint64_t row_bytes = checked_multiply(spec.row_elements(), spec.dtype.itemsize());
  std::vector<std::uint64_t> cuts{0};
  for (const ShardInfo& file : files) {
    cuts.push_back(checked_add(cuts.back(), checked_multiply(file.rows, row_bytes)));
  }
  return cuts;
}

Json Manifest::entry_of(std::size_t file) const {
  Json::Object entry{{"name", files[file].name}, {"rows", files[file].rows}};
  if (!checksums.empty()) entry.emplace_back("checksum", to_hex(checksums.at(file)));
  return entry;
}

void Manifest::add_entry(const Json& entry) {
  files.push_back({entry.at("name").as_string(), entry.at("rows").as_unsigned()});
  if (const Json* checksum = entry.find("checksum"))
    checksums.push_back(parse_checksum(checksum->as_string()));
}

std::string format_manifest(const Manifest& manifest) {
  Json::List files;
  for (std::size_t i = 0; i < manifest.files.size(); ++i) files.push_back(manifest.entry_of(i));
  Json::Object root{{"version", format_version},
                    {"dtype", manifest.spec.dtype.name()},
                    {"shape", manifest.spec.shape},
                    {"digest", manifest.digest},
                    {"files", std::move(files)}};
  if (manifest.state && manifest.state != empty_state) root.emplace_back("state", *manifest.state);
  if (!manifest.array_name.empty()) root.emplace_back("name", manifest.array_name);
  return Json(std::move(root)).dump_file();
}

Manifest parse_manifest(const std::string& path, std::string text) {
  try {
    const Json root = Json::parse(std::move(text));
    if (const std::uint64_t version = root.at("version").as_unsigned(); version != format_version) {
      fail("it has format version {}, and this shardwise knows only {}.", version, format_version);
    }
    Manifest manifest{
        path,
        {DType::parse(root.at("dtype").as_string()), root.at("shape").as_unsigned_list()},
        {},
        root.at("digest").as_string()};
    for (const Json& file : root.at("files").as_list()) manifest.add_entry(file);
    if (const Json* state = root.find("state")) manifest.state = state->as_string();
    if (const Json* name = root.find("name")) manifest.array_name = name->as_string();
    if (!manifest.checksums.empty() && manifest.checksums.size() < manifest.files.size())
      fail("only some of its files have a checksum.");
    manifest.cuts = cuts_of(manifest.spec, manifest.files);
    if (manifest.cuts.back() != manifest.spec.bytes())
      fail("its files' rows do not add up to its shape {}.", format_shape(manifest.spec.shape));
    return manifest;
  } catch (const Error& error) {
    fail_on(path, "cannot be read: {}\nDelete it to read the shards without its checks.",
            error.what());
  }
}

std::vector<std::size_t> match_files(const Manifest& manifest, const std::string& folder,
                                     const std::vector<std::string>& names, bool allow_gaps) {
  std::vector<std::size_t> entries;
  if (std::ranges::equal(names, manifest.files, {}, {}, &ShardInfo::name)) {
    entries.resize(names.size());
    std::iota(entries.begin(), entries.end(), 0);
    return entries;
  }

  std::unordered_map<std::string_view, std::size_t> unmatched;
  for (std::size_t i = 0; i < manifest.files.size(); ++i)
    unmatched.emplace(manifest.files[i].name, i);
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

void require_agreement(const Manifest& manifest, std::size_t entry, const std::string& path,
                       const ArraySpec& found) {
  ArraySpec expected = manifest.spec;
  if (!expected.shape.empty()) expected.shape.front() = manifest.files[entry].rows;
  // An .npy header cannot name bfloat16 or float8: it says void.
  const bool saved_as_void = is_saved_as_void(expected.dtype) && is_void(found.dtype) &&
                             expected.dtype.itemsize() == found.dtype.itemsize();
  if (found.shape == expected.shape && (found.dtype == expected.dtype || saved_as_void)) return;
  fail_on(path, "is {} of shape {}, but {} says {} of shape {}.\n{}", found.dtype.name(),
          format_shape(found.shape), manifest_name, expected.dtype.name(),
          format_shape(expected.shape), way_on);
}

}  // namespace shardwise
