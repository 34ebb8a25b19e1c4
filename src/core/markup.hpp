#pragma once

#include <string>
#include <string_view>

namespace shardwise {

/// Keeps UTF-8 text as text in XML or HTML, in an element or a quoted attribute. Control
/// characters, which XML cannot hold, become spaces.
std::string escape_markup(std::string_view text);

}  // namespace shardwise
