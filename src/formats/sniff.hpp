#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "formats/archive.hpp"
#include "formats/place.hpp"
#include "storage/source.hpp"

namespace shardwise {

/// A format that holds arrays: one row of the table in sniff.cpp.
struct FileFormat {
  /// "an .npy file"
  std::string_view description;
  /// With spaces between them.
  std::string_view extensions;
  /// Whether a file that begins so is one. Null if only its name tells.
  bool (*begins)(std::string_view head);
  /// Null for a format that is not read.
  std::unique_ptr<Archive> (*open)(const OpenedFile& file);
  /// What to do with a file that is not read, or that has another format's extension.
  std::string_view advice;
};

extern const FileFormat& npy_format;
extern const FileFormat& npz_format;
extern const FileFormat& safetensors_format;

// These give null if the file is in no format that holds arrays.
const FileFormat* format_by_name(std::string_view name);
const FileFormat* format_by_content(const Source& source);
/// By its name, unless that proves little: any file may be called `.pt`.
const FileFormat* format_of(const Source& source);

/// Whether the extension is that of a format that is read.
bool is_readable_name(std::string_view name);

/// Throws "SOURCE is not EXPECTED", and says what the source really is.
[[noreturn]] void fail_for_content(const Source& source, std::string_view expected);

}  // namespace shardwise
