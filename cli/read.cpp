#include "base/arithmetic.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/os/workers.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"
#include "common.hpp"
#include "device/driver.hpp"
#include "formats/corpus/layout.hpp"
#include "formats/model_index.hpp"
#include "formats/open/resolve.hpp"
#include "formats/settings_file.hpp"
#include "formats/shard_names.hpp"
#include "ranks/collective.hpp"
#include "verbs/export_npy.hpp"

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

/// Whether `out` is one of the files that the array is read from, or that describe it.
bool is_part_of(const std::string& out, const Array& array) {
  const std::string_view name = os::file_name(out);
  const bool is_sidecar = name == manifest_name || name == sample_meta_name ||
                          name == corpus::record_file || has_extension(name, model_index_suffix);
  return std::ranges::any_of(array.shards(), [&](const ShardInfo& shard) {
    if (is_address(shard.name)) return false;
    const std::string file = os::status(shard.name) ? shard.name : resolve(shard.name).path;
    const bool is_of_one_model =
        has_extension(name, ".safetensors") && has_extension(file, ".safetensors");
    const bool is_companion = is_sidecar || is_of_one_model ||
                              (os::file_name(file) == corpus::payload_file &&
                               std::ranges::count(corpus::shard_files, name) > 0);
    return os::is_same_file(file, out) ||
           (is_companion && os::is_same_file(os::parent(file), os::parent(out)));
  });
}

void require_apart(const std::string& out, const std::string& source, const OpenOptions& options) {
  const std::string name(os::file_name(out));
  const bool would_be_read =
      os::is_same_file(os::parent(out), source)
          ? shard_number(name) || !os::status(os::join(source, key_shard_name))
          : os::is_same_file(os::parent(out), os::parent(source)) && !os::status(source) &&
                os::name_matches(std::string(os::file_name(source)), name);
  if (would_be_read || (os::status(out) && is_part_of(out, open(source, options))))
    fail_on(out, "is, or would become, part of the source.\nWrite it somewhere else.");
}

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
  std::optional<os::PendingFile> out;
  if (path) {
    if (options.ranks.size() > 1) {
      fail("--out writes what one process has read, so it cannot go with several ranks.");
    }
    require_apart(*path, source, options.open);
    out.emplace(*path, os::replace_if(arguments.has("--overwrite")));
  }
  const ReadReport report = read_verified(source, options, settings);

  Outcome outcome = read_outcome(report, ranks::divided(options.ranks, execution));
  show_settings(settings, arguments, outcome);
  add_left_out(report.left_out, outcome);
  if (path && !outcome.passed) {
    outcome.warnings.push_back(fmt::format("{} was not written, since the check failed.", *path));
  } else if (path && out) {
    export_npy(report.array.array(), *out, execution);
    outcome.text += fmt::format("wrote     {}\n", *path);
  }
  return outcome;
}

}  // namespace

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

Command read_command() {
  return {
      "read",
      "Load a source in parallel, verify it and print the speed",
      {"shardwise read emb/", "shardwise read emb/ --rows 0:1000 --dtype float16 --out head.npy"},
      source_parameters(
          {shard_dir_parameter(),
           {Kind::option, "--seed", "Verify against this seed, not that in _meta.json", "S"},
           {Kind::option, "--rows", "Only these rows, as in a Python slice", "A:B"},
           {Kind::option, "--settings", "Load as this file says; `sweep load` writes one",
            "F.json"},
           {Kind::option, "--out", "Also write what was read to this file", "F.npy"},
           {Kind::flag, "--overwrite", "Replace that file if it exists"}},
          Kind::optional_positional),
      run_read,
      true,
      Spread::all_ranks};
}

}  // namespace shardwise::cli
