#include <fmt/core.h>

#include <algorithm>

#include "array/set_remarks.hpp"
#include "formats/not_one_array.hpp"
#include "formats/open/dataset.hpp"

namespace shardwise {
namespace {

/// Their names must be distinct.
ArraySet united(std::vector<ArraySet> sets, std::string label) {
  std::vector<std::string> names;
  std::vector<std::pair<std::size_t, std::size_t>> homes;
  SetRemarks remarks{.metadata = sets.front().remarks().metadata};
  for (std::size_t i = 0; i < sets.size(); ++i) {
    for (std::size_t k = 0; k < sets[i].names().size(); ++k) {
      names.push_back(sets[i].names()[k]);
      homes.emplace_back(i, k);
    }
    std::ranges::copy(sets[i].left_out(), std::back_inserter(remarks.left_out));
    std::ranges::copy(sets[i].remarks().objections, std::back_inserter(remarks.objections));
  }
  auto open = [sets = std::move(sets), homes = std::move(homes)](std::size_t position,
                                                                 const Task& task) {
    return sets[homes[position].first].at(homes[position].second, task);
  };
  return ArraySet(std::move(names), std::move(open), std::move(label))
      .with_remarks(std::move(remarks));
}

}  // namespace

ArraySet open_array_or_set(const std::vector<std::string>& sources, const OpenOptions& options) {
  std::string label = shown(sources.at(0));
  if (sources.size() > 1) label += fmt::format(" and {} more", sources.size() - 1);
  try {
    Dataset dataset = open_dataset(sources, options, {.stored_as = StoredAs::void_only});
    return ArraySet(dataset.array, label).with_remarks({.left_out = std::move(dataset.left_out)});
  } catch (const NotOneArray&) {
    if (describes_one_array(options)) throw;
    if (sources.size() == 1) return open_set(sources.front(), options);
  }
  std::vector<ArraySet> sets;
  sets.reserve(sources.size());
  for (const std::string& source : sources) sets.push_back(open_set(source, options));
  return united(std::move(sets), std::move(label));
}

}  // namespace shardwise
