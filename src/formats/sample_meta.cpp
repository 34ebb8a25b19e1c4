#include "formats/sample_meta.hpp"

#include <cmath>

#include "base/arithmetic.hpp"
#include "base/json.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "formats/shard_names.hpp"
#include "random/numpy_generator.hpp"

namespace shardwise {
namespace {

/// Tools that pass JSON through may turn an integer into 7.0 or "7".
std::string seed_text(const Json& seed) {
  if (const auto* integer = seed.get_if<Json::Integer>()) return integer->digits;
  if (const auto* text = seed.get_if<std::string>()) return std::string(trim(*text));
  const auto* real = seed.get_if<double>();
  if (real != nullptr && *real < 0x1p53 && std::trunc(*real) == *real) {
    return fmt::format("{:.0f}", *real);
  }
  return seed.dump();
}

bool is_about_something_else(const Json& root) {
  if (root.get_if<Json::Object>() == nullptr) return true;
  if (root.find("seed") != nullptr && root.find("per_shard_rows") != nullptr) return false;
  return std::ranges::any_of(root.as_object(), [](const auto& member) {
    const std::string& key = member.first;
    return key != "seed" && key != "num_shards" && key != "per_shard_rows" &&
           key != "trailing_shape" && key != "dtype";
  });
}

}  // namespace

std::string format_sample_meta(const std::string& seed, const ArraySpec& spec,
                               const std::vector<std::uint64_t>& per_shard_rows) {
  const std::string digits = seed.substr(std::min(seed.find_first_not_of('0'), seed.size() - 1));
  return Json(Json::Object{{"seed", Json::Integer{digits}},
                           {"num_shards", per_shard_rows.size()},
                           {"per_shard_rows", per_shard_rows},
                           {"trailing_shape", Shape(spec.shape.begin() + 1, spec.shape.end())},
                           {"dtype", spec.dtype.name()}})
      .dump_file();
}

SampleMeta parse_sample_meta(const std::string& path, std::string text) {
  return within(path, "cannot be read", [&] {
    const Json root = Json::parse(std::move(text));
    if (is_about_something_else(root)) fail("it does not describe a sample.");
    SampleMeta meta{seed_text(root.at("seed"))};
    seed_words(meta.seed);  // Throws unless it is a seed.
    const Json* rows = root.find("per_shard_rows");
    const Json* trailing = root.find("trailing_shape");
    if (rows != nullptr && trailing != nullptr) {
      std::uint64_t total = 0;
      meta.per_shard_rows = rows->as_unsigned_list();
      for (const std::uint64_t count : meta.per_shard_rows) total = checked_add(total, count);
      meta.shape = trailing->as_unsigned_list();
      meta.shape->insert(meta.shape->begin(), total);
    }
    if (const Json* dtype = root.find("dtype")) meta.dtype = DType::parse(dtype->as_string());
    return meta;
  });
}

MetaOwner meta_owner(const std::string& folder) {
  auto text = os::read_file(os::join(folder, sample_meta_name));
  if (!text) return MetaOwner::nobody;
  try {
    return is_about_something_else(Json::parse(std::move(*text))) ? MetaOwner::user
                                                                  : MetaOwner::sample;
  } catch (const Error&) {
    // It is damaged, so only its company tells.
    return os::status(os::join(folder, key_shard_name)) ? MetaOwner::sample : MetaOwner::user;
  }
}

}  // namespace shardwise
