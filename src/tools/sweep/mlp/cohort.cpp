#include "tools/sweep/mlp/cohort.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/os/publication.hpp"
#include "base/toml.hpp"
#include "tools/sweep/mlp/cases.hpp"
#include "tools/sweep/mlp/executor.hpp"
#include "tools/sweep/mlp/model.hpp"
#include "tools/sweep/runner.hpp"

namespace shardwise::mlp {
namespace {

using Counts = std::array<std::pair<std::string, Index>, 3>;

/// What the executor counts and the model predicts, in elements.
Counts shared_counts(std::string_view product, Index epochs, Index moved, Index scratch) {
  return {{{fmt::format("{}_epochs", product), epochs},
           {fmt::format("{}_reduction_elements", product), moved},
           {fmt::format("{}_scratch_elements", product), scratch}}};
}

std::vector<double> load_reference(const std::string& path, const Sizes& sizes) {
  std::vector<double> reference(static_cast<std::size_t>(sizes.rows * sizes.inner));
  const auto bytes = std::as_writable_bytes(std::span(reference));
  const os::File file = os::File::open(path);
  if (file.status().identity.size != bytes.size() || file.read_at(0, bytes) != bytes.size()) {
    fail_on(path, "is not the reference for these sizes, which has {} bytes.", bytes.size());
  }
  return reference;
}

Json::Object figures_of(const Run& run, const Check& check) {
  Moved all;
  for (const Moved& moved :
       {run.up.operands, run.up.reduction, run.down.operands, run.down.reduction}) {
    all.elements += moved.elements;
    all.across_workers += moved.across_workers;
  }
  Json::Object figures{
      {std::string(sample_metric), run.seconds},
      {"bytes_moved", all.bytes()},
      {"bytes_across_workers", all.bytes_across_workers()},
      {"reduction_bytes", run.up.reduction.bytes() + run.down.reduction.bytes()},
      {"peak_scratch_bytes", std::max(run.up.peak_scratch_bytes(), run.down.peak_scratch_bytes())},
      {"epochs", run.up.epochs + run.down.epochs},
      {"max_error", check.max_error},
      {"tolerance", check.tolerance}};
  for (const auto& [product, counted] : {std::pair("up", run.up), {"down", run.down}}) {
    const Counts counts =
        shared_counts(product, counted.epochs, counted.reduction.elements, counted.peak_scratch);
    figures.insert(figures.end(), counts.begin(), counts.end());
  }
  return figures;
}

constexpr std::string_view reference_file = "reference.f64";
constexpr std::string_view mapping_file = "mapping.json";
constexpr int status_check_failed = 1;
constexpr Index float32_bytes = sizeof(float);

std::vector<std::string> model_limits() {
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): the sentences are longer than a line
  return {
      "The model counts the two reductions on a Graphcore C600 in float16. It says nothing of the "
      "time on this CPU, where each element is a float32 and takes twice the bytes.",
      "Read its cycles as a difference from the control, never as a total: on the device, an "
      "exchange has taken up to 1.7 times its bound.",
      "It cannot see how tightly an exchange is scheduled, and so explains just 96 of the 1,698 "
      "cycles that down's 5x3 was published to save.",
      "Up's result grid also changes the GELU and the gather, which it ignores. Where it agrees on "
      "such a case, errors have partly cancelled.",
      "It gives every mapping the same cost. What a mapping gains depends on which tiles pair up, "
      "and on addresses.",
      "No scratch figures were published, so only this executor's counts confirm them.",
  };
  // NOLINTEND(bugprone-suspicious-missing-comma)
}

Json::Object modelled_figures(const Model& model, const Model& control) {
  Json::Object figures{
      {"predicted_change_cycles", model.cycles() - control.cycles()},
      {"reduction_bytes_f32", (model.up.moved + model.down.moved) * float32_bytes},
      {"peak_scratch_bytes_f32", std::max(model.up.scratch, model.down.scratch) * float32_bytes}};
  for (const auto& [product, traffic] : {std::pair("up", model.up), {"down", model.down}}) {
    const std::string prefix = product;
    figures.insert(figures.end(), {{prefix + "_epochs", traffic.epochs},
                                   {prefix + "_bound_words", traffic.bound},
                                   {prefix + "_bytes_f16", traffic.moved * float16_bytes},
                                   {prefix + "_scratch_f16", traffic.scratch * float16_bytes}});
  }
  figures.emplace_back("gather_bound_words", model.gather_bound);
  figures.emplace_back("pairs", model.pairs);
  return figures;
}

Json::Object published_figures(const Layout& layout, const Sizes& sizes) {
  const auto cycles = published_cycles(layout, sizes);
  if (!cycles) return {};
  if (cycles->least != cycles->most) {
    return {{"cycles_at_least", cycles->least}, {"cycles_at_most", cycles->most}};
  }
  return {{"cycles", cycles->least}, {"change_cycles", cycles->least - published_control_cycles}};
}

Json::Object input_settings(const Setup& setup) {
  return {{"m", setup.sizes.rows},
          {"inner", setup.sizes.inner},
          {"hidden", setup.sizes.hidden},
          {"tiles", setup.sizes.tiles},
          {"seed", setup.seed}};
}

/// A process is told what to do in the settings that a user would type.
sweep::Argv command_line(std::string_view command, const sweep::Paths& paths, unsigned workers,
                         const Json::Object& settings) {
  sweep::Argv argv{paths.executable, std::string(command), os::join(paths.shared, reference_file),
                   "--threads", std::to_string(workers)};
  argv.insert(argv.end(), {"--backend", "cpu"});
  for (const auto& [key, value] : settings) {
    argv.insert(argv.end(), {"--set", key + "=" + text_of(value)});
  }
  return argv;
}

sweep::Case case_of(const Variant& variant, const Setup& setup, const Model& control,
                    unsigned workers) {
  const Json::Object plans{{"up", to_text(variant.up, setup.sizes.up())},
                           {"down", to_text(variant.down, setup.sizes.down())}};
  sweep::Case one{variant.name, plans, broken_rule(variant, setup.sizes)};
  one.params.emplace_back("mapping", variant.mapping.name);
  if (one.rejection) return one;

  const Model model = model_of(variant.layout(), setup.sizes);
  one.modelled = modelled_figures(model, control);
  one.published = published_figures(variant.layout(), setup.sizes);
  one.steps = [inputs = input_settings(setup), plans, mapping = variant.mapping.entries, model,
               workers](const sweep::Paths& paths) {
    sweep::Steps steps;
    Json::Object settings = inputs;
    settings.insert(settings.end(), plans.begin(), plans.end());
    if (!mapping.empty()) {
      steps.files.emplace_back(mapping_file, Json(mapping).dump() + '\n');
      settings.emplace_back("mapping", os::join(paths.own, mapping_file));
    }
    steps.measure = command_line(sample_command, paths, workers, settings);
    steps.inspect = [model](const std::string& printed) { return disagreement(printed, model); };
    return steps;
  };
  return one;
}

}  // namespace

