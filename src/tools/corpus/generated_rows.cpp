#include "tools/corpus/generated_rows.hpp"

#include <cstring>
#include <limits>

#include "array/array_impl.hpp"
#include "base/arithmetic.hpp"
#include "base/os/workers.hpp"
#include "tools/corpus/synth/device_solver.hpp"

namespace shardwise::corpus {
namespace {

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
    // The recursion behind a gp row takes time in proportion to the square of its length.
    return {.batch_rows = batch_rows(), .computed = true, .effort = 16 + row_elements() / 8};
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

}  // namespace

Array generated_rows(std::shared_ptr<const Generator> generator,
                     std::shared_ptr<const DeviceSolver> solver, RowNumbers rows) {
  return make_array<GeneratedRows>(std::move(generator), std::move(solver), std::move(rows));
}

}  // namespace shardwise::corpus
