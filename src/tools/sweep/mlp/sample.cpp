#include "tools/sweep/mlp/sample.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/publication.hpp"
#include "tools/sweep/mlp/executor.hpp"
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

}  // namespace shardwise::mlp
