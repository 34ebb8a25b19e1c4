#include "corpus/checksums.hpp"

#include <fmt/format.h>

#include "corpus/layout.hpp"
#include "shardwise/digest.hpp"
#include "views/stored.hpp"

namespace shardwise::corpus {

std::string payload_checksum(const std::shared_ptr<const Source>& payload, std::uint64_t length,
                             const Execution& execution) {
  const Shape shape{payload->size() / sizeof(Half) / length, length};
  return digest(stored_array({payload, {{Scalar::float16}, shape}}), execution);
}

std::string file_checksum(const std::shared_ptr<const Source>& file, const Execution& execution) {
  return digest(stored_array({file, {{Scalar::uint8}, {file->size()}}}), execution);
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
