#include <fmt/core.h>

#include <cstdio>

#include "base/text.hpp"
#include "common.hpp"
#include "device/driver.hpp"
#include "tools/corpus/synth/generator.hpp"

namespace shardwise::cli {
namespace {

Outcome run_corpus_build(const Arguments& arguments, const Execution& execution) {
  corpus::RecipeOptions options{.shard = arguments.number("--shard").value_or(0),
                                .seed = arguments.number("--seed"),
                                .length = arguments.number("--length", 1),
                                .series = arguments.number("--series", 1)};
  options.recipe = arguments.text("--recipe").value_or(options.recipe);
  const corpus::BuildOptions build{arguments.number("--max-series", 1),
                                   arguments.has("--overwrite"), execution, arguments.ranks()};
  const corpus::Recipe recipe = corpus::Recipe(options).on(chosen_device(arguments));
  if (arguments.ranks().rank() == 0) {
    // Before the work, so that nobody waits an hour for the wrong corpus.
    std::FILE* stream = arguments.has("--json") ? stderr : stdout;
    fmt::print(stream, "recipe    {}, shard {}: {} of length {}\n", recipe.name(), options.shard,
               format_count(recipe.series(), "row"), recipe.length());
    std::fflush(stream);
  }
  const std::string folder = arguments.text("--out").value_or(corpus::default_folder(recipe));
  return build_outcome(recipe, corpus::build(recipe, folder, build));
}

}  // namespace

Outcome build_outcome(const corpus::Recipe& recipe, const corpus::BuildReport& report) {
  const auto made = static_cast<double>(report.series_written - report.series_resumed);
  std::string text = fmt::format("built     {} in {}, in {:.2f} s ({:.0f} rows/s)\n",
                                 format_count(report.series_written, "row"), report.folder,
                                 report.seconds, made / report.seconds);
  text += fmt::format("device    {}\n", device::describe(report.owner));
  if (report.series_resumed > 0)
    text += fmt::format("resumed   after row {}\n", report.series_resumed - 1);
  if (!report.dropped_rows.empty()) {
    text += fmt::format("dropped   {} that failed to factorise\n",
                        format_count(report.dropped_rows.size(), "row"));
  }
  return {device_json(recipe.device(), report.owner,
                      {{"recipe", recipe.name()},
                       {"out", report.folder},
                       {"length", recipe.length()},
                       {"series_planned", recipe.series()},
                       {"series_written", report.series_written},
                       {"series_resumed", report.series_resumed},
                       {"dropped_rows", report.dropped_rows},
                       {"exact", recipe.generator().blueprint().exact},
                       {"seconds", report.seconds}}),
          text, true, report.warnings};
}

Command corpus_build_command() {
  return {"corpus build",
          "Generate a shard of synthetic time series, or resume one",
          {"shardwise corpus build --shard 3",
           "shardwise corpus build --recipe tinycast --max-series 32"},
          {{Kind::option, "--recipe", "default, kernelsynth, tinycast or a TOML file", "R"},
           {Kind::option, "--shard", "Which shard (default: 0)", "N"},
           {Kind::option, "--out", "The folder (default: corpus{length}_{shard})", "D"},
           {Kind::option, "--max-series", "Stop after this many rows: an exact prefix", "N"},
           {Kind::flag, "--overwrite", "Replace the folder's shard or unfinished rows"},
           {Kind::option, "--seed", "In place of the recipe's seed", "S"},
           {Kind::option, "--length", "In place of the recipe's length", "L"},
           {Kind::option, "--series", "In place of the recipe's rows a shard", "N"}},
          run_corpus_build,
          true,
          Spread::all_ranks};
}

}  // namespace shardwise::cli
