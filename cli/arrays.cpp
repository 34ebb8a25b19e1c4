// The commands read, info, digest and reshard, and what they do with one array.

#include <fmt/core.h>

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "common.hpp"
#include "device/driver.hpp"
#include "formats/open/dataset.hpp"
#include "formats/settings_file.hpp"
#include "ranks/collective.hpp"
#include "sets.hpp"
#include "shardwise/save.hpp"
#include "verbs/export_npy.hpp"
#include "verbs/set_writer.hpp"
#include "verbs/spread.hpp"

namespace shardwise::cli {
namespace {

void parse_rows(const std::string& text, ReadOptions& options) {
  const auto refuse = [&] {
    fail("--rows must be A:B, as in 100:200, 100: or :-1, not {}.", excerpt(text));
  };
  const auto bound = [&](std::string_view part) -> std::optional<std::int64_t> {
    part = trim(part);
    if (part.empty()) return std::nullopt;
    const bool negative = part.starts_with('-');
    const auto size = parse_typed_number(part.substr(negative ? 1 : 0));
    if (!size) refuse();
    return (negative ? -1 : 1) * static_cast<std::int64_t>(std::min(size.value_or(0), max_size));
  };
  const std::size_t colon = text.find(':');
  if (colon == std::string::npos) refuse();
  options.first_row = bound(text.substr(0, colon));
  options.end_row = bound(text.substr(colon + 1));
}

Outcome run_read(const Arguments& arguments, Execution execution) {
  if (arguments.has("SOURCE") && arguments.has("--shard-dir")) {
    fail("give SOURCE or --shard-dir, not both.");
  }
  const LoadSettings settings = chosen_settings(arguments, execution);
  if (settings.threads > 0) execution.threads = settings.threads;
  ReadOptions options{.open = open_options(arguments, execution),
                      .seed = arguments.text("--seed"),
                      .device = chosen_device(arguments),
                      .ranks = arguments.ranks()};
  if (const auto rows = arguments.text("--rows")) parse_rows(*rows, options);
  const std::string source = arguments.text("SOURCE").value_or(shard_dir(arguments));
  const auto path = arguments.text("--out");
  const auto out =
      path ? begin_export(*path, arguments.has("--overwrite"), source, options.open, options.ranks)
           : nullptr;
  const ReadReport report = read_verified(source, options, settings);

  Outcome outcome = read_outcome(report, ranks::divided(options.ranks, execution));
  show_settings(settings, arguments, outcome);
  add_left_out(report.left_out, outcome);
  if (path && !outcome.passed) {
    outcome.warnings.push_back(fmt::format("{} was not written, since the check failed.", *path));
  } else if (path && out) {
    if (names_an_archive(*path)) {
      save(report.array.array(), *path,
           {.overwrite = arguments.has("--overwrite"), .execution = execution});
    } else {
      export_npy(report.array.array(), *out, execution);
    }
    outcome.text += fmt::format("wrote     {}\n", *path);
  }
  return outcome;
}

std::string list_shards(const std::vector<ShardInfo>& shards) {
  constexpr std::size_t at_each_end = 5;
  std::string text;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    if (i < at_each_end || i + at_each_end >= shards.size()) {
      text += fmt::format("{:>14} rows  {}\n", shards[i].rows, printable(shards[i].name));
    } else if (i == at_each_end) {
      text += fmt::format("{:>14}\n", "...");
    }
  }
  return text;
}

Outcome run_info(const Arguments& arguments, const Execution& execution) {
  const Dataset dataset = open_dataset({arguments.at("SOURCE")}, open_options(arguments, execution),
                                       {.lists_subfolders = true});
  const ArraySpec& spec = dataset.array.spec();
  const auto shards = dataset.array.shards();
  Json::List names;
  Json::List rows;
  for (const ShardInfo& shard : shards) {
    names.emplace_back(shard.name);
    rows.emplace_back(shard.rows);
  }
  Outcome outcome{
      spec_json(spec, {{"shards", shards.size()}, {"files", names}, {"per_shard_rows", rows}}),
      fmt::format("shape     {}\ndtype     {}\nsize      {}\nshards    {}\n{}",
                  format_shape(spec.shape), spec.dtype.name(), format_bytes(spec.bytes()),
                  shards.size(), list_shards(shards))};
  add_left_out(dataset.left_out, outcome);
  return outcome;
}

Outcome run_digest(const Arguments& arguments, const Execution& execution) {
  const auto report =
      digest_source(arguments.at("SOURCE"), open_options(arguments, execution), arguments.ranks());
  if (!report) return {};
  Outcome outcome{spec_json(report->spec, {{"digest", report->digest}}), report->digest + '\n'};
  outcome.json.emplace_back("damage", report->damage ? Json(*report->damage) : Json());
  outcome.json.emplace_back("left_out", left_out_json(report->left_out));
  // Standard output is the digest alone.
  for (const std::string& line : left_out_lines(report->left_out))
    outcome.warnings.push_back("left out " + line + '.');
  outcome.passed = !report->damage;
  outcome.failure = report->damage;
  return outcome;
}

Outcome run_reshard(const Arguments& arguments, const Execution& execution) {
  const OpenOptions options = open_options(arguments, execution);
  if (names_an_archive(arguments.at("DIR")) && !describes_one_array(options))
    return reshard_set(arguments, execution);
  const Dataset source = open_dataset({arguments.at("SOURCE")}, options);
  Outcome outcome = save_into_dir(source.array, arguments, execution);
  add_left_out(source.left_out, outcome);
  return outcome;
}

}  // namespace

