#pragma once

#include <string_view>

namespace shardwise {

std::string_view version() noexcept;

}  // namespace shardwise
