#pragma once

#include <memory>
#include <string_view>

#include "tools/corpus/synth/generator.hpp"

// The recipes whose bytes are frozen: "default", "kernelsynth" and users' own.

namespace shardwise::corpus {

inline constexpr std::string_view synth_version = "shardwise-synth/v1";

/// `options.recipe` is a built-in name other than "tinycast", or the path of a TOML file.
std::shared_ptr<const Generator> make_synth(const RecipeOptions& options);

/// From recipe.json: "recipe" (the name), "shard", "seed", "length", "series_planned", and what
/// `Generator::record` gave.
std::shared_ptr<const Generator> synth_from_record(const Json& record);

}  // namespace shardwise::corpus
