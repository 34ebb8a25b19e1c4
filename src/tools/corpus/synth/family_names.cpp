#include <array>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "shardwise/recipe.hpp"

namespace shardwise::corpus {

std::string_view family_name(Family family) {
  constexpr std::array<std::string_view, 3> names{"gp", "spikes", "tsi"};
  return names.at(static_cast<std::size_t>(family));
}

Family parse_family(std::string_view name) {
  for (const Family family : {Family::gp, Family::spikes, Family::tsi}) {
    if (name == family_name(family)) return family;
  }
  fail("the family {} is not known. There are gp, spikes and tsi.", excerpt(name));
}

}  // namespace shardwise::corpus
