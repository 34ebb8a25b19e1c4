#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "bindings.hpp"
#include "shardwise/device.hpp"
#include "shardwise/recipe.hpp"
#include "tools/corpus/synth/generator.hpp"
#include "tools/corpus/synth/statistics.hpp"
#include "work.hpp"

namespace shardwise::python {
namespace {

using corpus::Recipe;
using RowNumbers = nb::ndarray<const std::uint64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Rows = nb::ndarray<float, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

Recipe make_recipe(const nb::bytes& name, std::uint64_t shard, std::optional<std::uint64_t> seed,
                   std::optional<std::uint64_t> length, std::optional<std::uint64_t> series,
                   const std::optional<nb::bytes>& family) {
  corpus::RecipeOptions options{
      .recipe = from_bytes(name), .shard = shard, .seed = seed, .length = length, .series = series};
  if (family) options.family = corpus::parse_family(from_bytes(*family));
  const Work work(1, false);
  return Recipe(options);
}

std::vector<float> scale_factors(const Recipe& recipe, const RowNumbers& rows) {
  std::vector<float> factors;
  factors.reserve(rows.size());
  for (const auto row : std::span(rows.data(), rows.size())) {
    factors.push_back(recipe.scale_factor(row));
  }
  return factors;
}

// Not left to NumPy, whose order of summation depends on its version.
void normalise(const Rows& rows) {
  const Work work(1, false);
  for (std::size_t index = 0; index < rows.shape(0); ++index) {
    const std::span row(rows.data() + index * rows.shape(1), rows.shape(1));
    const auto [mean, deviation] = corpus::moments<float>(row);
    if (!std::isfinite(deviation)) {
      fail("the recipe makes values too large for their variance to fit float32.");
    }
    const float divisor = deviation == 0 ? 1 : deviation;
    for (float& value : row) value = (value - mean) / divisor;
  }
}

const corpus::Blueprint& blueprint(const Recipe& recipe) { return recipe.generator().blueprint(); }

}  // namespace

void bind_corpus_recipe(nb::module_& module) {
  nb::class_<Recipe>(module, "Recipe")
      .def_static("make", make_recipe, nb::arg("name"), nb::arg("shard"), nb::arg("seed").none(),
                  nb::arg("length").none(), nb::arg("series").none(), nb::arg("family").none())
      .def_static("from_record",
                  [](const nb::bytes& record) { return Recipe::from_record(from_bytes(record)); })
      .def("on",
           [](const Recipe& self, const Device& device) {
             const Work work(1, false);
             return self.on(device);
           })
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
      .def("scale_factors", scale_factors);

  module.def("normalise", normalise, nb::arg("rows").noconvert());
}

}  // namespace shardwise::python
