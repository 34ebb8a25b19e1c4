#include "tools/sweep/mlp/cases.hpp"

#include <fmt/core.h>

namespace shardwise::mlp {
namespace {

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

}  // namespace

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

}  // namespace shardwise::mlp
