#include "shardwise/recipe.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "corpus/generated_rows.hpp"
#include "corpus/record.hpp"
#include "synth/synth.hpp"
#include "tinycast/tinycast.hpp"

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

std::string Recipe::name() const { return generator_->blueprint().name; }
std::uint64_t Recipe::length() const { return generator_->blueprint().length; }
std::uint64_t Recipe::series() const { return generator_->blueprint().series; }

Array Recipe::rows(RowRange rows) const {
  if (rows.begin > rows.end) fail("the rows {}:{} run backwards.", rows.begin, rows.end);
  if (!rows.empty()) require_row(*generator_, rows.end - 1);
  return generated_rows(generator_, rows);
}

Array Recipe::rows(std::vector<std::uint64_t> rows) const {
  if (!rows.empty()) require_row(*generator_, std::ranges::max(rows));
  return generated_rows(generator_, std::move(rows));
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
