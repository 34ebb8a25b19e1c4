#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/publication.hpp"
#include "formats/manifest.hpp"

namespace shardwise {

/// It holds the state of a writer that closed with no array, and so with no manifest to hold it.
inline constexpr std::string_view lone_state_name = ".shardwise-state";

/// Publishes what a Writer has committed in the locked folder, if anything, and removes its hidden
/// files. It is the same for a writer that closes and for one that has died.
void finish_writing(os::Publication& root, const Execution& execution);

/// That of a local folder, as it is once any commit that has begun is carried out.
std::optional<Manifest> manifest_in(const std::string& folder);

/// The subfolders that a Writer of this folder has published, in order.
std::vector<std::string> named_arrays(const std::string& root);
/// Their paths, for a save that would hide them. Unless `overwrite` is set, any is an error.
std::vector<std::string> find_hidden_names(const std::string& root, bool overwrite);

}  // namespace shardwise
