#pragma once

#include <string>
#include <string_view>

#include "core/source.hpp"

namespace shardwise {

enum class FileFormat { unknown, npy, npz, safetensors };

FileFormat format_by_name(std::string_view name);
FileFormat format_by_content(const Source& source);

/// Throws "SOURCE is not EXPECTED", and says what the source really is.
[[noreturn]] void fail_for_content(const Source& source, std::string_view expected);

}  // namespace shardwise
