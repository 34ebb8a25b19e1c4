#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "array/stored.hpp"
#include "formats/manifest.hpp"
#include "formats/open/resolve.hpp"
#include "shardwise/open.hpp"

// From files to one array.

namespace shardwise {

/// A file of an array, or a corpus shard.
struct Part {
  Location location;
  /// The manifest that lists it, and where.
  const Manifest* manifest = nullptr;
  std::size_t entry = 0;
  /// Named by itself, it has the type that its header gives, although the manifest knows better.
  bool is_named = false;
  /// A member of a folder's set that is no one file's. It has no header to read.
  std::optional<Array> opened{};
  /// It makes one array with the part before it, even where several folders are stacked.
  bool follows_in_folder = false;
};

struct Header {
  Stored stored;
  /// Bytes at the file's end that belong to no array.
  std::uint64_t spare_bytes = 0;
  /// Of a corpus shard that records one.
  std::optional<std::string> digest{};
  /// The other values of a file that is taken for its one array.
  std::vector<LeftOut> left_out{};
};

std::vector<Location> locations_of(std::span<const Part> parts);
/// Why `Header::spare_bytes` are left out.
std::string describe_spare_bytes(std::uint64_t count);

/// In parallel.
std::vector<Header> read_headers(const Places& places, std::span<const Location> files,
                                 const OpenOptions& options);

/// Ranks put their own in the place of `read_headers`, which divides the files among them.
using HeaderReader = std::function<std::vector<Header>(std::span<const Location>)>;

/// Whether one could follow the other in an array.
bool have_like_rows(const Layout& a, const Layout& b, const OpenOptions& options);

/// In a set, `stored_as` names the type of what is void and leaves the rest alone.
enum class StoredAs : std::uint8_t { all, void_only };

/// The parts end to end, checked against whatever was recorded of them, and cast.
Array join(std::span<const Part> parts, std::vector<Header> headers, const OpenOptions& options,
           StoredAs stored_as);
/// The same, but a part is joined only to those that follow it in its folder.
std::vector<Array> join_each_folder(std::span<const Part> parts, std::vector<Header> headers,
                                    const OpenOptions& options, StoredAs stored_as);

}  // namespace shardwise
