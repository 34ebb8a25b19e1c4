#include "shardwise/recipe.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "tools/corpus/generated_rows.hpp"
#include "tools/corpus/record.hpp"
#include "tools/corpus/synth/device_solver.hpp"
#include "tools/corpus/synth/synth.hpp"
#include "tools/corpus/tinycast/tinycast.hpp"

namespace shardwise::corpus {
namespace {

void require_row(const Generator& generator, std::uint64_t row) {
  const Blueprint& blueprint = generator.blueprint();
  if (row <= blueprint.last_row) return;
  fail("row {} is out of range: the rows of the {} recipe end at {}.", row, blueprint.name,
       blueprint.last_row);
}

}  // namespace

Recipe::Recipe(const RecipeOptions& options)
    : generator_(options.recipe == tinycast_name ? make_tinycast(options) : make_synth(options)) {}

Recipe Recipe::on(const Device& device) const {
  Recipe moved(generator_);
  if (device.backend() == Backend::cpu) return moved;
  if (!generator_->blueprint().exact) fail("the {} recipe runs on the cpu back end alone.", name());
  moved.solver_ = std::make_shared<DeviceSolver>(device, length());
  return moved;
}

Device Recipe::device() const { return solver_ ? solver_->device() : Device(); }
Owner Recipe::owner() const {
  return solver_ && generator_->blueprint().has_gp_rows ? solver_->owner()
                                                        : Owner{Backend::cpu, 0, Device().name()};
}

std::string Recipe::name() const { return generator_->blueprint().name; }
std::uint64_t Recipe::length() const { return generator_->blueprint().length; }
std::uint64_t Recipe::series() const { return generator_->blueprint().series; }

Array Recipe::rows(RowRange rows) const {
  if (rows.begin > rows.end) fail("the rows {}:{} run backwards.", rows.begin, rows.end);
  if (!rows.empty()) require_row(*generator_, rows.end - 1);
  return generated_rows(generator_, solver_, rows);
}

Array Recipe::rows(std::vector<std::uint64_t> rows) const {
  if (!rows.empty()) require_row(*generator_, std::ranges::max(rows));
  return generated_rows(generator_, solver_, std::move(rows));
}

Family Recipe::family(std::uint64_t row) const {
  require_row(*generator_, row);
  return generator_->family(row);
}

std::string Recipe::formula(std::uint64_t row) const {
  require_row(*generator_, row);
  return generator_->formula(row);
}

float Recipe::scale_factor(std::uint64_t row) const {
  require_row(*generator_, row);
  return generator_->scale_factor(row);
}

std::string Recipe::record() const { return Json(recipe_record(*generator_)).dump(); }

Recipe Recipe::from_record(const std::string& record) {
  return Recipe(generator_from_record(Json::parse(record)));
}

}  // namespace shardwise::corpus
