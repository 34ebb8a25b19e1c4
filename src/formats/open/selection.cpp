#include <numeric>
#include <unordered_map>

#include "array/set_remarks.hpp"
#include "base/fail.hpp"
#include "base/scalars.hpp"
#include "base/text.hpp"
#include "formats/open/naming.hpp"
#include "shardwise/array_set.hpp"
#include "shardwise/views.hpp"

namespace shardwise {
namespace {

/// What a selection does with one name.
struct Treatment {
  /// Why it is left out, if it is.
  std::string_view dropped{};
  bool is_transposed = false;
  std::optional<DType> dtype{};
};

/// `names` are those of the set's arrays, and then of its objections.
std::vector<Treatment> treatments_of(const ArraySet& set, const std::vector<std::string>& names,
                                     const Selection& selection) {
  std::vector<Treatment> all(names.size());
  NameFinder finder(names);
  const auto needed = [&](std::string_view option, const std::string& pattern) {
    std::vector<std::size_t> found = finder.find(pattern);
    if (!found.empty() || pattern == "*") return found;
    fail_on(set.label(), "has no array that matches {}, which is given for {}.\nIt has {}{}.",
            excerpt(pattern), option, list_excerpts(names, 10),
            selection.rename.empty() ? "" : ", after renaming");
  };
  if (!selection.only.empty()) {
    for (Treatment& one : all) one.dropped = "it is not among those asked for";
  }
  for (const std::string& pattern : selection.only) {
    for (const std::size_t i : needed("only", pattern)) all[i].dropped = {};
  }
  for (const std::string& pattern : selection.ignore) {
    for (const std::size_t i : finder.find(pattern)) all[i].dropped = "it is ignored";
  }
  for (const std::string& pattern : selection.transpose) {
    for (const std::size_t i : needed("transpose", pattern)) all[i].is_transposed = true;
  }
  for (const auto& [pattern, dtype] : selection.dtype) {
    if (dtype && set.is_named() &&
        std::string_view("biu").find(info(dtype->scalar()).letter) != npos) {
      fail(
          "a set's floats are not cast to {}: that would truncate them, and not quantize them.\n"
          "To truncate one array, name it as SET:KEY.",
          dtype->name());
    }
    for (const std::size_t i : needed("dtype", pattern)) all[i].dtype = dtype;
  }
  return all;
}

Array treated(Array array, const Treatment& treatment, Overflow overflow) {
  if (const std::size_t count = array.spec().shape.size(); treatment.is_transposed && count >= 2) {
    std::vector<std::size_t> axes(count);
    std::iota(axes.begin(), axes.end(), 0);
    std::swap(axes[count - 2], axes[count - 1]);
    array = transpose(array, axes);
  }
  const Scalar scalar = array.spec().dtype.scalar();
  const bool is_wide_float = info(scalar).letter == 'f' || scalar == Scalar::bfloat16;
  return treatment.dtype && is_wide_float ? cast(array, *treatment.dtype, overflow) : array;
}

void require_no_collision(const ArraySet& set, const std::vector<std::string>& names,
                          const std::vector<std::size_t>& kept) {
  std::unordered_map<std::string_view, std::size_t> seen(kept.size());
  for (const std::size_t i : kept) {
    const auto [first, is_new] = seen.emplace(names[i], i);
    if (is_new) continue;
    fail_on(set.label(), "has {} and {}, which would both be renamed {}.",
            excerpt(set.names()[first->second]), excerpt(set.names()[i]), excerpt(names[i]));
  }
}

}  // namespace

ArraySet select(const ArraySet& set, const Selection& selection) {
  if (selection.only.empty() && selection.ignore.empty() && selection.rename.empty() &&
      selection.transpose.empty() && selection.dtype.empty()) {
    return set;
  }
  const SetRemarks& before = set.remarks();
  const std::size_t count = set.names().size();
  std::vector<std::string> names = set.names();
  for (const Objection& objection : before.objections) names.push_back(objection.name);
  rename_all(names, selection.rename);
  std::vector<Treatment> treatments = treatments_of(set, names, selection);

  SetRemarks remarks = before;
  remarks.objections.clear();
  remarks.aliases.clear();
  remarks.as_one_array = {};
  std::vector<std::size_t> kept;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!treatments[i].dropped.empty()) {
      if (i < count) remarks.left_out.push_back({names[i], std::string(treatments[i].dropped)});
    } else if (i < count) {
      kept.push_back(i);
    } else {
      remarks.objections.emplace_back(before.objections[i - count]).name = names[i];
    }
  }
  for (const auto& [alias, position] : before.aliases) {
    const auto found = std::ranges::lower_bound(kept, position);
    if (found != kept.end() && *found == position)
      remarks.aliases.emplace_back(alias, found - kept.begin());
  }
  if (!selection.rename.empty()) require_no_collision(set, names, kept);

  const Overflow overflow = selection.allow_overflow ? Overflow::allow : Overflow::refuse;
  if (!set.is_named() && kept.size() == 1 && names.front() == set.names().front()) {
    return ArraySet(treated(set.at(0), treatments.front(), overflow), set.label())
        .with_remarks(std::move(remarks));
  }
  std::vector<std::string> kept_names;
  kept_names.reserve(kept.size());
  for (const std::size_t i : kept) kept_names.push_back(std::move(names[i]));
  struct Chosen {
    ArraySet from;
    std::vector<std::size_t> positions;
    std::vector<Treatment> how;
  };
  auto open =
      [chosen = std::make_shared<const Chosen>(Chosen{set, std::move(kept), std::move(treatments)}),
       overflow](std::size_t position, const Task& task) {
        const std::size_t i = chosen->positions[position];
        return treated(chosen->from.at(i, task), chosen->how[i], overflow);
      };
  return ArraySet(std::move(kept_names), std::move(open), set.label())
      .with_remarks(std::move(remarks));
}

}  // namespace shardwise
