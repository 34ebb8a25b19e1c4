#include "formats/model_index.hpp"

#include "base/fail.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace shardwise {

std::vector<IndexEntry> parse_model_index(const std::string& path, std::string bytes) {
  return within(path, "is not a model's index", [&] {
    const Json index = Json::parse(std::move(bytes));
    std::vector<IndexEntry> entries;
    for (const auto& [tensor, value] : index.at("weight_map").as_object()) {
      const std::string& file = value.as_string();
      if (file.empty() || file.starts_with('/') || ("/" + file).find("/../") != std::string::npos) {
        fail("it puts {} in {}, which is outside its folder.", excerpt(tensor), excerpt(file));
      }
      entries.push_back({tensor, file});
    }
    return entries;
  });
}

}  // namespace shardwise
