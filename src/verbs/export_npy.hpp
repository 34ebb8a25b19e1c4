#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/os/publication.hpp"
#include "shardwise/array.hpp"
#include "shardwise/execution.hpp"
#include "shardwise/open.hpp"
#include "shardwise/ranks.hpp"

namespace shardwise {

/// Throws if the file `path` is part of `source`, or would become so. `arrays` opens the source.
void require_apart(const std::string& path, const std::string& source,
                   const std::function<std::vector<Array>()>& arrays);

/// The file for a copy of `source`. Call it before reading, so that a refusal wastes no work. Even
/// with `overwrite`, it refuses a path that is part of the source, or would become so.
std::unique_ptr<os::PendingFile> begin_export(const std::string& path, bool overwrite,
                                              const std::string& source, const OpenOptions& options,
                                              const Ranks& ranks = {});

/// Writes the array as one ordinary .npy file, which appears or is replaced only when complete.
void export_npy(const Array& array, os::PendingFile& file, const Execution& execution);

}  // namespace shardwise
