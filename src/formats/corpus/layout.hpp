#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include "base/json.hpp"
#include "formats/shard_names.hpp"
#include "storage/source.hpp"

// The files of a corpus shard, as TinyCast lays them out. See docs/formats.md.

// What recipe.json records of the other files. The payload's checksum is the digest of its rows, as
// float16 of shape (rows, length). Any other file's is the digest of its bytes, as uint8.

namespace shardwise::corpus {

inline constexpr std::string_view payload_file = corpus_payload_name;
inline constexpr std::string_view offsets_file = "offsets.npy";
/// The key file: without it, no program takes the folder for a whole shard.
inline constexpr std::string_view lengths_file = "lengths.npy";
inline constexpr std::string_view means_file = "series_mean.f32";
inline constexpr std::string_view deviations_file = "series_stdev.f32";
inline constexpr std::string_view scale_factors_file = "scale_factors.f32";
inline constexpr std::string_view label_ids_file = "dataset_id.u16";
inline constexpr std::string_view labels_file = "dataset_names.json";
inline constexpr std::string_view record_file = "recipe.json";

/// Holds the rows of a build that has not finished.
inline constexpr std::string_view partial_folder = ".shardwise-partial";

/// In the order in which they are installed.
inline constexpr std::array shard_files{payload_file,    offsets_file,       means_file,
                                        deviations_file, scale_factors_file, label_ids_file,
                                        labels_file,     record_file,        lengths_file};

/// The bits of a float16.
using Half = std::uint16_t;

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
