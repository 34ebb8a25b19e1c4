#include <fmt/core.h>

#include "base/text.hpp"
#include "common.hpp"
#include "tools/corpus/plot.hpp"

namespace shardwise::cli {
namespace {

Outcome run_corpus_plot(const Arguments& arguments, const Execution& /*execution*/) {
  const std::string path = arguments.text("--out").value_or("corpus.svg");
  const std::vector<std::uint64_t> rows = arguments.numbers("--rows");
  corpus::Picture picture(path, arguments.has("--overwrite"));
  const corpus::Corpus source({arguments.at("SOURCE")}, {.verify = !arguments.has("--no-verify")});
  return plot_outcome(path, picture.draw(source, rows));
}

}  // namespace

Outcome plot_outcome(const std::string& path, const std::vector<std::uint64_t>& rows) {
  return {{{"out", path}, {"rows", rows}},
          fmt::format("drew      {} in {}\n", format_count(rows.size(), "row"), path)};
}

Command corpus_plot_command() {
  return {"corpus plot",
          "Draw sample rows, each with its family and formula",
          {"shardwise corpus plot corpus4096_0 --out rows.svg --rows 0,7,19"},
          {{Kind::positional, "SOURCE", "A shard, a folder of shards or a quoted glob"},
           {Kind::option, "--out", "The picture (default: corpus.svg)", "F.svg"},
           {Kind::option, "--rows", "Which rows (default: a dozen, of every family)", "I,J,..."},
           {Kind::flag, "--overwrite", "Replace the picture if it exists"},
           no_verify_parameter()},
          run_corpus_plot};
}

}  // namespace shardwise::cli
