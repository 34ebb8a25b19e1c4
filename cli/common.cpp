#include "common.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "core/descr.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "os/path.hpp"

namespace shardwise::cli {

using Kind = Parameter::Kind;

std::vector<Parameter> source_parameters(std::vector<Parameter> others, Kind source) {
  others.insert(
      others.begin(),
      {source, "SOURCE", "A file, folder, quoted glob or ARCHIVE:KEY, here or at an address"});
  others.push_back({Kind::option, "--dtype", "Cast to this type, such as float16", "T"});
  others.push_back(stored_as_parameter());
  others.push_back(allow_gaps_parameter());
  return others;
}

Parameter stored_as_parameter() {
  return {Kind::option, "--stored-as", "The type of void data, such as bfloat16", "T"};
}

Parameter allow_gaps_parameter() {
  return {Kind::flag, "--allow-gaps", "Read numbered files although some are missing"};
}

Parameter no_verify_parameter() {
  return {Kind::flag, "--no-verify", "Read without testing the recorded checksums"};
}

OpenOptions open_options(const Arguments& arguments, const Execution& execution) {
  OpenOptions options{.allow_gaps = arguments.has("--allow-gaps"),
                      .execution = execution,
                      .verify = !arguments.has("--no-verify"),
                      .allow_overflow = arguments.has("--allow-overflow")};
  if (const auto name = arguments.text("--dtype")) options.dtype = DType::parse(*name);
  if (const auto name = arguments.text("--stored-as")) {
    const StoredType type = parse_stored_type(*name);
    if (!type.to_native.empty()) fail("--stored-as must be in native byte order.");
    options.stored_as = type.dtype;
  }
  return options;
}

std::vector<Parameter> report_parameters(std::vector<Parameter> others) {
  others.push_back({Kind::option, "--out", "Also write the JSON report, to this file", "F.json"});
  others.push_back({Kind::option, "--html", "Also write a page, to this file", "F.html"});
  others.push_back({Kind::flag, "--overwrite", "Replace those files if they exist"});
  return others;
}

Parameter shard_dir_parameter() {
  return {Kind::option, "--shard-dir", "The folder (default: one in the temporary directory)", "D"};
}

std::string temporary_folder() {
  const char* chosen = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): no threads yet
  return chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
}

std::string shard_dir(const Arguments& arguments) {
  return arguments.text("--shard-dir")
      .value_or(os::join(temporary_folder(), fmt::format("shardwise-demo-{}", ::getuid())));
}

Device chosen_device(const Arguments& arguments) {
  return arguments.ranks().device(arguments.text("--backend").value_or("cpu"));
}

Json::Object spec_json(const ArraySpec& spec, Json::Object more) {
  more.insert(more.begin(),
              {{"shape", spec.shape}, {"dtype", spec.dtype.name()}, {"bytes", spec.bytes()}});
  return more;
}

std::string describe(const ArraySpec& spec) {
  return fmt::format("{} {}, {}", format_shape(spec.shape), spec.dtype.name(),
                     format_bytes(spec.bytes()));
}

}  // namespace shardwise::cli
