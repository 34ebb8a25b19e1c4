#include "shardwise/compare.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "shardwise/array_set.hpp"
#include "shardwise/parity.hpp"
#include "verbs/compare/report.hpp"

namespace shardwise::python {
namespace {

using OptionalBytes = std::optional<nb::bytes>;

std::optional<std::string> from_optional(const OptionalBytes& bytes) {
  return bytes ? std::optional(from_bytes(*bytes)) : std::nullopt;
}

/// `open_sides` gives actual, expected and perhaps a baseline. It is a call, so that a report that
/// exists is refused before anything is read or copied.
Comparison compare_sides(const nb::callable& open_sides, const Tolerance& tolerance,
                         const Named<Tolerance>& by_name, bool partial, bool common_names,
                         double noise_factor, const Selection& selection,
                         const std::optional<DType>& expected_as, const OptionalBytes& out,
                         const OptionalBytes& html, bool overwrite,
                         const std::vector<nb::bytes>& paths, unsigned threads, bool progress) {
  ReportFiles files(from_optional(out), from_optional(html), overwrite, from_bytes(paths));
  CompareOptions options{.tolerance = tolerance,
                         .tolerance_by_name = from_named(by_name),
                         .partial = partial,
                         .map = files.wants_html(),
                         .selection = selection,
                         .expected_as = expected_as,
                         .common_names = common_names,
                         .noise_factor = noise_factor};
  // These own Python objects, so they must outlive the stretch without the GIL.
  const auto sides = nb::cast<std::vector<ArraySet>>(open_sides());
  if (sides.size() > 2) options.baseline = sides[2];

  const Work work(threads, progress);
  options.execution = work.execution();
  Comparison comparison = compare(sides.at(0), sides.at(1), options);
  files.write(comparison);
  return comparison;
}

using Run = std::pair<nb::bytes, OptionalBytes>;

ParityReport compare_runs(const Run& actual, const Run& expected, double max_dp,
                          std::optional<double> max_h_sel, double near_tie, bool partial,
                          const OptionalBytes& require_backend, const OptionalBytes& out,
                          const OptionalBytes& html, bool overwrite, unsigned threads) {
  const RunFiles actual_files{from_bytes(actual.first), from_optional(actual.second)};
  const RunFiles expected_files{from_bytes(expected.first), from_optional(expected.second)};
  ReportFiles files(from_optional(out), from_optional(html), overwrite,
                    {actual_files.rows, expected_files.rows});
  ParityOptions options{.max_dp = max_dp,
                        .max_h_sel = max_h_sel,
                        .near_tie = near_tie,
                        .partial = partial,
                        .require_backend = from_optional(require_backend)};

  const Work work(threads);
  options.execution = work.execution();
  ParityReport report = parity(actual_files, expected_files, options);
  files.write(report);
  return report;
}

template <class Report>
nb::class_<Report> bind_report(nb::module_& module, const char* name) {
  return nb::class_<Report>(module, name)
      .def_ro("passed", &Report::passed)
      .def("text", [](const Report& report) { return to_text(shardwise::to_text(report)); })
      .def("json", [](const Report& report) { return to_bytes(to_json(report)); });
}

}  // namespace

void bind_compare(nb::module_& module) {
  nb::class_<Tolerance>(module, "Tolerance")
      .def(nb::init<std::optional<double>, std::optional<double>, std::optional<std::uint64_t>,
                    bool, bool, std::uint64_t, double>());

  bind_report<Comparison>(module, "Comparison");
  bind_report<ParityReport>(module, "Parity").def("warnings", [](const ParityReport& report) {
    nb::list list;
    for (const auto& warning : report.warnings) list.append(to_text(warning));
    return list;
  });

  module.def("compare", compare_sides);
  module.def("parity", compare_runs);
}

}  // namespace shardwise::python
