#include "shardwise/recipe.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <variant>
#include <vector>

#include "array/array_impl.hpp"
#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/workers.hpp"
#include "tools/corpus/record.hpp"
#include "tools/corpus/synth/device_solver.hpp"
#include "tools/corpus/synth/generator.hpp"

namespace shardwise::corpus {
namespace {

using RowNumbers = std::variant<RowRange, std::vector<std::uint64_t>>;

/// Rows that are generated as they are read. One that fails to factorise is NaN. `solver` is null
/// on the CPU.
class GeneratedRows final : public Array::Impl {
 public:
  GeneratedRows(std::shared_ptr<const Generator> generator,
                std::shared_ptr<const DeviceSolver> solver, RowNumbers rows)
      : Impl({Scalar::float32,
              {std::visit([](const auto& all) -> std::uint64_t { return all.size(); }, rows),
               generator->blueprint().length}}),
        generator_(std::move(generator)),
        solver_(std::move(solver)),
        rows_(std::move(rows)) {}

  void read(std::span<const Piece> pieces, const Task& task) const override {
    const std::uint64_t length = row_elements();
    std::vector<std::uint64_t> rows;
    std::vector<float> values;
    std::vector<Piece> copies;  // Their ranges are in `values`.
    const auto flush = [&] {
      values.resize(rows.size() * length);
      generate(rows, values, task);
      for (const auto& [range, out] : copies)
        std::memcpy(out, &values[range.begin], range.size() * sizeof(float));
      rows.clear();
      copies.clear();
    };
    for (const auto& [range, out] : pieces) {
      for (std::uint64_t i = range.begin / length; i * length < range.end; ++i) {
        if (rows.empty() || rows.back() != number_of(i)) {
          if (rows.size() == batch_rows()) flush();
          rows.push_back(number_of(i));
        }
        const ElementRange part = intersect(range, {i * length, (i + 1) * length});
        const std::uint64_t begin = (rows.size() - 1) * length + part.begin % length;
        copies.push_back(
            {{begin, begin + part.size()}, out + (part.begin - range.begin) * sizeof(float)});
      }
    }
    flush();
  }

  [[nodiscard]] std::string name() const override {
    return fmt::format("the {} recipe", generator_->blueprint().name);
  }

  [[nodiscard]] Access access(ElementRange /*range*/) const override {
    // The recursion behind a gp row of version 1 takes time in proportion to its length squared.
    const bool is_linear = generator_->blueprint().version == synth_version_2;
    return {.batch_rows = batch_rows(),
            .computed = true,
            .effort = is_linear ? 128 : 16 + row_elements() / 8};
  }

 private:
  /// A gp row needs a little over one recursion, and a launch should seldom be followed by a tiny
  /// one.
  [[nodiscard]] std::uint64_t batch_rows() const {
    return solver_ ? divide_up(solver_->batch_size() * 3, 4) : 1;
  }

  [[nodiscard]] std::uint64_t number_of(std::uint64_t index) const {
    const auto* range = std::get_if<RowRange>(&rows_);
    return range != nullptr ? range->begin + index : std::get<1>(rows_)[index];
  }

  void generate(std::span<const std::uint64_t> rows, std::span<float> out, const Task& task) const {
    task.checkpoint();
    if (solver_) {
      generator_->generate_with(*solver_, rows, out);
    } else if (!generator_->generate(rows.front(), out, task)) {
      std::ranges::fill(out, std::numeric_limits<float>::quiet_NaN());
    }
  }

  std::shared_ptr<const Generator> generator_;
  std::shared_ptr<const DeviceSolver> solver_;
  RowNumbers rows_;
};

void require_row(const Generator& generator, std::uint64_t row) {
  const Blueprint& blueprint = generator.blueprint();
  if (row <= blueprint.last_row) return;
  fail("row {} is out of range: the rows of the {} recipe end at {}.", row, blueprint.name,
       blueprint.last_row);
}

}  // namespace

Recipe::Recipe(const RecipeOptions& options)
    : generator_(options.recipe == tinycast_name && !options.table ? make_tinycast(options)
                                                                   : make_synth(options)) {}

Recipe Recipe::on(const Device& device) const {
  Recipe moved(generator_);
  if (device.backend() == Backend::cpu) return moved;
  if (!generator_->blueprint().exact) fail("the {} recipe runs on the cpu back end alone.", name());
  if (generator_->blueprint().version == synth_version_2) {
    fail("the {} recipe is of version 2, which runs on the cpu back end alone, and not on {}.",
         name(), device.name());
  }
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
  return make_array<GeneratedRows>(generator_, solver_, rows);
}

Array Recipe::rows(std::vector<std::uint64_t> rows) const {
  if (!rows.empty()) require_row(*generator_, std::ranges::max(rows));
  return make_array<GeneratedRows>(generator_, solver_, std::move(rows));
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
