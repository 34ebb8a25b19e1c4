#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "simd/elementary.hpp"
#include "tools/corpus/synth/device_solver.hpp"
#include "tools/corpus/synth/draws.hpp"
#include "tools/corpus/synth/families/families.hpp"
#include "tools/corpus/synth/generator.hpp"
#include "tools/corpus/synth/gp.hpp"
#include "tools/corpus/synth/interleaving.hpp"
#include "tools/corpus/synth/lazy_table.hpp"
#include "tools/corpus/synth/parameters.hpp"
#include "tools/corpus/synth/spectral_gp.hpp"
#include "tools/corpus/synth/stages.hpp"

namespace shardwise::corpus {
namespace {

/// Up to this, the float32 sum of squares that normalises a row cannot overflow. The limits on a
/// recipe's parameters should keep every value below it.
constexpr float largest_value = 1e16F;

Blueprint blueprint_of(const Parameters& parameters, std::uint64_t shard) {
  if (shard > std::numeric_limits<std::uint32_t>::max()) {
    fail("shard {} is over the limit of 2**32 - 1. For more shards, use another seed.", shard);
  }
  return {
      .name = parameters.name,
      .version = std::string(parameters.version == 1 ? synth_version : synth_version_2),
      .shard = shard,
      .seed = parameters.seed,
      .length = parameters.length,
      .series = parameters.series,
      .last_row = std::uint64_t{1} << 63,
      .has_gp_rows = parameters.family ? parameters.family == Family::gp : parameters.mix[0] > 0,
      .keeps_counts = parameters.version > 1};
}

bool is_in_range(std::span<const float> row) {
  // No early exit, so that the loop runs in vectors.
  int outside = 0;
  for (const float value : row) outside += std::abs(value) <= largest_value ? 0 : 1;
  return outside == 0;
}

struct GpRow {
  std::vector<GpPart> parts;
  std::optional<Trend> trend;
};

void finish_gp(GpRow row, std::span<float> out) {
  const std::vector<double> values = assemble(std::move(row.parts), row.trend);
  std::transform(values.begin(), values.end(), out.begin(),
                 [](double value) { return static_cast<float>(value); });
}

class Synth final : public Generator {
 public:
  Synth(Parameters parameters, std::uint64_t shard)
      : Generator(blueprint_of(parameters, shard)),
        parameters_(std::move(parameters)),
        interleaving_(parameters_.mix),
        lag_tables_(parameters_.gp.bank.size()),
        spectral_(parameters_.gp, parameters_.length),
        log_scale_factors_{parameters_.scale_factor.low, parameters_.scale_factor.high} {
    simd::log(log_scale_factors_);
  }

  bool generate(std::uint64_t row, std::span<float> out, const Task& /*task*/) const override {
    fill_checked(row, out, [&] { draw(row, out, nullptr); });
    return true;
  }

  void generate_with(const DeviceSolver& solver, std::span<const std::uint64_t> rows,
                     std::span<float> out) const override {
    const auto place = [&](std::size_t i) {
      return out.subspan(i * parameters_.length, parameters_.length);
    };
    std::vector<GpRow> drawn(rows.size());
    std::vector<GpPart*> parts;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (family(rows[i]) != Family::gp) {
        generate(rows[i], place(i), {});
        continue;
      }
      PhiloxDraws draws = draws_for(rows[i], Purpose::gp);
      drawn[i] = begin_gp(draws);
      for (GpPart& part : drawn[i].parts) parts.push_back(&part);
    }
    solver.solve_all(std::move(parts));
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (family(rows[i]) != Family::gp) continue;
      fill_checked(rows[i], place(i), [&] { finish_gp(std::move(drawn[i]), place(i)); });
    }
  }

  [[nodiscard]] Family family(std::uint64_t row) const override {
    return parameters_.family ? *parameters_.family : interleaving_.family(row);
  }

  [[nodiscard]] std::string formula(std::uint64_t row) const override {
    if (parameters_.version == 1 && family(row) == Family::gp) {
      PhiloxDraws draws = draws_for(row, Purpose::gp);
      return describe(draw_composition(parameters_.gp, draws), parameters_.gp.bank);
    }
    std::vector<float> values(parameters_.length);
    std::string text;
    draw(row, values, &text);
    return text;
  }

