// The commands that make their own data: write, clean and demo.

#include <fmt/core.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <optional>

#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "common.hpp"
#include "tools/corpus/plot.hpp"

namespace shardwise::cli {
namespace {

Outcome write_outcome(const std::string& folder, const WriteOptions& options,
                      const WriteReport& report) {
  const ArraySpec spec{options.dtype, options.shape};
  const std::span rows(report.per_shard_rows);
  const auto shown = rows.first(std::min<std::size_t>(rows.size(), 8));
  Outcome outcome{
      spec_json(spec, {{"shard_dir", folder},
                       {"shards", rows.size()},
                       {"per_shard_rows", report.per_shard_rows}}),
      fmt::format("wrote     {}, to {}\nshards    {}, of {}{} rows\n", describe(spec), folder,
                  rows.size(), fmt::join(shown, ", "), shown.size() < rows.size() ? ", ..." : "")};
  add_hidden(report.hidden, outcome);
  return outcome;
}

Outcome run_write(const Arguments& arguments, const Execution& execution) {
  WriteOptions options{.execution = execution, .overwrite = arguments.has("--overwrite")};
  if (arguments.has("--shape")) options.shape = arguments.numbers("--shape");
  if (const auto dtype = arguments.text("--dtype")) options.dtype = DType::parse(*dtype);
  options.num_shards = arguments.number("--num-shards", 1).value_or(options.num_shards);
  options.seed = arguments.text("--seed").value_or(options.seed);
  const std::string folder = shard_dir(arguments);
  return write_outcome(folder, options, write_sample(folder, options));
}

Outcome run_clean(const Arguments& arguments, const Execution& /*execution*/) {
  const std::string folder = shard_dir(arguments);
  const CleanReport report = clean(folder, arguments.has("--force"));
  return {{{"shard_dir", folder},
           {"files_removed", report.files_removed},
           {"folder_removed", report.folder_removed}},
          fmt::format("removed   {} {} {}\n", format_count(report.files_removed, "file"),
                      report.folder_removed ? "and the folder" : "from", folder)};
}

constexpr std::uint64_t corpus_rows = 1000;

/// A folder of its own, so that demos may run side by side and touch nobody's shards.
class Workspace {
 public:
  Workspace() = default;
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string operator/(std::string_view name) const { return os::join(path_, name); }

 private:
  std::string path_ = os::make_unique_folder(os::join(temporary_folder(), "shardwise-demo-"));
};

void add_step(Outcome& whole, const std::string& key, Outcome step) {
  whole.json.emplace_back(key, std::move(step.json));
  whole.text += step.text;
  whole.passed = whole.passed && step.passed;
}

Outcome run_demo(const Arguments& arguments, const Execution& execution) {
  const Device device = chosen_device(arguments);
  const auto path = arguments.text("--plot");
  std::optional<corpus::Picture> picture;
  if (path) picture.emplace(*path, arguments.has("--overwrite"));
  const Workspace workspace;
  const std::string shards = workspace / "shards";
  const WriteOptions sample{.execution = execution};
  const WriteReport written = write_sample(shards, sample);
  const auto read = [&] {
    return read_verified(shards, {.open = {.execution = execution}, .device = device});
  };
  Outcome outcome = read_outcome(read(), execution);
  // A virtual machine that has been idle must first get its memory back from the host.
  const ReadReport again = read();
  outcome.passed = outcome.passed && again.verified == true;
  outcome.json.emplace_back("seconds_again", again.seconds);
  outcome.text += fmt::format("again     {:.2f} GB/s ({:.3f} s, now that memory is warm)\n",
                              static_cast<double>(again.array.spec().bytes()) / again.seconds / 1e9,
                              again.seconds);
  outcome.json.emplace_back("per_shard_rows", written.per_shard_rows);
  outcome.text = write_outcome(shards, sample, written).text + outcome.text + "\n";

  const std::string series = workspace / "corpus";
  const char* name =
      device.backend() == Backend::cpu ? "pretrain" : "default";  // Version 2 needs the CPU.
  const auto recipe = corpus::Recipe({.recipe = name, .series = corpus_rows}).on(device);
  add_step(outcome, "corpus_build",
           build_outcome(recipe, corpus::build(recipe, series, {.execution = execution})));
  // On the CPU, so that rows made on a device are checked against another maker.
  add_step(outcome, "corpus_verify",
           verify_outcome(corpus::verify(series, {.sample = 100, .execution = execution})));
  if (path && picture)
    add_step(outcome, "corpus_plot", plot_outcome(*path, picture->draw(corpus::Corpus({series}))));
  return outcome;
}

}  // namespace

Command demo_command() {
  return {"demo",
          "Write, load and verify sample shards and a small corpus, then clean up",
          {"shardwise demo --plot corpus.svg"},
          {{Kind::option, "--plot", "Also draw some of the corpus here", "F.svg"},
           {Kind::flag, "--overwrite", "Replace the picture if it exists"}},
          run_demo,
          true};
}

void add_sample_commands(std::vector<Command>& commands) {
  commands.push_back(
      {"write",
       "Write seeded sample data as uneven shards",
       {"shardwise write --shard-dir sample --num-shards 16 --shape 1000000,64"},
       {shard_dir_parameter(),
        {Kind::option, "--num-shards", "How many files (default: 4)", "N"},
        {Kind::option, "--shape", "Of the whole array (default: 4000000,8)", "ROWS,..."},
        {Kind::option, "--dtype", "float32 (the default) or float64", "T"},
        {Kind::option, "--seed", "For NumPy's default_rng (default: 0)", "S"},
        {Kind::flag, "--overwrite", "Replace shards even if they are not a sample"}},
       run_write,
       false,
       Spread::root_alone});
  commands.push_back({"clean",
                      "Remove a sample, and its folder if nothing else is in it",
                      {"shardwise clean --shard-dir sample"},
                      {shard_dir_parameter(),
                       {Kind::flag, "--force", "Remove shards even if they are not a sample"}},
                      run_clean,
                      false,
                      Spread::root_alone});
}

}  // namespace shardwise::cli
