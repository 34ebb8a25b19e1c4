#include <fmt/core.h>

#include <cstdio>

#include "base/text.hpp"
#include "common.hpp"
#include "device/driver.hpp"
#include "tools/corpus/plot.hpp"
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

std::optional<std::uint64_t> count_or_all(const Arguments& arguments, const std::string& name) {
  return arguments.text(name) == "all" ? corpus::VerifyOptions::all : arguments.number(name);
}

Outcome run_corpus_verify(const Arguments& arguments, const Execution& execution) {
  const corpus::VerifyOptions options{
      .shard = arguments.number("--shard"),
      .rows = count_or_all(arguments, "--rows"),
      .sample = arguments.number("--sample").value_or(0),
      .scale_factors = count_or_all(arguments, "--scale-factors")
                           .value_or(corpus::VerifyOptions{}.scale_factors),
      .exact = arguments.has("--exact"),
      .execution = execution,
      .device = chosen_device(arguments),
      .ranks = arguments.ranks()};
  return verify_outcome(corpus::verify(arguments.at("SOURCE"), options));
}

Outcome run_corpus_plot(const Arguments& arguments, const Execution& /*execution*/) {
  const std::string path = arguments.text("--out").value_or("corpus.svg");
  const std::vector<std::uint64_t> rows = arguments.numbers("--rows");
  corpus::Picture picture(path, arguments.has("--overwrite"));
  const corpus::Corpus source({arguments.at("SOURCE")}, {.verify = !arguments.has("--no-verify")});
  return plot_outcome(path, picture.draw(source, rows));
}

Outcome run_corpus_export(const Arguments& arguments, const Execution& execution) {
  const Array rows = corpus::rows_to_export(arguments.at("SOURCE"), arguments.at("DIR"),
                                            {.verify = !arguments.has("--no-verify")});
  return save_into_dir(rows, arguments, execution);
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

Outcome verify_outcome(const corpus::VerifyReport& report) {
  return {Json::parse(report.json).as_object(), report.text, report.passed};
}

Outcome plot_outcome(const std::string& path, const std::vector<std::uint64_t>& rows) {
  return {{{"out", path}, {"rows", rows}},
          fmt::format("drew      {} in {}\n", format_count(rows.size(), "row"), path)};
}

void add_corpus_commands(std::vector<Command>& commands) {
  commands.push_back(
      {"corpus build",
       "Generate a shard of synthetic time series, or resume one",
       {"shardwise corpus build --shard 3",
        "shardwise corpus build --recipe tinycast --max-series 32"},
       {{Kind::option, "--recipe", "pretrain, default, kernelsynth, tinycast or a TOML file", "R"},
        {Kind::option, "--shard", "Which shard (default: 0)", "N"},
        {Kind::option, "--out", "The folder (default: corpus{length}_{shard})", "D"},
        {Kind::option, "--max-series", "Stop after this many rows: an exact prefix", "N"},
        {Kind::flag, "--overwrite", "Replace the folder's shard or unfinished rows"},
        {Kind::option, "--seed", "In place of the recipe's seed", "S"},
        {Kind::option, "--length", "In place of the recipe's length", "L"},
        {Kind::option, "--series", "In place of the recipe's rows a shard", "N"}},
       run_corpus_build,
       true,
       Spread::all_ranks});
  commands.push_back(
      {"corpus verify",
       "Check a shard for damage, and compare it with its recipe",
       {"shardwise corpus verify corpus4096_0 --rows all",
        "shardwise corpus verify synth4096_2 --shard 2 --sample 50"},
       {{Kind::positional, "SOURCE", "The shard's folder"},
        {Kind::option, "--shard", "Which TinyCast shard it is, if it has no recipe.json", "N"},
        {Kind::option, "--rows", "Regenerate the first N rows", "N|all"},
        {Kind::option, "--sample", "Regenerate N rows, evenly spread (default: 20)", "N"},
        {Kind::option, "--scale-factors", "Also check the first N (default: 4096)", "N|all"},
        {Kind::flag, "--exact", "Allow no difference in the payload, even for tinycast"}},
       run_corpus_verify,
       true,
       Spread::all_ranks});
  commands.push_back(
      {"corpus plot",
       "Draw sample rows, each with its family and formula",
       {"shardwise corpus plot corpus4096_0 --out rows.svg --rows 0,7,19"},
       {{Kind::positional, "SOURCE", "A shard, a folder of shards or a quoted glob"},
        {Kind::option, "--out", "The picture (default: corpus.svg)", "F.svg"},
        {Kind::option, "--rows", "Which rows (default: a dozen, of every family)", "I,J,..."},
        {Kind::flag, "--overwrite", "Replace the picture if it exists"},
        no_verify_parameter()},
       run_corpus_plot});
  auto export_parameters = save_parameters();
  export_parameters.insert(
      export_parameters.begin(),
      {Kind::positional, "SOURCE", "A shard, a folder of shards or a quoted glob"});
  export_parameters.push_back(no_verify_parameter());
  commands.push_back({"corpus export",
                      "Write the rows, denormalised, as plain float32 .npy shards",
                      {"shardwise corpus export corpus4096_0 series/ --num-shards 4"},
                      export_parameters,
                      run_corpus_export});
}

}  // namespace shardwise::cli
