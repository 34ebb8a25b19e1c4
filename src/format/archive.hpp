#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "views/stored.hpp"

namespace shardwise {

/// A file of named arrays.
class Archive {
 public:
  Archive() = default;
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  virtual ~Archive() = default;

  [[nodiscard]] virtual const std::vector<std::string>& keys() const = 0;
  /// Reads the header of the array under `keys()[index]`.
  [[nodiscard]] virtual Stored member(std::size_t index) const = 0;
};

std::unique_ptr<Archive> open_npz(std::shared_ptr<const Source> file);
std::unique_ptr<Archive> open_safetensors(std::shared_ptr<const Source> file);

/// The index of `key`, which may be left out if there is only one. The error lists the keys.
std::size_t find_member(const Archive& archive, const std::string& file,
                        const std::optional<std::string>& key);

}  // namespace shardwise
