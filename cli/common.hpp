#pragma once

#include <string>
#include <vector>

#include "command.hpp"
#include "device/device_json.hpp"
#include "shardwise/corpus.hpp"
#include "shardwise/open.hpp"
#include "shardwise/sample.hpp"
#include "shardwise/save.hpp"

// Parameters and reports that several commands share.

namespace shardwise::cli {

/// SOURCE, then `others`, then the flags that say how to open a source.
std::vector<Parameter> source_parameters(std::vector<Parameter> others = {},
                                         Kind source = Kind::positional);
Parameter stored_as_parameter();
Parameter allow_gaps_parameter();
Parameter no_verify_parameter();
OpenOptions open_options(const Arguments& arguments, const Execution& execution);

Parameter shard_dir_parameter();
std::string shard_dir(const Arguments& arguments);
std::string temporary_folder();

Device chosen_device(const Arguments& arguments);

/// The keys "shape", "dtype" and "bytes", followed by `more`.
Json::Object spec_json(const ArraySpec& spec, Json::Object more);
Json::List left_out_json(const std::vector<LeftOut>& left_out);
/// The first few, each with its reason.
std::vector<std::string> left_out_lines(const std::vector<LeftOut>& left_out);
/// The key "left_out", and lines to match.
void add_left_out(const std::vector<LeftOut>& left_out, Outcome& outcome);
/// The key "hidden", and a warning if a writer has hidden any arrays.
void add_hidden(const std::vector<std::string>& hidden, Outcome& outcome);
/// "(4000000, 8) float32, 128.0 MB"
std::string describe(const ArraySpec& spec);

LoadSettings chosen_settings(const Arguments& arguments, const Execution& execution);
void show_settings(const LoadSettings& settings, const Arguments& arguments, Outcome& outcome);
Outcome read_outcome(const ReadReport& report, const Execution& execution);

Outcome build_outcome(const corpus::Recipe& recipe, const corpus::BuildReport& report);
Outcome verify_outcome(const corpus::VerifyReport& report);
Outcome plot_outcome(const std::string& path, const std::vector<std::uint64_t>& rows);

/// DIR and the flags that say how to save into it, and the saving.
std::vector<Parameter> save_parameters();
SaveOptions save_options(const Arguments& arguments, const Execution& execution);
Outcome save_into_dir(const Array& array, const Arguments& arguments, const Execution& execution);

}  // namespace shardwise::cli
