#pragma once

#include <string>
#include <vector>

#include "tools/sweep/mlp/mapping.hpp"
#include "tools/sweep/mlp/plan.hpp"

namespace shardwise::mlp {

inline constexpr std::string_view control_name = "control";

/// One case of a sweep.
struct Variant {
  std::string name;
  Plan up, down;
  NamedMapping mapping{};

  [[nodiscard]] Layout layout() const { return {up, down, mapping.entries}; }
};

std::optional<std::string> broken_rule(const Variant& variant, const Sizes& sizes);

/// The published experiment's control. Where the sizes have no room for its grids, they shrink.
Variant default_control(const Sizes& sizes);

/// The published experiment's three lists, of which only the first has the control in it.
enum class CaseList { base, followup, confirm };

/// Each case is the control, but for what its name says.
std::vector<Variant> list_cases(CaseList list, const Variant& control, Index tiles);

}  // namespace shardwise::mlp
