#include "verbs/deferred_checks.hpp"

#include <algorithm>
#include <map>

#include "array/check.hpp"
#include "base/os/workers.hpp"
#include "ranks/collective.hpp"

namespace shardwise {
namespace {

void add_deferred(const Array& array, std::vector<CheckedRange>& found) {
  const std::size_t before = found.size();
  array.impl().find_checks(array.impl().all(), found);
  for (std::size_t i = before; i < found.size(); ++i) found[i].check->defer();
}

}  // namespace

void DeferredChecks::Findings::require_none() const {
  if (!complaints.empty()) throw Error(complaints.front());
}

std::string DeferredChecks::Findings::summary() const {
  std::string text;
  for (const Error& complaint : complaints) {
    if (!text.empty()) text += ' ';
    const std::string_view message = complaint.what();
    text += message.substr(0, message.rfind('\n'));
  }
  return text;
}

void DeferredChecks::add_whole(const Array& array) { add_deferred(array, wholes_); }

void DeferredChecks::add_share(const Array& array) { add_deferred(array, shares_); }

DeferredChecks::Findings DeferredChecks::settle(const Ranks& ranks,
                                                const Execution& execution) const {
  Packer own;
  for (const CheckedRange& share : shares_) {
    Packer findings;
    share.check->pack_findings(findings);
    own.put(share.check->file(), findings.take());
  }
  std::multimap<std::string_view, const Check*> by_file;
  for (const CheckedRange& whole : wholes_) by_file.emplace(whole.check->file(), whole.check.get());
  for (const std::string& message : ranks::gather(ranks, own.take())) {
    for (Unpacker in(message); !in.at_end();) {
      auto [match, end] = by_file.equal_range(in.get<std::string_view>());
      const auto findings = in.get<std::string_view>();
      for (; match != end; ++match) match->second->merge_findings(Unpacker(findings));
    }
  }
  Findings all;
  os::as_task(execution, "verifying", [&](const Task& task) {
    for (const auto& [check, range] : wholes_)
      all.tested += check->finish(range, range, all.complaints, task);
  });
  return all;
}

void finish_checks(const Array& array, RowRange own, const Execution& execution) {
  const Array::Impl& impl = array.impl();
  std::vector<CheckedRange> wholes;
  std::vector<CheckedRange> shares;
  impl.find_checks(impl.all(), wholes);
  impl.find_checks({own.begin * impl.row_elements(), own.end * impl.row_elements()}, shares);
  DeferredChecks::Findings found;
  os::as_task(execution, "verifying", [&](const Task& task) {
    for (const auto& [check, range] : shares) {
      const auto whole = std::ranges::find(wholes, check, &CheckedRange::check);
      std::ignore = check->finish(whole->range, range, found.complaints, task);
    }
  });
  found.require_none();
}

}  // namespace shardwise
