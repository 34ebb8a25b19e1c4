#pragma once

#include <optional>
#include <string>
#include <vector>
#include "base/os/publication.hpp"
#include "shardwise/compare.hpp"

// What other checks share with a comparison's report: its wording, and its files.

namespace shardwise {

/// The shortest text that is this value of `dtype`.
std::string format_value(const Difference::Value& value, const DType& dtype);
/// One sentence, to follow PASS or FAIL.
std::string verdict_of(const Comparison& comparison);

/// The files that a check writes. They are claimed before any work.
class ReportFiles {
 public:
  /// Even `overwrite` replaces none of the check's `sources`, nor a file that one could lead to.
  ReportFiles(const std::optional<std::string>& json, const std::optional<std::string>& html,
              bool overwrite, const std::vector<std::string>& sources);

  [[nodiscard]] bool wants_html() const { return html_.has_value(); }

  template <class Report>
  void write(const Report& report) {
    if (json_) json_->commit_text(to_json(report) + '\n');
    if (html_) html_->commit_text(to_html(report));
  }

 private:
  std::optional<os::PendingFile> json_;
  std::optional<os::PendingFile> html_;
};

}  // namespace shardwise
