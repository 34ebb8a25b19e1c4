#include "formats/open/dataset.hpp"

#include "base/fail.hpp"
#include "formats/open/opener.hpp"
#include "formats/shard_names.hpp"

namespace shardwise {

Dataset join_choice(const Opener& opener, Choice choice, const Purpose& purpose) {
  require_shard_count(choice.parts.size());
  const auto locations = locations_of(choice.parts);
  std::vector<Header> headers = purpose.reader
                                    ? purpose.reader(locations)
                                    : read_headers(opener.places(), locations, opener.options());
  std::optional<DType> stored_dtype = headers.front().stored.layout.type.dtype;
  for (const auto& [stored, spare_bytes, digest] : headers) {
    if (stored.layout.type.dtype != stored_dtype) stored_dtype.reset();
    if (spare_bytes > 0)
      choice.left_out.push_back({stored.source->name(), describe_spare_bytes(spare_bytes)});
  }
  if (opener.options().stored_as) stored_dtype = opener.options().stored_as;
  return {join(choice.parts, std::move(headers), opener.options(), purpose.stored_as),
          std::move(stored_dtype), std::move(choice.left_out)};
}

Dataset open_choice(Opener& opener, const std::vector<std::string>& sources,
                    const Purpose& purpose) {
  if (purpose.verifies_sample) opener.report_lost_shards();
  Choice choice;
  const Inventory* folder = nullptr;
  for (const std::string& source : sources) {
    const auto locations = resolve_all(opener.places(), source);
    for (const Location& location : locations) opener.choose(location, choice);
    const auto& [kind, path, key] = locations.front();
    if (sources.size() == 1 && locations.size() == 1 && kind == Location::Kind::folder && !key)
      folder = &opener.inventory(path);
  }
  if (folder != nullptr && purpose.lists_subfolders) {
    for (const std::string& name : folder->subfolders())
      choice.left_out.push_back({folder->name_of(name), "it is a subfolder"});
  }
  Dataset dataset = join_choice(opener, std::move(choice), purpose);
  if (folder == nullptr) return dataset;
  if (folder->manifest && folder->manifest->spec == dataset.array.spec() && opener.options().verify)
    dataset.digest = folder->manifest->digest;
  dataset.sample = folder->sample;
  dataset.sample_problem = folder->sample_problem;
  return dataset;
}

Dataset open_dataset(const std::vector<std::string>& sources, const OpenOptions& options,
                     const Purpose& purpose) {
  if (sources.empty()) fail("the list of sources is empty.");
  std::optional<Dataset> dataset;
  Opener::attempt(options,
                  [&](Opener& opener) { dataset = open_choice(opener, sources, purpose); });
  return std::move(dataset).value();
}

std::optional<std::string> disagreement_with_record(const Dataset& dataset,
                                                    const std::string& digest) {
  if (!dataset.digest || *dataset.digest == digest) return std::nullopt;
  return fmt::format("the digest is {}, but {} records {}", digest, manifest_name, *dataset.digest);
}

Array open(const std::string& source, const OpenOptions& options) {
  return open_dataset({source}, options).array;
}

Array open_all(const std::vector<std::string>& sources, const OpenOptions& options) {
  return open_dataset(sources, options).array;
}

}  // namespace shardwise
