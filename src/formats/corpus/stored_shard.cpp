#include "formats/corpus/stored_shard.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/arithmetic.hpp"
#include "base/json.hpp"
#include "base/os/path.hpp"
#include "base/scalars.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/npy.hpp"
#include "shardwise/views.hpp"
#include "storage/source.hpp"

namespace shardwise::corpus {
namespace {

class Inspector {
 public:
  Inspector(const Place& place, const Folder& view)
      : place_(place), view_(view), shard_{view.name()} {}

  StoredShard run(bool verify) {
    shard_.record = view_.read(record_file);
    if (verify && shard_.record) test_checksums(*shard_.record);
    note_damage([&] { shard_.payload = open(payload_file); });
    note_damage([&] { read_lengths(); });
    if (shard_.damage.empty()) {
      note_damage([&] { read_offsets(); });
      note_damage([&] { shard_.means = read_finite(means_file); });
      note_damage([&] { shard_.deviations = read_finite(deviations_file); });
      note_damage([&] { shard_.scale_factors = read_finite(scale_factors_file); });
      note_damage([&] { read_labels(); });
    }
    return std::move(shard_);
  }

 private:
  template <class Step>
  void note_damage(const Step& step) {
    try {
      step();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::invalid) throw;
      shard_.damage.emplace_back(error.what());
    }
  }

  void test_checksums(const std::string& record) {
    FileChecksums recorded;
    std::uint64_t rows = 0;
    try {
      const Json root = Json::parse(record);
      recorded = recorded_checksums(root);
      if (!recorded.empty()) rows = root.at("series_written").as_unsigned();
    } catch (const Error& error) {
      recorded.clear();
      shard_.checksum_faults.push_back(
          fmt::format("{} cannot be used: {}", shard_.path_of(record_file), error.what()));
    }
    for (const auto& entry : recorded) {
      const std::string& file = entry.first;
      shard_.checksums[file] = view_.has(file) ? Checksum::untested : Checksum::missing;
      if (file == payload_file) {
        shard_.payload_digest = entry.second;
      } else if (view_.has(file)) {
        note_damage([&] { test_checksum(file, entry.second, rows); });
      }
    }
  }

  void test_checksum(const std::string& file, const std::string& recorded, std::uint64_t rows) {
    auto source = open(file);
    // We write a short header and at most an int64 a row, so a larger file need not be read.
    const bool fits =
        source->size() <= 64 * KiB || (source->size() - 64 * KiB) / sizeof(std::int64_t) <= rows;
    if (fits && place_.is_remote()) {
      const auto bytes = std::make_shared<std::string>(source->read_text(0, source->size()));
      fetched_[file] = source =
          std::make_shared<MemorySource>(source->name(), std::as_bytes(std::span(*bytes)), bytes);
    }
    const bool matches = fits && file_checksum(*source) == recorded;
    shard_.checksums[file] = matches ? Checksum::matches : Checksum::differs;
    if (!matches) shard_.checksum_faults.push_back(describe_mismatch(shard_.path_of(file)));
  }

  [[nodiscard]] std::shared_ptr<const Source> open(std::string_view file) const {
    if (const auto copy = fetched_.find(file); copy != fetched_.end()) return copy->second;
    if (!view_.has(file)) fail_on(shard_.path_of(file), "is missing.");
    const OpenedFile opened = place_.open(view_.path_of(file));
    return file == payload_file ? opened.lasting : opened.now;
  }

  [[nodiscard]] std::vector<std::int64_t> read_index(std::string_view file) const {
    const auto source = open(file);
    const Array stored = stored_array({source, read_npy_header(*source)});
    const ArraySpec& spec = stored.spec();
    const char letter = info(spec.dtype.scalar()).letter;
    if (spec.shape.size() != 1 || (letter != 'i' && letter != 'u')) {
      fail_on(source->name(), "is {} of shape {}, but must be a list of integers.",
              spec.dtype.name(), format_shape(spec.shape));
    }
    std::vector<std::int64_t> values(spec.rows());
    cast(stored, Scalar::int64).read({0, values.size()}, std::as_writable_bytes(std::span(values)));
    return values;
  }

  template <class T>
  [[nodiscard]] std::vector<T> read_raw(std::string_view file) const {
    const auto source = open(file);
    if (source->size() != shard_.rows() * sizeof(T)) {
      fail_on(source->name(), "has {} bytes, but the {} rows of {} need {}.", source->size(),
              shard_.rows(), lengths_file, shard_.rows() * sizeof(T));
    }
    std::vector<T> values(shard_.rows());
    source->read_at(0, std::as_writable_bytes(std::span(values)));
    return values;
  }

  [[nodiscard]] std::vector<float> read_finite(std::string_view file) const {
    auto values = read_raw<float>(file);
    const auto bad =
        std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
    if (bad != values.end())
      fail_on(shard_.path_of(file), "has {} for row {}.", *bad, bad - values.begin());
    return values;
  }

  void read_lengths() {
    for (const std::int64_t length : read_index(lengths_file)) {
      if (!std::in_range<std::int32_t>(length) || length < 0) {
        fail_on(shard_.path_of(lengths_file), "gives row {} the length {}.", shard_.rows(), length);
      }
      shard_.lengths.push_back(static_cast<std::int32_t>(length));
    }
  }

