#include "formats/torch/checkpoint.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "formats/model_index.hpp"
#include "formats/torch/contents.hpp"
#include "formats/torch/pickle.hpp"

namespace shardwise::torch {
namespace {

std::span<const Value* const> keys_and_values(const Value& root, std::string_view field) {
  const Value& dict = root.at(field);
  if (dict.kind != Value::Kind::dict) fail("its {} is not a dict.", field);
  return dict.items;
}

std::string_view short_name(const Value& value) {
  if (value.as_string().size() > max_name_bytes)
    fail("it has a name of more than the limit of {} bytes.", max_name_bytes);
  return value.text;
}

class MetadataParser {
 public:
  explicit MetadataParser(const Pickle& pickle) : chunks_left_(pickle.values().size()) {
    const auto stored = keys_and_values(pickle.root(), "storage_data");
    for (std::size_t i = 0; i < stored.size(); i += 2) {
      const Value* corner = stored[i]->find("offset");
      const bool has_corner = corner != nullptr && corner->kind != Value::Kind::none;
      const std::string_view name = short_name(stored[i]->at("fqn"));
      places_[name][has_corner ? corner->as_shape() : Shape()] = stored[i + 1];
      file_of(name, *stored[i + 1]);  // It is the checkpoint's, even if its chunks are all empty.
    }
    const auto listed = keys_and_values(pickle.root(), "state_dict_metadata");
    std::unordered_set<std::string_view> names;
    for (std::size_t i = 0; i < listed.size(); i += 2) {
      if (!names.insert(short_name(*listed[i])).second)
        fail("it lists {} twice.", excerpt(listed[i]->text));
      checkpoint_.entries.push_back(parse_entry(listed[i]->text, *listed[i + 1]));
    }
  }

  Checkpoint take() && { return std::move(checkpoint_); }

 private:
  CheckpointEntry parse_entry(std::string_view name, const Value& value) {
    CheckpointEntry entry{std::string(name)};
    if (value.callee().ends_with(".BytesStorageMetadata")) {
      entry.chunks.push_back(locate(name, {}));
      return entry;
    }
    const Value& properties = value.at("properties");
    const bool is_tuple = properties.state != nullptr && properties.state->is_sequence();
    const Value& type = is_tuple ? *properties.state->as_sequence(1)[0] : properties.at("dtype");
    const auto dtype = dtype_of(type);
    if (!dtype) fail("{} has the type {}, which is not read.", excerpt(name), excerpt(type.text));
    const ArraySpec spec{*dtype, value.at("size").as_shape()};
    std::ignore = spec.bytes();
    entry.spec = spec;

    for (const Value* listed : value.at("chunks").as_sequence()) {
      // Tensors could otherwise all share one long list.
      if (chunks_left_-- == 0) fail("it lists more chunks than it describes.");
      Chunk chunk{listed->at("offsets").as_shape(), listed->at("sizes").as_shape()};
      if (std::ranges::count(chunk.shape, 0) > 0) continue;
      require_inside(chunk, name, spec.shape);
      entry.chunks.push_back(locate(name, std::move(chunk)));
    }
    // A box that is listed twice is stored once.
    const auto place = [](const Chunk& chunk) { return std::tie(chunk.corner, chunk.shape); };
    std::ranges::sort(entry.chunks, {}, place);
    entry.chunks.erase(std::ranges::unique(entry.chunks, {}, place).begin(), entry.chunks.end());
    return entry;
  }

  static void require_inside(const Chunk& chunk, std::string_view name, const Shape& shape) {
    bool fits = chunk.corner.size() == shape.size() && chunk.shape.size() == shape.size();
    for (std::size_t i = 0; fits && i < shape.size(); ++i)
      fits = chunk.corner[i] + chunk.shape[i] <= shape[i];
    if (fits) return;
    fail("{} has shape {}, so it cannot have a chunk of shape {} at {}.", excerpt(name),
         format_shape(shape), format_shape(chunk.shape), format_shape(chunk.corner));
  }

  Chunk locate(std::string_view name, Chunk chunk) {
    const auto& corners = places_[name];
    const auto found = corners.find(chunk.corner);
    if (found == corners.end())
      fail("it has no file for the chunk of {} at {}.", excerpt(name), format_shape(chunk.corner));
    const Value& place = *found->second;
    const Value* transforms = place.find("transform_descriptors");
    if (transforms != nullptr && transforms->kind != Value::Kind::none &&
        !transforms->as_sequence().empty()) {
      fail(
          "{} is encoded with {} (transform_descriptors).\nLoad the checkpoint with PyTorch, and "
          "save it without extensions.",
          excerpt(name), excerpt(transforms->items[0]->text));
    }
    chunk.file = file_of(name, place);
    chunk.bytes.begin = place.at("offset").as_unsigned();
    chunk.bytes.end = checked_add(chunk.bytes.begin, place.at("length").as_unsigned());
    return chunk;
  }

  std::size_t file_of(std::string_view name, const Value& place) {
    const std::string_view path = short_name(place.at("relative_path"));
    const auto [file, is_new] = files_.try_emplace(path, files_.size());
    if (is_new) {
      require_within_folder(name, path);
      checkpoint_.files.emplace_back(path);
    }
    return file->second;
  }

  std::size_t chunks_left_;
  std::unordered_map<std::string_view, std::map<Shape, const Value*>> places_;
  std::unordered_map<std::string_view, std::size_t> files_;
  Checkpoint checkpoint_;
};

}  // namespace

Checkpoint parse_checkpoint(std::string bytes) {
  const Pickle pickle(std::move(bytes));
  return MetadataParser(pickle).take();
}

}  // namespace shardwise::torch
