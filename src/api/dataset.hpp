#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/sample_meta.hpp"
#include "shardwise/open.hpp"

namespace shardwise {

/// An opened source, with what its folder says about it.
struct Dataset {
  Array array;
  /// The type in the files, before any cast. Empty if they differ.
  std::optional<DType> stored_dtype{};
  /// From `_meta.json`, if it was asked for and the source is one folder.
  std::optional<SampleMeta> sample{};
  std::vector<std::string> warnings{};
};

enum class Sidecars { manifest, manifest_and_sample };

Dataset open_dataset(const std::vector<std::string>& sources, const OpenOptions& options,
                     Sidecars sidecars = Sidecars::manifest);

}  // namespace shardwise
