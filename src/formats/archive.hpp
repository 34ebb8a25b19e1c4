#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "array/stored.hpp"
#include "formats/place.hpp"

namespace shardwise {

/// A file of arrays.
class Archive {
 public:
  Archive() = default;
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  virtual ~Archive() = default;

  [[nodiscard]] virtual const std::vector<std::string>& keys() const = 0;
  /// Reads the header of the array under `keys()[index]`.
  [[nodiscard]] virtual Stored member(std::size_t index, const Task& task) const = 0;
  /// False for an .npy file of one array, whose one key is empty.
  [[nodiscard]] virtual bool is_named() const { return true; }
  /// False for a zip file of other things.
  [[nodiscard]] virtual bool holds_arrays() const { return true; }
  /// How many bytes at the file's end belong to no array.
  [[nodiscard]] virtual std::uint64_t spare_bytes() const { return 0; }
};

/// Repeated `np.save` on one open file makes several arrays, which are named 0, 1 and so on.
std::unique_ptr<Archive> open_npy(const OpenedFile& file);
std::unique_ptr<Archive> open_npz(const OpenedFile& file);
std::unique_ptr<Archive> open_safetensors(const OpenedFile& file);

/// The index of `key`, which may be left out if there is only one. The error lists the keys.
std::size_t find_key(const std::vector<std::string>& keys, const std::string& file,
                     const std::optional<std::string>& key);
std::size_t find_member(const Archive& archive, const std::string& file,
                        const std::optional<std::string>& key);

}  // namespace shardwise
