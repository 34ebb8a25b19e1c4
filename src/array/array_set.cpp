#include "shardwise/array_set.hpp"

#include <unordered_set>

#include "array/array_impl.hpp"
#include "array/set_remarks.hpp"
#include "base/fail.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

void require_distinct(const std::vector<std::string>& names, const std::string& label) {
  std::unordered_set<std::string_view> seen(names.size());
  for (const std::string& name : names) {
    if (!seen.insert(name).second)
      fail_on(label, "has more than one array named {}.", excerpt(name));
  }
}

}  // namespace

ArraySet::ArraySet(const Array& array) : ArraySet(array, array.impl().name()) {}

ArraySet::ArraySet(const Array& array, std::string label)
    : names_{"array"},
      open_([array](std::size_t /*position*/, const Task& /*task*/) { return array; }),
      label_(std::move(label)),
      is_named_(false) {}

ArraySet::ArraySet(std::vector<std::pair<std::string, Array>> arrays, std::string label)
    : label_(std::move(label)) {
  std::vector<Array> values;
  for (auto& named : arrays) {
    names_.push_back(std::move(named.first));
    values.push_back(std::move(named.second));
  }
  open_ = [values = std::move(values)](std::size_t position, const Task& /*task*/) {
    return values[position];
  };
  require_distinct(names_, label_);
}

ArraySet::ArraySet(std::vector<std::string> names,
                   std::function<Array(std::size_t, const Task&)> open, std::string label)
    : names_(std::move(names)), open_(std::move(open)), label_(std::move(label)) {
  require_distinct(names_, label_);
}

const std::vector<LeftOut>& ArraySet::left_out() const noexcept { return remarks().left_out; }

const SetRemarks& ArraySet::remarks() const noexcept {
  static const SetRemarks none;
  return remarks_ ? *remarks_ : none;
}

ArraySet ArraySet::with_remarks(SetRemarks remarks) && {
  remarks_ = std::make_shared<const SetRemarks>(std::move(remarks));
  return std::move(*this);
}

void ArraySet::require_complete() const {
  for (const auto& [name, error, is_beside_model] : remarks().objections) {
    if (is_beside_model) continue;
    throw Error(error.kind(),
                fmt::format("{}\nTo go on without it, pass --ignore {} (ignore=).", error.what(),
                            shell_quote(name)),
                error.object(), error.error_number());
  }
}

std::vector<Array> ArraySet::arrays(const Execution& execution) const {
  require_complete();
  std::vector<Array> all(names_.size(), Array(nullptr));
  os::for_each_file(all.size(), execution, "reading headers",
                    [&](std::size_t i, const Task& task) { all[i] = open_(i, task); });
  return all;
}

Array ArraySet::at(std::size_t position) const { return at(position, {}); }

Array ArraySet::at(std::size_t position, const Task& task) const {
  if (position >= names_.size()) {
    fail_on(label_, "has {}, so {} is out of range.", format_count(names_.size(), "array"),
            position);
  }
  return open_(position, task);
}

}  // namespace shardwise
