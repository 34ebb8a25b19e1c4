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

struct IndexEntry {
  std::string tensor;
  /// Relative to the index's folder, and within it.
  std::string file;
};

std::vector<IndexEntry> parse_model_index(const std::string& path, std::string bytes);

}  // namespace shardwise