void save_reference(const Setup& setup, const std::string& path, bool overwrite,
                    const Execution& execution) {
  os::PendingFile pending(path, os::replace_if(overwrite));
  const std::vector<double> reference =
      reference_output(make_operands(setup.sizes, setup.seed, execution), execution);
  os::File file = os::File::create(pending.staged());
  file.write_at(0, std::as_bytes(std::span(reference)));
  file.close();
  pending.commit(execution);
}

Sample take_sample(const Setup& setup, const std::string& reference, const Execution& execution) {
  const std::vector<double> expected = load_reference(reference, setup.sizes);
  Executor executor(make_operands(setup.sizes, setup.seed, execution), setup.control.layout(),
                    execution);
  const Run run = executor.run();
  const Check check = check_output(setup.sizes, run.output, expected);
  if (check.passed()) return {figures_of(run, check), std::nullopt};
  return {{},
          fmt::format("{} of {} elements differ from the reference by more than {:.3g}, and by up "
                      "to {:.3g}.",
                      check.wrong, expected.size(), check.tolerance, check.max_error)};
}

std::optional<std::string> disagreement(std::string_view printed, const Model& model) {
  for (const auto& [product, traffic] : {std::pair("up", model.up), {"down", model.down}}) {
    for (const auto& [name, expected] :
         shared_counts(product, traffic.epochs, traffic.moved, traffic.scratch)) {
      const auto counted = sweep::find_number(printed, name);
      if (!counted) return fmt::format("it printed no {}", name);
      if (*counted != static_cast<double>(expected)) {
        return fmt::format("it counted {}={}, and the model has {}", name, *counted, expected);
      }
    }
  }
  return std::nullopt;
}

sweep::Cohort make_cohort(const Experiment& experiment, std::string executable, unsigned workers) {
  const Setup& setup = experiment.setup;
  sweep::Cohort cohort{.workload = "mlp"};
  std::vector<Variant> variants = experiment.cases;
  cohort.control_is_added = variants.empty() || variants.front().name != control_name;
  if (cohort.control_is_added) variants.insert(variants.begin(), setup.control);

  const Model control = model_of(setup.control.layout(), setup.sizes);
  Json::Object listed;
  for (const Variant& variant : variants) {
    cohort.cases.push_back(case_of(variant, setup, control, workers));
    if (!cohort.cases.back().published.empty()) cohort.published_source = published_source;
    if (variant.mapping.is_listed()) listed.emplace_back(variant.name, variant.mapping.entries);
  }

  cohort.metric = sample_metric;
  cohort.counters.assign(sample_counters.begin(), sample_counters.end());
  cohort.wrong_status = status_check_failed;
  cohort.executable = std::move(executable);
  cohort.settings = input_settings(setup);
  cohort.settings.emplace_back("workers", workers);
  // A formula's name tells it from any other mapping, but a list's does not.
  if (!listed.empty()) cohort.settings.emplace_back("listed_mappings", std::move(listed));
  cohort.prepare = [inputs = input_settings(setup), workers](const sweep::Paths& paths) {
    sweep::Argv argv = command_line(reference_command, paths, workers, inputs);
    argv.emplace_back("--overwrite");  // A preparation that was cut short may have left one.
    return argv;
  };
  cohort.model_limits = model_limits();
  return cohort;
}

}  // namespace shardwise::mlp