  [[nodiscard]] float scale_factor(std::uint64_t position) const override {
    double factor = draws_for(position, Purpose::scale_factor)
                        .uniform(log_scale_factors_[0], log_scale_factors_[1]);
    simd::exp({&factor, 1});
    return static_cast<float>(factor);
  }

  [[nodiscard]] Json::Object record() const override { return parameters_record(parameters_); }

 private:
  /// Each `variant` has random numbers of its own.
  [[nodiscard]] PhiloxDraws draws_for(std::uint64_t row, Purpose purpose,
                                      std::uint64_t variant = 0) const {
    // Otherwise row k of every length would be the same series, and corpora could not be mixed.
    const std::uint64_t key = parameters_.seed + 0x9E3779B97F4A7C15 * parameters_.length;
    return {variant == 0 ? key : splitmix(splitmix(key, 0), variant),
            static_cast<std::uint32_t>(blueprint().shard), row, purpose};
  }

  void draw(std::uint64_t row, std::span<float> out, std::string* formula) const {
    const Family chosen = family(row);
    if (parameters_.version > 1) return draw_and_observe(row, chosen, out, formula);
    PhiloxDraws draws = draws_for(row, static_cast<Purpose>(chosen));
    if (chosen == Family::gp) return draw_gp(draws, out);
    (chosen == Family::spikes ? draw_spikes<float> : draw_tsi<float>)(parameters_, draws, out,
                                                                      formula);
  }

  void draw_and_observe(std::uint64_t row, Family chosen, std::span<float> out,
                        std::string* formula) const {
    const auto index = static_cast<std::size_t>(chosen);
    const RowBuffer values(out.size());
    PhiloxDraws for_family = draws_for(row, Purpose::family, index + 1);
    const FamilyInfo& info = families()[index];
    info.draw({parameters_, info.name, for_family, spectral_, values, formula});
    PhiloxDraws for_stages = draws_for(row, Purpose::stages, index + 1);
    observe({parameters_, "stages", for_stages, spectral_, values, formula});
    std::ranges::transform(values, out.begin(), [](double x) { return static_cast<float>(x); });
  }

  template <class Fill>
  void fill_checked(std::uint64_t row, std::span<const float> out, const Fill& fill) const {
    try {
      fill();
      if (!is_in_range(out)) {
        fail("it has a value that is not finite, or is beyond {}. Use less extreme parameters.",
             largest_value);
      }
    } catch (const Error& error) {
      fail("cannot generate row {} of the recipe '{}': {}", row, parameters_.name, error.what());
    }
  }

  void draw_gp(Draws& draws, std::span<float> out) const {
    GpRow row = begin_gp(draws);
    for (GpPart& part : row.parts) solve(part);
    finish_gp(std::move(row), out);
  }

  [[nodiscard]] GpRow begin_gp(Draws& draws) const {
    const GpParameters& gp = parameters_.gp;
    const auto lookup = [&](std::size_t index) {
      return lag_tables_[index].get(
          [&] { return lag_table(gp.bank[index], parameters_.length, draws); });
    };
    const Composition composition = draw_composition(gp, draws);
    return {draw_parts(fold(composition, gp.bank, lookup), gp.jitter, parameters_.length, draws),
            composition.trend};
  }

  Parameters parameters_;
  Interleaving interleaving_;
  std::vector<LazyTable> lag_tables_;
  SpectralGp spectral_;
  std::array<double, 2> log_scale_factors_;
};

}  // namespace

std::shared_ptr<const Generator> make_synth(const RecipeOptions& options) {
  return std::make_shared<Synth>(resolve_parameters(options), options.shard);
}

std::shared_ptr<const Generator> synth_from_record(const Json& record) {
  auto synth =
      std::make_shared<Synth>(parameters_from_record(record), record.at("shard").as_unsigned());
  if (synth->blueprint().version != record.at("version").as_string())
    fail(R"(its "version" is not that of its "parameters".)");
  return synth;
}

}  // namespace shardwise::corpus
