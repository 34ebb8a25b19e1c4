#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardwise/recipe.hpp"
#include "tools/corpus/synth/families/row.hpp"

namespace shardwise::corpus {

/// One row of the table in families.cpp.
struct FamilyInfo {
  std::string_view name;
  /// In plots.
  std::string_view colour;
  /// Fills a row of version 2.
  void (*draw)(const Row& row);
  /// Null for the families of version 1, whose keys are in `Parameters`.
  std::vector<Setting> (*settings)();
};

/// By `Family`.
std::span<const FamilyInfo, family_count> families();
std::vector<std::string_view> family_names();

void draw_calendar(const Row& row);
std::vector<Setting> calendar_settings();
void draw_ets(const Row& row);
std::vector<Setting> ets_settings();
void draw_sarima(const Row& row);
std::vector<Setting> sarima_settings();
void draw_ou(const Row& row);
std::vector<Setting> ou_settings();

// These two make TinyCast's draws, in its order of operations, so that NumPy's stream gives its
// rows bit for bit. They fill `row`, whose size is the length, and describe it in `formula` if that
// is given. `Real` is float or double. The arithmetic is double either way.
template <class Real>
void draw_spikes(const Parameters& parameters, Draws& draws, std::span<Real> row,
                 std::string* formula = nullptr);
template <class Real>
void draw_tsi(const Parameters& parameters, Draws& draws, std::span<Real> row,
              std::string* formula = nullptr);

}  // namespace shardwise::corpus
