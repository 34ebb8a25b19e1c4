#include "tools/sweep/mlp/published.hpp"

#include <array>

#include "tools/sweep/mlp/cases.hpp"

namespace shardwise::mlp {
namespace {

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
