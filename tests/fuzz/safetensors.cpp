// A safetensors file. Each tensor must be the bytes that its offsets name, and no two may share
// any.

#include "base/arithmetic.hpp"
#include "base/json.hpp"
#include "formats/file_formats.hpp"
#include "harness.hpp"

namespace shardwise::fuzz {

void check(std::string_view input) {
  const auto archive = unless_refused([&] {
    return open_safetensors({source_of(input), source_of(input)});
  });
  if (!archive) return;
  const auto length = load_little_endian<std::uint64_t>(input.data());
  const Json header = Json::parse(std::string(input.substr(8, length)));
  const std::string_view data = input.substr(8 + length);

  std::size_t total = 0;
  const auto& keys = (*archive)->keys();
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const auto elements = unless_refused([&] { return read_elements((*archive)->member(i, {})); });
    if (!elements || !*elements) continue;
    total += (*elements)->size();
    require(total <= data.size());
    if (!unless_refused([&] { return find_member(**archive, "input", keys[i]); })) continue;
    const auto offsets = header.at(keys[i]).at("data_offsets").as_unsigned_list();
    require(**elements == data.substr(offsets[0], offsets[1] - offsets[0]));
  }
}

}  // namespace shardwise::fuzz
