#include "formats/growth.hpp"

#include <algorithm>

#include "array/hashing.hpp"
#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/journal.hpp"
#include "base/os/path.hpp"
#include "base/os/publication.hpp"
#include "base/text.hpp"
#include "formats/npy.hpp"
#include "formats/shard_names.hpp"

namespace shardwise {
namespace {

constexpr std::uint64_t journal_version = 1;

Json::Object files_from(const Manifest& manifest, std::size_t first) {
  Json::List files;
  for (std::size_t i = first; i < manifest.files.size(); ++i) files.push_back(manifest.entry_of(i));
  return {{"digest", manifest.digest}, {"first", first}, {"files", std::move(files)}};
}

/// Names from a file become paths that are written to.
const std::string& checked_name(const Json& name) {
  const std::string& text = name.as_string();
  if (!text.empty() && !is_array_name(text)) fail("{} is no name of an array.", excerpt(text));
  return text;
}

void read_summary(const Json& summary, Growth& growth) {
  if (summary.at("version").as_unsigned() != journal_version) fail("a newer shardwise wrote it.");
  growth.token = summary.at("token").as_string();
  if (!std::ranges::all_of(growth.token, is_alphanumeric)) fail("its token is not one.");
  for (const Json& name : summary.at("replaced").as_list())
    growth.replaced.push_back(checked_name(name));
  for (const Json& one : summary.at("arrays").as_list()) {
    ArraySpec spec{DType::parse(one.at("dtype").as_string()),
                   one.at("row_shape").as_unsigned_list()};
    spec.shape.insert(spec.shape.begin(), 0);
    growth.arrays.push_back({checked_name(one.at("name")),
                             {os::join(os::rows_folder(growth.root), os::journal_name), spec},
                             one.at("kept").as_unsigned(),
                             one.at("old_digest").as_string()});
  }
}

void apply_change(const Json& change, Growth& growth) {
  if (const Json* state = change.find("state")) growth.state = state->as_string();
  const Json::List& arrays = change.at("arrays").as_list();
  if (arrays.size() != growth.arrays.size()) fail("its number of arrays changes.");
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    Manifest& manifest = growth.arrays[i].manifest;
    const std::uint64_t first = arrays[i].at("first").as_unsigned();
    if (first > manifest.files.size()) fail("it skips a file.");
    manifest.files.resize(first);
    manifest.checksums.resize(first);
    manifest.digest = arrays[i].at("digest").as_string();
    for (const Json& file : arrays[i].at("files").as_list()) manifest.add_entry(file);
  }
}

void add_up(GrowingArray& array) {
  Manifest& manifest = array.manifest;
  if (manifest.files.empty() || manifest.checksums.size() != manifest.files.size() ||
      array.kept > manifest.files.size()) {
    fail("its list of files is incomplete.");
  }
  for (const ShardInfo& file : manifest.files) {
    if (!shard_number(file.name)) fail("{} is no name of a shard.", excerpt(file.name));
    manifest.spec.shape.front() = checked_add(manifest.spec.shape.front(), file.rows);
  }
  manifest.cuts = cuts_of(manifest.spec, manifest.files);
}

}  // namespace

bool is_array_name(const std::string& name) {
  constexpr std::size_t longest = 200;
  return !name.empty() && name.size() <= longest && !name.starts_with('.') &&
         name.find('/') == npos && is_utf8(name) && printable(name) == name;
}

std::uint64_t GrowingArray::header_size(std::size_t file) const {
  ArraySpec largest = manifest.spec;
  largest.shape.front() = max_size;
  return make_npy_header(largest, {shard_alignment, manifest.cuts.at(file) % shard_alignment})
      .size();
}

std::optional<Growth> Growth::read(const std::string& root) {
  const auto entries = os::Journal::read(os::rows_folder(root));
  return entries ? std::optional(replay(root, *entries)) : std::nullopt;
}

Growth Growth::replay(const std::string& root, const std::vector<Json>& entries) {
  return within(os::join(os::rows_folder(root), os::journal_name), "cannot be read", [&] {
    Growth growth{root, {}};
    read_summary(entries.front(), growth);
    for (const Json& entry : entries) apply_change(entry, growth);
    std::ranges::for_each(growth.arrays, add_up);
    return growth;
  });
}

std::string Growth::home_of(const std::string& name) const {
  return name.empty() ? root : os::join(root, name);
}

std::string Growth::hidden_name(std::size_t array, std::size_t file) const {
  return fmt::format("{}-{}-{}", token, array, arrays[array].manifest.files[file].name);
}

Json Growth::summary() const {
  Json::List list;
  for (const auto& [name, manifest, kept, old_digest] : arrays) {
    const Shape& shape = manifest.spec.shape;
    Json::Object one{{"name", name},
                     {"dtype", manifest.spec.dtype.name()},
                     {"row_shape", Shape(shape.begin() + 1, shape.end())},
                     {"kept", kept},
                     {"old_digest", old_digest}};
    std::ranges::move(files_from(manifest, 0), std::back_inserter(one));
    list.emplace_back(std::move(one));
  }
  return Json::Object{{"version", journal_version},
                      {"token", token},
                      {"replaced", replaced},
                      {"state", state},
                      {"arrays", std::move(list)}};
}

Json Growth::change(const std::vector<std::size_t>& firsts, bool with_state) const {
  Json::List list;
  for (std::size_t i = 0; i < arrays.size(); ++i)
    list.emplace_back(files_from(arrays[i].manifest, firsts[i]));
  Json::Object entry{{"arrays", std::move(list)}};
  if (with_state) entry.emplace_back("state", state);
  return entry;
}

}  // namespace shardwise
