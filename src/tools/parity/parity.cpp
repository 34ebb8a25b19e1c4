#include "shardwise/parity.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/resources.hpp"
#include "base/os/workers.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/open/resolve.hpp"
#include "tools/parity/parity_runs.hpp"

namespace shardwise {
namespace {

/// Says what a file of another kind is, before all of it is read.
void require_json(const Source& file) {
  if (format_by_content(file) != nullptr) {
    fail_on(file.name(), "holds arrays, not rows.\nHidden states go after --arrays.");
  }
  const std::string head = file.read_text(0, std::min<std::uint64_t>(file.size(), 256));
  using namespace std::string_view_literals;
  // White space and byte-order marks, in UTF-8 or UTF-16.
  const std::size_t first = head.find_first_not_of(" \t\r\n\0\xEF\xBB\xBF\xFE\xFF"sv);
  if (first != std::string::npos && head[first] != '{' && head[first] != '[') {
    fail_for_content(file, "a run's rows in JSON");
  }
}

/// Rows are parsed from memory.
void require_room(const Source& file) {
  if (const std::uint64_t room = os::memory_room().bytes; file.size() > room) {
    fail_on(ErrorKind::out_of_memory, file.name(),
            "needs {} of memory, but there is room for {}.\nCompare the runs in parts.",
            format_bytes(file.size()), format_bytes(room));
  }
}

std::optional<ArraySet> open_hidden_states(const RunFiles& run, const Execution& execution) {
  if (!run.arrays) return std::nullopt;
  ArraySet set = open_set(*run.arrays, {.execution = execution});
  if (!set.is_named()) {
    fail_on(shown(*run.arrays),
            "is one array, but hidden states are an .npz file with one for each key.");
  }
  return set;
}

bool is_same(const std::string& a, const std::string& b) {
  return is_address(a) ? a == b : os::is_same_file(a, b);
}

}  // namespace

ParityReport parity(const RunFiles& actual, const RunFiles& expected,
                    const ParityOptions& options) {
  if (actual.arrays.has_value() != expected.arrays.has_value()) {
    fail("hidden states are given for one run alone. Give both runs' or neither.");
  }
  check_parity_options(options, actual.arrays.has_value());

  std::array<std::shared_ptr<const Source>, 2> files;
  os::as_task(options.execution, "opening", [&](const Task& task) {
    const Places places(task);
    const auto open_rows = [&](const std::string& path) {
      const OpenedFile file = places.of(path).open(path);
      require_json(*file.now);
      require_room(*file.now);
      return file.lasting;
    };
    files = {open_rows(actual.rows), open_rows(expected.rows)};
  });
  std::array runs{
      OpenRun{shown(actual.rows), {}, open_hidden_states(actual, options.execution)},
      OpenRun{shown(expected.rows), {}, open_hidden_states(expected, options.execution)}};
  const Progress stage{"reading", Progress::Unit::bytes, 0, files[0]->size() + files[1]->size()};
  os::parallel_for(runs.size(), options.execution, stage, [&](std::size_t side, const Task& task) {
    const Source& file = *files.at(side);
    runs.at(side).rows = within(file.name(), "cannot be read as a run's rows", [&] {
      return read_run_rows(file.read_text(0, file.size(), task), task);
    });
  });

  ParityReport report = compare_runs(runs[0], runs[1], options);
  if (is_same(actual.rows, expected.rows)) {
    report.warnings.push_back(
        fmt::format("Both runs' rows are the same file, {}.", printable(shown(actual.rows))));
  }
  if (actual.arrays && is_same(*actual.arrays, *expected.arrays)) {
    report.warnings.push_back(fmt::format("Both runs' hidden states are the same file, {}.",
                                          printable(shown(*actual.arrays))));
  }
  return report;
}

}  // namespace shardwise
