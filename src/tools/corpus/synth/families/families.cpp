#include "tools/corpus/synth/families/families.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "tools/corpus/synth/gp.hpp"
#include "tools/corpus/synth/spectral_gp.hpp"

namespace shardwise::corpus {
namespace {

void draw_spectral_gp(const Row& row) {
  const Composition composition = draw_composition(row.parameters.gp, row.draws);
  std::ranges::copy(row.gp.draw(composition, row.draws), row.values.begin());
  if (row.is_described()) row.note("", "{}", describe(composition, row.parameters.gp.bank));
}

template <auto draw_family>
void as_in_version_1(const Row& row) {
  std::string formula;
  draw_family(row.parameters, row.draws, row.values, row.is_described() ? &formula : nullptr);
  row.note("", "{}", formula);
}

// The colours are Okabe and Ito's, which colour-blind readers can tell apart.
constexpr std::array<FamilyInfo, family_count> family_table{{
    {"gp", "#0072b2", draw_spectral_gp, nullptr},
    {"spikes", "#d55e00", as_in_version_1<draw_spikes<double>>, nullptr},
    {"tsi", "#009e73", as_in_version_1<draw_tsi<double>>, nullptr},
    {"calendar", "#cc79a7", draw_calendar, calendar_settings},
    {"ets", "#e69f00", draw_ets, ets_settings},
    {"sarima", "#56b4e9", draw_sarima, sarima_settings},
    {"ou", "#000000", draw_ou, ou_settings},
}};

}  // namespace

std::span<const FamilyInfo, family_count> families() { return family_table; }

std::vector<std::string_view> family_names() {
  std::vector<std::string_view> names(family_count);
  std::ranges::transform(family_table, names.begin(), &FamilyInfo::name);
  return names;
}

std::string_view family_name(Family family) {
  return family_table.at(static_cast<std::size_t>(family)).name;
}

Family parse_family(std::string_view name) {
  const auto* found = std::ranges::find(family_table, name, &FamilyInfo::name);
  if (found != family_table.end()) return static_cast<Family>(found - family_table.begin());
  fail("the family {} is not known. There are {}.", excerpt(name),
       fmt::format("{}", fmt::join(family_names(), ", ")));
}

}  // namespace shardwise::corpus
