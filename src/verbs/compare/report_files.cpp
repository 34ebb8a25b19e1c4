#include "verbs/compare/report.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/model_index.hpp"
#include "formats/shard_names.hpp"
#include "storage/file_source.hpp"

namespace shardwise {
namespace {

/// A folder, a glob, an index or an open array leads to files that it does not name, so those are
/// known by what they are.
void refuse_input(const std::string& path, const std::vector<std::string>& sources) {
  const auto refuse = [&](std::string_view what) {
    fail_on(ErrorKind::exists, path, "{}, and a report never replaces it.\nChoose another name.",
            what);
  };
  if (std::ranges::any_of(sources, [&](const auto& one) { return os::is_same_file(path, one); })) {
    refuse("is being compared");
  }
  const std::string_view name = os::file_name(path);
  if (name == manifest_name || name == sample_meta_name || is_model_index(name)) {
    refuse("describes stored arrays");
  }
  const auto old = os::status(path);
  if (old && old->type == os::FileType::regular &&
      format_by_content(OpenFile(path, os::current_folder())) != nullptr) {
    refuse("holds arrays");
  }
}

}  // namespace

ReportFiles::ReportFiles(const std::optional<std::string>& json,
                         const std::optional<std::string>& html, bool overwrite,
                         const std::vector<std::string>& sources) {
  if (json) refuse_input(*json, sources);
  if (html) refuse_input(*html, sources);
  if (json) json_.emplace(*json, os::replace_if(overwrite));
  if (html) html_.emplace(*html, os::replace_if(overwrite));
  if (json && html && os::file_name(*json) == os::file_name(*html) &&
      os::is_same_file(os::parent(*json), os::parent(*html))) {
    fail_on(*json, "is named for both the JSON report and the page.");
  }
}

}  // namespace shardwise
