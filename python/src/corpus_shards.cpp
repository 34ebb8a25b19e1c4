#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "shardwise/corpus.hpp"
#include "work.hpp"

namespace shardwise::python {
namespace {

using corpus::Corpus;
/// A row, a start and a width in each line.
using Windows = nb::ndarray<const std::uint64_t, nb::shape<-1, 3>, nb::c_contig, nb::device::cpu>;
using Values = nb::ndarray<float, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Corpus open_corpus(const std::vector<nb::bytes>& sources, bool verify) {
  const std::vector<std::string> names = from_bytes(sources);
  const Work work(1, false);
  return Corpus(names, {.verify = verify});
}

/// A read-only view, which keeps the corpus alive.
template <class Value>
auto column(const Corpus& owner, std::span<const Value> values) {
  return nb::ndarray<nb::numpy, const Value>(values.data(), {values.size()}, nb::find(owner));
}

void read_windows(const Corpus& self, const Windows& table, const Values& out, unsigned threads) {
  const Work work(threads, false);
  std::vector<corpus::Window> windows(table.shape(0));
  for (std::size_t i = 0; i < windows.size(); ++i) {
    windows[i] = {.row = table(i, 0), .start = table(i, 1), .width = table(i, 2)};
  }
  self.read(windows, {out.data(), out.size()}, work.execution());
}

std::vector<std::uint64_t> plot(const Corpus& self, const nb::bytes& path,
                                std::vector<std::uint64_t> rows, bool overwrite) {
  const std::string file = from_bytes(path);
  const Work work(1, false);
  return corpus::plot(self, file, {.rows = std::move(rows), .overwrite = overwrite});
}

nb::tuple build(const corpus::Recipe& recipe, const std::optional<nb::bytes>& folder,
                std::optional<std::uint64_t> max_series, bool overwrite, unsigned threads,
                bool progress) {
  const std::string path = folder ? from_bytes(*folder) : corpus::default_folder(recipe);
  const corpus::BuildReport report =
      corpus::build(recipe, path,
                    {.max_series = max_series,
                     .overwrite = overwrite,
                     .execution = Work(threads, progress).execution()});
  nb::list warnings;
  for (const auto& warning : report.warnings) warnings.append(to_bytes(warning));
  return nb::make_tuple(to_bytes(report.folder), report.series_written, report.series_resumed,
                        report.dropped_rows, report.owner, warnings);
}

nb::tuple verify(const nb::bytes& source, std::optional<std::uint64_t> shard,
                 std::optional<std::uint64_t> rows, std::uint64_t sample,
                 std::uint64_t scale_factors, bool exact, const Device& device, unsigned threads,
                 bool progress) {
  const std::string path = from_bytes(source);
  const corpus::VerifyReport report =
      corpus::verify(path, {.shard = shard,
                            .rows = rows,
                            .sample = sample,
                            .scale_factors = scale_factors,
                            .exact = exact,
                            .execution = Work(threads, progress).execution(),
                            .device = device});
  return nb::make_tuple(report.passed, to_bytes(report.json), to_bytes(report.text));
}

}  // namespace

void bind_corpus_shards(nb::module_& module) {
  nb::class_<Corpus>(module, "Corpus")
      .def_static("open", open_corpus)
      .def("shards", [](const Corpus& self) { return to_list(self.shards()); })
      .def("lengths", [](const Corpus& self) { return column(self, self.lengths()); })
      .def("scale_factors", [](const Corpus& self) { return column(self, self.scale_factors()); })
      .def("family",
           [](const Corpus& self, std::uint64_t row) { return to_bytes(self.family(row)); })
      .def("formula", &Corpus::formula)
      .def("read", read_windows, nb::arg("windows"), nb::arg("out").noconvert(), nb::arg("threads"))
      .def("array", &Corpus::array)
      .def("plot", plot);

  module.def("build_corpus", build, nb::arg("recipe"), nb::arg("folder").none(),
             nb::arg("max_series").none(), nb::arg("overwrite"), nb::arg("threads"),
             nb::arg("progress"));
  module.def("verify_corpus", verify, nb::arg("source"), nb::arg("shard").none(),
             nb::arg("rows").none(), nb::arg("sample"), nb::arg("scale_factors"), nb::arg("exact"),
             nb::arg("device"), nb::arg("threads"), nb::arg("progress"));
}

}  // namespace shardwise::python
