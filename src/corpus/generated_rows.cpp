#include "corpus/generated_rows.hpp"

#include <cstring>
#include <limits>
#include <optional>

#include "core/arithmetic.hpp"
#include "core/array_impl.hpp"
#include "os/workers.hpp"

namespace shardwise::corpus {
namespace {

class GeneratedRows final : public Array::Impl {
 public:
  GeneratedRows(std::shared_ptr<const Generator> generator, RowNumbers rows)
      : Impl({Scalar::float32,
              {std::visit([](const auto& all) -> std::uint64_t { return all.size(); }, rows),
               generator->blueprint().length}}),
        generator_(std::move(generator)),
        rows_(std::move(rows)) {}

  void read(std::span<const Piece> pieces) const override {
    const std::uint64_t length = row_elements();
    std::vector<float> values(length);
    std::optional<std::uint64_t> held;
    for (const auto& [range, out] : pieces) {
      for (std::uint64_t i = range.begin / length; i * length < range.end; ++i) {
        if (held != i) generate(i, values);
        held = i;
        const ElementRange part = intersect(range, {i * length, (i + 1) * length});
        std::memcpy(out + (part.begin - range.begin) * sizeof(float),
                    &values[part.begin - i * length], part.size() * sizeof(float));
      }
    }
  }

  [[nodiscard]] std::string name() const override {
    return fmt::format("the {} recipe", generator_->blueprint().name);
  }

  [[nodiscard]] Access access(ElementRange /*range*/) const override {
    // The recursion behind a gp row takes time in proportion to the square of its length.
    return {.batch_rows = 1, .computed = true, .effort = 16 + row_elements() / 8};
  }

 private:
  void generate(std::uint64_t index, std::span<float> out) const {
    os::checkpoint();
    const auto* range = std::get_if<RowRange>(&rows_);
    const std::uint64_t row = range != nullptr ? range->begin + index : std::get<1>(rows_)[index];
    if (!generator_->generate(row, out)) {
      std::ranges::fill(out, std::numeric_limits<float>::quiet_NaN());
    }
  }

  std::shared_ptr<const Generator> generator_;
  RowNumbers rows_;
};

}  // namespace

Array generated_rows(std::shared_ptr<const Generator> generator, RowNumbers rows) {
  return make_array<GeneratedRows>(std::move(generator), std::move(rows));
}

}  // namespace shardwise::corpus
