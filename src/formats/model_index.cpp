#include "formats/model_index.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/json.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"

namespace shardwise {

bool is_training_state(const std::string& path) {
  // No training framework writes these.
  if (has_extension(path, ".npy") || has_extension(path, ".npz")) return false;
  const auto starts_name = [&](std::string_view start) {
    return os::file_name(path).starts_with(start);
  };
  return std::ranges::any_of(
             split("optimizer scheduler scaler rng_state random_states training_args", ' '),
             starts_name) ||
         os::name_matches("global_step*/*", path);
}

std::vector<IndexEntry> parse_model_index(const std::string& path, std::string bytes) {
  return within(path, "is not a model's index", [&] {
    const Json index = Json::parse(std::move(bytes));
    std::vector<IndexEntry> entries;
    for (const auto& [tensor, value] : index.at("weight_map").as_object()) {
      const std::string& file = value.as_string();
      require_within_folder(tensor, file);
      entries.push_back({tensor, file});
    }
    return entries;
  });
}

bool is_model_index(std::string_view name) {
  return has_extension(name, model_index_suffix) || has_extension(name, torch_index_suffix);
}

void require_within_folder(std::string_view tensor, std::string_view file) {
  if (file.empty() || file.starts_with('/') || file.find('\0') != npos ||
      fmt::format("/{}/", file).find("/../") != npos) {
    fail("it puts {} in {}, which is outside its folder.", excerpt(tensor), excerpt(file));
  }
}

}  // namespace shardwise
