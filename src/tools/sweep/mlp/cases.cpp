#include "tools/sweep/mlp/cases.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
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

struct Pair {
  Index first, second;
};

/// The inner parts give way last, since the reduction is what the cases vary.
Plan fitted(const Plan& wanted, const Product& product, Index tiles) {
  Plan plan{.operation = wanted.operation, .k = wanted.k, .memory = wanted.memory};
  const auto shrink = [&](Index& factor, Index from) {
    factor = from;
    while (factor > 1 && broken_rule(plan, product, tiles)) --factor;
  };
  shrink(plan.k, wanted.k);
  shrink(plan.r, wanted.r);
  shrink(plan.c, wanted.c);
  shrink(plan.result_rows, plan.k);
  return plan;
}

using PlanMember = Plan Variant::*;

std::string_view name_of(PlanMember side) { return side == &Variant::up ? "up" : "down"; }

Variant named(std::string name, Variant variant) {
  variant.name = std::move(name);
  return variant;
}

Variant with_result(Variant variant, PlanMember side, Pair factors) {
  variant.name = fmt::format("{}-result-{}x{}", name_of(side), factors.first, factors.second);
  (variant.*side).result_rows = factors.first;
  (variant.*side).result_columns = factors.second;
  return variant;
}

Variant with_batch(Variant variant, PlanMember side, Index batch) {
  variant.name = fmt::format("{}-batch-{}", name_of(side), batch);
  (variant.*side).batch = batch;
  return variant;
}

Variant with_mapping(std::string name, const Variant& variant, NamedMapping mapping) {
  return {std::move(name), variant.up, variant.down, std::move(mapping)};
}

Variant mixed_of(const Variant& control) { return with_result(control, &Variant::down, {5, 3}); }

std::vector<Variant> base_cases(const Variant& control, Index tiles) {
  std::vector<Variant> cases{control};
  for (const Pair factors : {Pair{1, 2}, {2, 1}, {2, 2}, {1, 4}}) {
    cases.push_back(with_result(control, &Variant::up, factors));
  }
  for (const Pair factors : {Pair{1, 3}, {3, 1}, {5, 1}, {5, 3}, {3, 5}, {1, 15}}) {
    cases.push_back(with_result(control, &Variant::down, factors));
  }
  for (const Index batch : {1, 2}) cases.push_back(with_batch(control, &Variant::up, batch));
  for (const Index batch : {1, 2, 4, 7}) {
    cases.push_back(with_batch(control, &Variant::down, batch));
  }
  for (const Index width : {2, 4, 16, 32, 46, 92, 184, 368}) {
    cases.push_back(with_mapping(fmt::format("mapping-transpose-{}", width), control,
                                 transposed(width, tiles)));
  }
  return cases;
}

std::vector<Variant> followup_cases(const Variant& control, Index tiles) {
  const Variant mixed = mixed_of(control);
  std::vector<Variant> cases{named("mixed-control", mixed), named("mixed-repeat", mixed),
                             named("both-mixed", with_result(mixed, &Variant::up, {2, 2}))};
  for (const Pair factors : {Pair{2, 3}, {3, 3}, {4, 3}, {6, 2}, {7, 2}}) {
    cases.push_back(with_result(control, &Variant::down, factors));
  }
  for (const auto [block, width] : {Pair{368, 92}, {368, 4}, {360, 24}, {360, 15}, {92, 2}}) {
    const std::string stem = fmt::format("mapping-block-{}-{}", block, width);
    cases.push_back(with_mapping(stem + "-base", control, blocked(block, width, tiles)));
    cases.push_back(with_mapping(stem + "-mixed", mixed, blocked(block, width, tiles)));
  }
  for (const Index width : {4, 92}) {
    cases.push_back(with_mapping(fmt::format("mapping-transpose-{}-mixed", width), mixed,
                                 transposed(width, tiles)));
  }
  return cases;
}

constexpr std::array<std::pair<std::string_view, Index>, 15> cycles_by_case{{
    {control_name, published_control_cycles},
    {"up-result-2x2", 179'274},
    {"down-result-5x3", 173'442},
    {"down-result-3x3", 179'214},
    {"down-result-4x3", 176'652},
    {"down-result-7x2", 177'558},
    {"both-mixed", 177'570},
    {"up-batch-1", 188'214},
    {"up-batch-2", 182'070},
    {"down-batch-1", 235'032},
    {"down-batch-2", 207'654},
    {"down-batch-4", 190'800},
    {"down-batch-7", 179'382},
    {"mapping-block-92-2-base", 174'132},
    {"mapping-block-92-2-mixed", 172'158},
}};
constexpr PublishedCycles transposes{178'116, 189'816};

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

std::optional<std::string> broken_rule(const Variant& variant, const Sizes& sizes) {
  if (const auto& rule = variant.mapping.rejection) return "the mapping breaks " + *rule;
  return broken_rule(variant.layout(), sizes);
}

Variant default_control(const Sizes& sizes) {
  const Plan up{.operation = Operation::up, .r = 4, .c = 92, .k = 4};
  const Plan down{
      .operation = Operation::down, .r = 4, .c = 24, .k = 15, .memory = Memory::standard};
  return {std::string(control_name), fitted(up, sizes.up(), sizes.tiles),
          fitted(down, sizes.down(), sizes.tiles)};
}

std::vector<Variant> list_cases(CaseList list, const Variant& control, Index tiles) {
  if (list == CaseList::base) return base_cases(control, tiles);
  if (list == CaseList::followup) return followup_cases(control, tiles);
  const Variant winner = with_mapping("winner-repeat-1", mixed_of(control), blocked(92, 2, tiles));
  return {winner, named("winner-repeat-2", winner)};
}

std::optional<PublishedCycles> published_cycles(const Layout& layout, const Sizes& sizes) {
  if (sizes != Sizes{}) return std::nullopt;
  for (const CaseList list : {CaseList::base, CaseList::followup}) {
    for (const Variant& variant : list_cases(list, default_control(sizes), sizes.tiles)) {
      if (variant.layout() != layout) continue;
      if (list == CaseList::base && !layout.mapping.empty()) return transposes;
      for (const auto& [name, cycles] : cycles_by_case) {
        if (name == variant.name) return PublishedCycles{cycles, cycles};
      }
    }
  }
  return std::nullopt;
}

}  // namespace shardwise::mlp
