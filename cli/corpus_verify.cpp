#include "common.hpp"

namespace shardwise::cli {
namespace {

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

}  // namespace

Outcome verify_outcome(const corpus::VerifyReport& report) {
  return {Json::parse(report.json).as_object(), report.text, report.passed};
}

Command corpus_verify_command() {
  return {"corpus verify",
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
          Spread::all_ranks};
}

}  // namespace shardwise::cli
