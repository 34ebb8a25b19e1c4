#include "tools/sweep/mlp/mapping.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"

namespace shardwise::mlp {
namespace {

constexpr std::uint64_t most_number = std::numeric_limits<std::int32_t>::max();
constexpr std::string_view forms =
    "A mapping is identity, transpose(w), block(b, w), a list of tiles, or a JSON file of one.";

NamedMapping of_permutation(std::string name, Mapping entries) {
  if (std::ranges::is_sorted(entries)) entries.clear();
  return {std::move(name), std::move(entries)};
}

NamedMapping transposed_in_blocks(std::string name, Index block, Index width, Index tiles) {
  if (block > tiles) {
    return {std::move(name), {}, fmt::format("the rule b <= tiles: {} is over {}", block, tiles)};
  }
  if (block % width != 0) {
    return {std::move(name),
            {},
            fmt::format("the rule that w divides the tiles it transposes: {} does not divide {}",
                        width, block)};
  }
  Mapping entries(static_cast<std::size_t>(tiles));
  std::iota(entries.begin(), entries.end(), Index{0});
  for (Index& tile : entries) {
    const Index local = tile % block;
    const Index start = tile - local;
    if (start + block <= tiles) tile = start + (local % width) * (block / width) + local / width;
  }
  return of_permutation(std::move(name), std::move(entries));
}

NamedMapping listed(const Json& list, Index tiles) {
  Mapping entries;
  for (const Json& entry : list.as_list()) {
    const auto tile = parse_unsigned(entry.dump());
    if (!tile || *tile > most_number) {
      fail("the mapping is not a permutation of the tiles: it lists {}.", excerpt(entry.dump()));
    }
    entries.push_back(static_cast<Index>(*tile));
  }
  if (const auto rule = broken_rule(entries, tiles)) fail("the mapping breaks {}.", *rule);
  return of_permutation("listed", std::move(entries));
}

NamedMapping of_formula(std::string_view text, Index tiles) {
  const std::size_t open = text.find('(');
  const std::string name = to_lower(trim(text.substr(0, open)));
  std::vector<Index> numbers;
  for (const std::string_view part : split(text.substr(open + 1, text.size() - open - 2), ',')) {
    const auto number = parse_typed_number(part);
    if (!number || *number == 0 || *number > most_number) {
      fail("{} needs whole numbers from 1 to 2**31 - 1.", excerpt(text));
    }
    numbers.push_back(static_cast<Index>(*number));
  }
  if (name == "transpose" && numbers.size() == 1) return transposed(numbers[0], tiles);
  if (name == "block" && numbers.size() == 2) return blocked(numbers[0], numbers[1], tiles);
  fail("{} is not a mapping.\n{}", excerpt(text), forms);
}

NamedMapping of_file(const std::string& path, Index tiles) {
  const auto bytes = os::read_file(path);
  if (!bytes) fail_on(ErrorKind::not_found, path, "does not exist.\n{}", forms);
  return within(path, "cannot be used", [&] { return listed(Json::parse(*bytes), tiles); });
}

}  // namespace

NamedMapping transposed(Index width, Index tiles) {
  return transposed_in_blocks(fmt::format("transpose({})", width), tiles, width, tiles);
}

NamedMapping blocked(Index block, Index width, Index tiles) {
  return transposed_in_blocks(fmt::format("block({}, {})", block, width), block, width, tiles);
}

NamedMapping read_mapping(const Json& given, const std::string& folder, Index tiles) {
  if (given.get_if<Json::List>() != nullptr) return listed(given, tiles);
  const auto* whole = given.get_if<std::string>();
  const std::string_view text = whole != nullptr ? trim(*whole) : std::string_view();
  if (text.empty()) fail("{} is not a mapping.\n{}", excerpt(given.dump()), forms);
  if (to_lower(text) == "identity") return {};
  if (text.starts_with('[')) return listed(Json::parse(std::string(text)), tiles);
  if (text.ends_with(')') && text.find('(') != std::string_view::npos) {
    return of_formula(text, tiles);
  }
  return of_file(text.starts_with('/') ? std::string(text) : os::join(folder, text), tiles);
}

}  // namespace shardwise::mlp
