
#include <fmt/format.h>

#include "array/hashing.hpp"
#include "formats/corpus/layout.hpp"

namespace shardwise::corpus {

std::string file_checksum(const Source& file) {
  Uint128 sum = 0;
  for (std::uint64_t at = 0; at < file.size(); at += hash_block_bytes) {
    const std::string block = file.read_text(at, std::min(hash_block_bytes, file.size() - at));
    sum += leaf(at / hash_block_bytes, std::as_bytes(std::span(block)));
  }
  return digest_from_sum({Scalar::uint8, {file.size()}}, sum);
}

FileChecksums recorded_checksums(const Json& record) {
  if (record.get_if<Json::Object>() == nullptr) return {};
  const Json* listed = record.find("checksums");
  const Json* builder = record.find("built_by");
  // Another builder may mean something else by the key.
  const std::string* name = builder != nullptr ? builder->get_if<std::string>() : nullptr;
  if (listed == nullptr || name == nullptr || !name->starts_with("shardwise ")) return {};
  FileChecksums checksums;
  for (const std::string_view file : shard_files) {
    if (file != record_file) checksums.emplace(file, listed->at(file).as_string());
  }
  return checksums;
}

std::string describe_mismatch(std::string_view path) {
  return fmt::format("{} does not match the checksum that {} records.", path, record_file);
}

}  // namespace shardwise::corpus
