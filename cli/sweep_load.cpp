#include "base/fail.hpp"
#include "base/os/publication.hpp"
#include "common.hpp"
#include "shardwise/digest.hpp"
#include "sweep.hpp"
#include "tools/sweep/load/load_cohort.hpp"
#include "verbs/digester.hpp"

namespace shardwise::cli {
namespace {

Outcome run_sweep_load(const Arguments& arguments, const Execution& execution) {
  LoadSweep request{
      arguments.at("SOURCE"), open_options(arguments, execution), {}, settings_of(arguments)};
  for (const char* flag : {"--dtype", "--stored-as"}) {
    if (const auto value = arguments.text(flag))
      request.open_flags.insert(request.open_flags.end(), {flag, *value});
  }
  for (const char* flag : {"--allow-gaps", "--allow-overflow", "--no-verify"}) {
    if (arguments.has(flag)) request.open_flags.emplace_back(flag);
  }
  if (arguments.has("--cold") && request.set.emplace("cache", "cold").first->second != "cold") {
    fail("give --cold or --set cache, not both.");
  }
  return sweep_outcome(load_cohort(request), arguments, execution, write_chosen_settings);
}

Outcome record_digest(const Array& array, os::PendingFile& file, const Execution& execution) {
  const std::string found = digest(array, execution);
  file.commit_text(found, execution);
  return {};
}

Outcome run_sample(const Arguments& arguments, const Execution& execution) {
  const std::string& source = arguments.at("SOURCE");
  const OpenOptions options = open_options(arguments, execution);
  if (const auto path = arguments.text("--digest-to")) {
    os::PendingFile file(*path, os::replace_if(arguments.has("--overwrite")));
    return record_digest(open(source, options), file, execution);
  }

  const auto path = arguments.text("--settings");
  const LoadSample sample =
      sample_load(source, options, path ? read_load_settings(*path) : LoadSettings(),
                  arguments.has("--cold") ? Cache::cold : Cache::warm);
  std::string text = fmt::format("seconds={}\ndigest={}\n", sample.seconds, sample.digest);
  if (const auto bytes = sample.bytes_from_storage)
    text += fmt::format("bytes_from_storage={}\n", *bytes);
  return {{}, text};
}

Parameter cold_parameter() {
  return {Kind::flag, "--cold", "Evict the source from the page cache before each sample"};
}

}  // namespace

Command sweep_load_command() {
  return {"sweep load",
          "Find the settings that load a source fastest here",
          {"shardwise sweep load emb/ --output tuning",
           "shardwise sweep load emb/ --output cold --cold --set try.threads=8,32,64"},
          sweep_parameters(source_parameters({cold_parameter()})),
          run_sweep_load};
}

Command sweep_load_sample_command() {
  return {.name = "sweep load-sample",
          .summary = "Time one load for `sweep load`",
          .examples = {"shardwise sweep load-sample emb/ --settings settings.json"},
          .parameters = source_parameters(
              {cold_parameter(),
               {Kind::option, "--settings", "The loader's settings", "F.json"},
               {Kind::option, "--digest-to", "Only write the source's digest to this file", "F"},
               {Kind::flag, "--overwrite", "Replace that file if it exists"}}),
          .run = run_sample,
          .is_hidden = true};
}

}  // namespace shardwise::cli
