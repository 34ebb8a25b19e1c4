#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/json.hpp"
#include "storage/source.hpp"

// What recipe.json records of the other files. The payload's checksum is the digest of its rows, as
// float16 of shape (rows, length). Any other file's is the digest of its bytes, as uint8.

namespace shardwise::corpus {

/// By the file's name.
using FileChecksums = std::map<std::string, std::string, std::less<>>;

enum class Checksum : std::uint8_t { untested, matches, differs, missing };
using ChecksumResults = std::map<std::string, Checksum, std::less<>>;

std::string file_checksum(const Source& file);

/// One for each data file, or none if the record is release 0.1.0's or another program's.
FileChecksums recorded_checksums(const Json& record);

/// "PATH does not match ..."
std::string describe_mismatch(std::string_view path);

}  // namespace shardwise::corpus
