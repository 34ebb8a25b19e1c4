#include <fmt/core.h>

#include <filesystem>
#include <optional>

#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "common.hpp"
#include "tools/corpus/plot.hpp"

namespace shardwise::cli {
namespace {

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
  const auto recipe = corpus::Recipe(corpus::RecipeOptions{.series = corpus_rows}).on(device);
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
          {{Parameter::Kind::option, "--plot", "Also draw some of the corpus here", "F.svg"},
           {Parameter::Kind::flag, "--overwrite", "Replace the picture if it exists"}},
          run_demo,
          true};
}

}  // namespace shardwise::cli
