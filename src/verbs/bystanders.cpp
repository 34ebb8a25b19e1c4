#include "verbs/bystanders.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "formats/model_index.hpp"
#include "formats/npy.hpp"
#include "formats/series.hpp"
#include "formats/shard_names.hpp"
#include "storage/file_source.hpp"

namespace shardwise {
namespace {

bool could_be_rows(const std::string& path, const ArraySpec& spec) {
  try {
    const Layout layout = read_npy_header(OpenFile(path, os::current_folder()));
    return layout.type.dtype == spec.dtype && !layout.shape.empty() && !spec.shape.empty() &&
           std::ranges::equal(std::span(layout.shape).subspan(1), std::span(spec.shape).subspan(1));
  } catch (const Error&) {
    return false;  // No load gives it today, so none can lose it.
  }
}

}  // namespace

std::vector<std::string> find_hidden_arrays(const std::string& folder, const ArraySpec& spec,
                                            bool overwrite) {
  std::vector<std::string> names = os::list_files(folder);
  std::vector<std::string> hidden;
  for (const std::string& name : names) {
    // Each of these makes the folder something else than its shards.
    if (name == corpus_payload_name || name == usual_model_file ||
        has_extension(name, model_index_suffix)) {
      hidden.push_back(os::join(folder, name));
    }
  }
  std::erase_if(names, [](const std::string& name) {
    return name.starts_with('.') || !has_extension(name, ".npy") || shard_number(name);
  });
  for (const Series& series : group_into_series(std::move(names))) {
    if (!series.is_numbered() && !could_be_rows(os::join(folder, series.names.front()), spec))
      continue;
    for (const std::string& name : series.names) hidden.push_back(os::join(folder, name));
  }
  if (hidden.empty() || overwrite) return hidden;
  fail_on(ErrorKind::exists, hidden.front(),
          "exists already, and shards beside it would hide it from loads of the folder.\nWrite to "
          "another folder. To write here all the same, pass --overwrite (overwrite=True), which "
          "leaves the file in place.");
}

}  // namespace shardwise