LoadSettings chosen_settings(const Arguments& arguments, const Execution& execution) {
  const auto path = arguments.text("--settings");
  LoadSettings settings = path ? read_load_settings(*path) : LoadSettings();
  if (execution.threads > 0) settings.threads = os::thread_count(execution);
  return settings;
}

void show_settings(const LoadSettings& settings, const Arguments& arguments, Outcome& outcome) {
  outcome.json.emplace_back("settings", settings_json(settings));
  if (!arguments.has("--settings")) return;
  outcome.text += "settings ";
  for (const std::string_view key : setting_keys) {
    outcome.text += fmt::format(" {}={}", key, setting_text(settings, key));
  }
  outcome.text += '\n';
}

Outcome read_outcome(const ReadReport& report, const Execution& execution) {
  const ArraySpec spec{report.array.spec().dtype, report.shape};
  const Owner owner = report.array.owner();
  const unsigned threads = os::thread_count(execution);
  const std::size_t ranks = report.rank_rows.size();
  const bool passed = report.verified.value_or(true);
  return {spec_json(spec, device_json(report.array.device(), owner,
                                      {{"shards", report.shards},
                                       {"seconds", report.seconds},
                                       {"threads", threads},
                                       {"ranks", ranks},
                                       {"rank_rows", report.rank_rows},
                                       {"verified", report.verified},
                                       {"verification", report.verification}})),
          fmt::format("read      {}, from {}\nspeed     {:.2f} GB/s ({:.3f} s, {})\ndevice    "
                      "{}\nverified  {}, {}\n",
                      describe(spec), format_count(report.shards, "shard"),
                      static_cast<double>(spec.bytes()) / report.seconds / 1e9, report.seconds,
                      format_count(threads, "thread") +
                          (ranks > 1 ? fmt::format(" on each of {} ranks", ranks) : ""),
                      device::describe(owner),
                      !report.verified ? "skipped"
                      : passed         ? "PASS"
                                       : "FAIL",
                      report.verification),
          passed, report.warnings};
}

std::vector<Parameter> save_parameters() {
  return {{Kind::positional, "DIR", "The folder to write, or one .safetensors, .npz or .npy file"},
          {Kind::option, "--num-shards", "How many files", "N"},
          {Kind::option, "--shard-bytes", "Or their size (default: 1 GiB, or 5 GB for a set)", "N"},
          {Kind::flag, "--overwrite", "Replace the shards that DIR has"}};
}

SaveOptions save_options(const Arguments& arguments, const Execution& execution) {
  return {arguments.number("--num-shards", 1), arguments.has("--overwrite"), execution,
          arguments.number("--shard-bytes", 1)};
}

Outcome save_into_dir(const Array& array, const Arguments& arguments, const Execution& execution) {
  const SaveReport report = save(array, arguments.at("DIR"), save_options(arguments, execution));
  Json::List rows;
  for (const ShardInfo& shard : report.shards) rows.emplace_back(shard.rows);
  Outcome outcome{
      spec_json(array.spec(),
                {{"shards", rows.size()}, {"per_shard_rows", rows}, {"digest", report.digest}}),
      fmt::format("wrote     {}, to {}\nshards    {}\ndigest    {}\n", describe(array.spec()),
                  arguments.at("DIR"), rows.size(), report.digest)};
  add_hidden(report.hidden, outcome);
  return outcome;
}

void add_array_commands(std::vector<Command>& commands) {
  commands.push_back(
      {"read",
       "Load a source in parallel, verify it and print the speed",
       {"shardwise read emb/", "shardwise read emb/ --rows 0:1000 --dtype float16 --out head.npy"},
       source_parameters(
           selection_parameters(
               {shard_dir_parameter(),
                {Kind::option, "--seed", "Verify against this seed, not that in _meta.json", "S"},
                {Kind::option, "--rows", "Only these rows, as in a Python slice", "A:B"},
                {Kind::option, "--settings", "Load as this file says; `sweep load` writes one",
                 "F.json"},
                {Kind::option, "--out", "Also write what was read to this file", "F.npy"},
                {Kind::flag, "--overwrite", "Replace that file if it exists"}}),
           Kind::optional_positional),
       array_or_set(run_read, read_set),
       true,
       Spread::all_ranks});
  commands.push_back({"info",
                      "Show a source's arrays or shards, from the headers alone",
                      {"shardwise info emb/", "shardwise info model.safetensors"},
                      source_parameters(selection_parameters({})),
                      array_or_set(run_info, info_of_set)});
  commands.push_back({"digest",
                      "Print a digest of the type, shape and values, however they are stored",
                      {"shardwise digest emb/"},
                      source_parameters(selection_parameters({})),
                      array_or_set(run_digest, digest_set),
                      false,
                      Spread::all_ranks});
  commands.push_back({"reshard",
                      "Copy an array into shards that can be mapped, or convert a checkpoint",
                      {"shardwise reshard emb/ emb16/ --num-shards 16",
                       "shardwise reshard model.safetensors half/ --dtype bfloat16"},
                      source_parameters(selection_parameters(save_parameters())),
                      array_or_set(run_reshard, reshard_set)});
}

}  // namespace shardwise::cli
