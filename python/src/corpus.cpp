#include "shardwise/corpus.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "random/cuda_normals.hpp"
#include "shardwise/device.hpp"
#include "shardwise/recipe.hpp"
#include "tools/corpus/batches.hpp"
#include "tools/corpus/synth/generator.hpp"

namespace shardwise::python {
namespace {

using corpus::Recipe;

/// What successive calls of `torch.randn` give on such a GPU, by our model. The GPU kit tests it.
nb::list cuda_normals(std::uint64_t multiprocessors, std::uint64_t threads, std::uint64_t seed,
                      const std::vector<std::uint64_t>& counts) {
  nb::list calls;
  std::optional<CudaNormals> call;
  for (const std::uint64_t count : counts) {
    call = call ? call->next_call(count) : CudaNormals({multiprocessors, threads}, seed, count);
    std::vector<double> values(count);
    call->fill(0, values);
    calls.append(to_numpy(std::move(values)));
  }
  return calls;
}

Recipe make_recipe(const nb::bytes& name, std::uint64_t shard, std::optional<std::uint64_t> seed,
                   std::optional<std::uint64_t> length, std::optional<std::uint64_t> series,
                   const std::optional<nb::bytes>& family, std::optional<std::string> table) {
  corpus::RecipeOptions options{
      .recipe = from_bytes(name), .shard = shard, .seed = seed, .length = length, .series = series};
  options.table = std::move(table);
  if (family) options.family = corpus::parse_family(from_bytes(*family));
  const Work work;
  return Recipe(options);
}

const corpus::Blueprint& blueprint(const Recipe& recipe) { return recipe.generator().blueprint(); }

using corpus::Corpus;
using Values = nb::ndarray<float, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Corpus open_corpus(const std::vector<nb::bytes>& sources, bool verify) {
  const std::vector<std::string> names = from_bytes(sources);
  const Work work;
  return Corpus(names, {.verify = verify});
}

/// A read-only view, which keeps the corpus alive.
template <class Value>
auto column(const Corpus& owner, std::span<const Value> values) {
  return nb::ndarray<nb::numpy, const Value>(values.data(), {values.size()}, nb::find(owner));
}

void read_rows(const Corpus& self, const RowNumbers& rows, const Values& out, unsigned threads) {
  const Work work(threads);
  std::vector<corpus::Window> windows;
  windows.reserve(rows.size());
  for (const std::uint64_t row : std::span(rows.data(), rows.size()))
    windows.push_back({row, 0, static_cast<std::uint64_t>(self.lengths()[row])});
  self.read(windows, {out.data(), out.size()}, work.execution());
}

template <class Sampler>
nb::tuple read_samples(const Sampler& self, std::uint64_t first, const Values& out,
                       unsigned threads) {
  corpus::Samples samples = self.read(first, {out.data(), out.size()}, Work(threads).execution());
  return nb::make_tuple(to_numpy(std::move(samples.scale_factors)),
                        to_numpy(std::move(samples.rows)), to_numpy(std::move(samples.starts)));
}

template <class Sampler>
nb::class_<Sampler> bind_sampler(nb::module_& module, const char* name) {
  return nb::class_<Sampler>(module, name)
      .def_prop_ro("width", &Sampler::width)
      .def("read", read_samples<Sampler>, nb::arg(), nb::arg().noconvert(), nb::arg());
}

std::vector<std::uint64_t> plot(const Corpus& self, const nb::bytes& path,
                                std::vector<std::uint64_t> rows, bool overwrite) {
  const std::string file = from_bytes(path);
  const Work work;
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

void bind_corpus(nb::module_& module) {
  module.def("cuda_normals", cuda_normals);
  nb::class_<Recipe>(module, "Recipe")
      .def_static("make", make_recipe)
      .def_static("from_record",
                  [](const nb::bytes& record) { return Recipe::from_record(from_bytes(record)); })
      .def("on", &Recipe::on, WithoutGil())
      .def_prop_ro("device", &Recipe::device)
      .def("owner", &Recipe::owner)
      .def("record", [](const Recipe& self) { return to_bytes(self.record()); })
      .def_prop_ro("name", [](const Recipe& self) { return to_bytes(self.name()); })
      .def_prop_ro("length", &Recipe::length)
      .def_prop_ro("series", &Recipe::series)
      .def_prop_ro("seed", [](const Recipe& self) { return blueprint(self).seed; })
      .def_prop_ro("shard", [](const Recipe& self) { return blueprint(self).shard; })
      .def_prop_ro("last_row", [](const Recipe& self) { return blueprint(self).last_row; })
      .def("slice",
           [](const Recipe& self, std::uint64_t begin, std::uint64_t end) {
             return self.rows(RowRange{begin, end});
           })
      .def("take",
           [](const Recipe& self, const RowNumbers& rows) {
             return self.rows(std::vector(rows.data(), rows.data() + rows.size()));
           })
      .def("family", [](const Recipe& self,
                        std::uint64_t row) { return corpus::family_name(self.family(row)); })
      .def("formula", &Recipe::formula)
      .def("scale_factor", &Recipe::scale_factor);

  nb::class_<Corpus>(module, "Corpus")
      .def_static("open", open_corpus)
      .def("shards", [](const Corpus& self) { return to_list(self.shards()); })
      .def("lengths", [](const Corpus& self) { return column(self, self.lengths()); })
      .def("scale_factors", [](const Corpus& self) { return column(self, self.scale_factors()); })
      .def("family",
           [](const Corpus& self, std::uint64_t row) { return to_bytes(self.family(row)); })
      .def("formula", &Corpus::formula)
      .def("read_rows", read_rows, nb::arg(), nb::arg().noconvert(), nb::arg())
      .def("array", &Corpus::array)
      .def("plot", plot);

  bind_sampler<corpus::Windows>(module, "Windows")
      .def(nb::init<Corpus, std::uint64_t, std::uint64_t>())
      .def_prop_ro("epoch_size", &corpus::Windows::epoch_size);
  bind_sampler<corpus::Stream>(module, "Stream")
      .def(nb::init<Recipe, std::optional<std::uint64_t>, bool>());

  module.def("build_corpus", build);
  module.def("verify_corpus", verify);
}

}  // namespace shardwise::python
