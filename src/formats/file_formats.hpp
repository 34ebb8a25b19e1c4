#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "array/set_remarks.hpp"
#include "array/stored.hpp"
#include "formats/place.hpp"
#include "storage/source.hpp"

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
  /// False for an .npy file of one array or a bare tensor, whose one key is empty.
  [[nodiscard]] virtual bool is_named() const { return true; }
  /// Whether its arrays may be joined by rows to those of other files, unasked. A state dict's
  /// neighbours are other steps, or other ranks' parts along any axis.
  [[nodiscard]] virtual bool may_be_rows() const { return true; }
  /// False for a zip file of other things.
  [[nodiscard]] virtual bool holds_arrays() const { return true; }
  /// How many bytes at the file's end belong to no array.
  [[nodiscard]] virtual std::uint64_t spare_bytes() const { return 0; }
  /// Its metadata, and the values that are not among its arrays, under the keys they would have.
  [[nodiscard]] virtual const SetRemarks& remarks() const;
  /// Every member will be wanted, so behind a network their headers should come in one batch. No
  /// other thread may have the archive yet.
  virtual void prefetch_headers(const Task& /*task*/) const {}
};

/// Repeated `np.save` on one open file makes several arrays, which are named 0, 1 and so on.
std::unique_ptr<Archive> open_npy(const OpenedFile& file);
std::unique_ptr<Archive> open_npz(const OpenedFile& file);
std::unique_ptr<Archive> open_safetensors(const OpenedFile& file);
std::unique_ptr<Archive> open_torch(const OpenedFile& file);

/// The key of an array that has no name, as `ArraySet` gives it.
inline constexpr std::string_view unnamed_key = "array";

/// The index of `key`, which may be left out if there is only one. The error lists the keys.
std::size_t find_key(const std::vector<std::string>& keys, const std::string& file,
                     const std::optional<std::string>& key);
std::size_t find_member(const Archive& archive, const std::string& file,
                        const std::optional<std::string>& key);

/// Throws the reason if `key` names something that a set left out. With no key, it throws if the
/// set's one array would be taken for all that it holds.
void refuse_left_out(const SetRemarks& remarks, const std::string& set,
                     const std::optional<std::string>& key, std::size_t arrays);

/// A format that holds arrays: one row of the table in file_formats.cpp.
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
  /// Whether a file with its extension is taken for one, whatever it holds.
  bool is_known_by_name = false;
};

extern const FileFormat& torch_format;
extern const FileFormat& npy_format;
extern const FileFormat& npz_format;
extern const FileFormat& safetensors_format;

// These give null if the file is in no format that holds arrays.
const FileFormat* format_by_name(std::string_view name);
const FileFormat* format_by_content(const Source& source);
/// By its name, unless that proves little: any file may be called `.pt`.
const FileFormat* format_of(const Source& source);

/// Whether the extension proves that it is in a format that is read.
bool is_readable_name(std::string_view name);

inline constexpr std::string_view way_to_read_raw =
    "To read bare elements with no header, give their type, as in --raw uint16 (raw=\"uint16\").";

/// Throws "SOURCE is not EXPECTED", and says what the source really is.
[[noreturn]] void fail_for_content(const Source& source, std::string_view expected);

/// Throws, saying what the file is, unless it is in a format that is read.
std::unique_ptr<Archive> open_archive(const OpenedFile& file);

/// Gives bytes that were saved as void (or as integers of the same size) their real type.
void reinterpret(Stored& stored, const DType& stored_as);

}  // namespace shardwise
