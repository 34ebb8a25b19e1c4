#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/json.hpp"
#include "shardwise/execution.hpp"

// The loader's settings by name: in a file, in a dict, or after --set.

namespace shardwise {

inline constexpr std::array<std::string_view, 4> setting_keys{"threads", "task_bytes", "tile_order",
                                                              "read_method"};
/// In the order of their enums.
inline constexpr std::array<std::string_view, 3> tile_orders{"runs", "interleaved", "shuffled"};
inline constexpr std::array<std::string_view, 3> read_methods{"pread", "mmap", "uncached"};

/// `value` may be text as people type it: "8", "4 MiB", "auto".
void set_setting(LoadSettings& settings, std::string_view key, const Json& value);
/// The shortest text that `set_setting` takes for it.
std::string setting_text(const LoadSettings& settings, std::string_view key);

LoadSettings parse_settings(const Json& json);
Json::Object settings_json(const LoadSettings& settings);
/// `origin` tells a person where the settings came from.
std::string format_settings(const LoadSettings& settings, const std::string& origin);

}  // namespace shardwise
