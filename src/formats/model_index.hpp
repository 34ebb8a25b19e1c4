#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shardwise {

/// How Hugging Face names the index of a model that is saved in several files.
inline constexpr std::string_view model_index_suffix = ".safetensors.index.json";

/// What its libraries call a model, in several files or in one.
inline constexpr std::string_view usual_model_index = "model.safetensors.index.json";
inline constexpr std::string_view usual_model_file = "model.safetensors";
/// The same for weights that `torch.save` wrote.
inline constexpr std::string_view torch_index_suffix = ".bin.index.json";
inline constexpr std::string_view torch_model_index = "pytorch_model.bin.index.json";
inline constexpr std::string_view torch_model_file = "pytorch_model.bin";

/// Of either kind.
bool is_model_index(std::string_view name);

/// Whether a file, at this path within a model's folder, is what a trainer saves beside the
/// weights.
bool is_training_state(const std::string& path);

struct IndexEntry {
  std::string tensor;
  /// Relative to the index's folder, and within it.
  std::string file;
};

std::vector<IndexEntry> parse_model_index(const std::string& path, std::string bytes);

/// Throws unless the file that an index gives for a tensor lies within the index's folder.
void require_within_folder(std::string_view tensor, std::string_view file);

}  // namespace shardwise