  void read_offsets() {
    const std::string path = shard_.path_of(offsets_file);
    shard_.offsets = read_index(offsets_file);
    if (shard_.offsets.size() != shard_.rows()) {
      fail_on(path, "has {} entries, but {} has {}.", shard_.offsets.size(), lengths_file,
              shard_.rows());
    }
    std::vector<std::pair<std::uint64_t, std::uint64_t>> spans;
    for (std::uint64_t row = 0; row < shard_.rows(); ++row) {
      const std::int64_t offset = shard_.offsets[row];
      if (offset < 0 || offset % 2 != 0) {
        fail_on(path, "gives row {} the offset {}, which is not where a float16 begins.", row,
                offset);
      }
      const auto begin = static_cast<std::uint64_t>(offset);
      const std::uint64_t end =
          begin + sizeof(Half) * static_cast<std::uint64_t>(shard_.lengths[row]);
      if (end > shard_.payload->size()) fail_for_short_payload(row, end);
      if (end > begin) spans.emplace_back(begin, end);
    }
    std::ranges::sort(spans);
    const auto overlap =
        std::ranges::adjacent_find(spans, [](auto a, auto b) { return a.second > b.first; });
    if (overlap != spans.end()) {
      fail_on(path, "makes two rows overlap at byte {}.\nOffsets count bytes, not values.",
              overlap[1].first);
    }
  }

  [[noreturn]] void fail_for_short_payload(std::uint64_t row, std::uint64_t end) const {
    const Source& payload = *shard_.payload;
    if (payload.read_text(0, std::min<std::uint64_t>(payload.size(), 19)) ==
        "version https://git") {
      fail_for_content(payload, "float16 data");
    }
    fail_on(payload.name(),
            "has {} bytes, but row {} ends at byte {}.\nIt is truncated, or {} is out of range.",
            payload.size(), row, end, offsets_file);
  }

  void read_labels() {
    auto text = view_.read(labels_file);
    if (!text || !view_.has(label_ids_file)) return;
    within(shard_.path_of(labels_file), "cannot be read", [&] {
      const Json root = Json::parse(std::move(*text));
      const Json& names = root.get_if<Json::List>() != nullptr ? root : root.at("datasets");
      for (const Json& name : names.as_list()) shard_.labels.push_back(name.as_string());
    });
    shard_.label_ids = read_raw<std::uint16_t>(label_ids_file);
    for (std::uint64_t row = 0; row < shard_.rows(); ++row) {
      if (shard_.label_ids[row] < shard_.labels.size()) continue;
      fail_on(shard_.path_of(label_ids_file), "gives row {} the label {}, but {} has {}.", row,
              shard_.label_ids[row], labels_file, format_count(shard_.labels.size(), "label"));
    }
  }

  const Place& place_;
  const Folder& view_;
  StoredShard shard_;
  /// So that a server is asked once for each file.
  std::map<std::string, std::shared_ptr<const Source>, std::less<>> fetched_;
};

StoredShard inspect(const Place& place, const std::string& folder, bool verify) {
  const std::string name = shown(folder);
  const auto type = place.type_of(folder);
  if (!type) fail_on(ErrorKind::not_found, name, "does not exist.");
  if (type != os::FileType::folder) fail_on(name, "is a file, but a corpus shard is a folder.");
  const auto view = place.folder(folder, lengths_file);
  if (!is_shard(*view)) {
    if (has_unfinished_build(place, folder)) {
      fail_on(ErrorKind::not_found, name,
              "holds an unfinished build.\nRun the same command again to resume it.");
    }
    fail_on(ErrorKind::not_found, name, "is not a corpus shard: it has no {}.", payload_file);
  }
  StoredShard shard = Inspector(place, *view).run(verify);
  if (!view->is_current())
    fail_on(ErrorKind::io, name, "was rebuilt while it was opened.\nTry again.");
  return shard;
}

std::string as_dataset(const std::string& source) {
  constexpr std::string_view scheme = "hf://";
  if (!to_lower(source).starts_with(scheme)) return source;
  const std::string rest = source.substr(scheme.size());
  for (const auto* type : {"datasets/", "models/", "spaces/", "kernels/", "buckets/"}) {
    if (rest.starts_with(type)) return source;
  }
  return fmt::format("{}datasets/{}", scheme, rest);
}

}  // namespace

std::string StoredShard::path_of(std::string_view file) const { return os::join(folder, file); }

bool is_shard(const Folder& folder) { return folder.has(payload_file) || folder.has(means_file); }

bool has_unfinished_build(const Place& place, const std::string& folder) {
  return place.can_list(folder) && place.exists(os::join(folder, partial_folder));
}

StoredShard inspect_shard(const std::string& folder) {
  const Places places;
  return inspect(places.of(folder), as_dataset(folder), true);
}

StoredShard open_shard(const Places& places, const std::string& folder, bool verify) {
  StoredShard shard = inspect(places.of(folder), folder, verify);
  if (!shard.damage.empty()) {
    // Where two files disagree, the checksums say which of them is wrong.
    std::string message = shard.damage.front();
    for (const std::string& fault : shard.checksum_faults) message.append("\n").append(fault);
    throw Error(ErrorKind::invalid, message, shard.folder);
  }
  if (!shard.checksum_faults.empty()) {
    throw Error(ErrorKind::damaged,
                fmt::format("{}\nRestore or rebuild the shard, or read it as it is with "
                            "--no-verify (verify=False).",
                            fmt::join(shard.checksum_faults, "\n")),
                shard.folder);
  }
  return shard;
}

Stored stored_payload(const StoredShard& shard) {
  const std::uint64_t values = shard.payload->size() / sizeof(Half);
  const std::uint64_t length =
      shard.rows() == 0 ? 0 : static_cast<std::uint64_t>(shard.lengths.front());
  bool regular = shard.rows() > 0;
  for (std::uint64_t row = 0; regular && row < shard.rows(); ++row) {
    regular = std::cmp_equal(shard.lengths[row], length) &&
              std::cmp_equal(shard.offsets[row], row * length * sizeof(Half));
  }
  return {shard.payload,
          {{Scalar::float16}, regular ? Shape{shard.rows(), length} : Shape{values}}};
}

}  // namespace shardwise::corpus
