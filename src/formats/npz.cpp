#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/npy.hpp"
#include "formats/torch/archive.hpp"
#include "formats/zip.hpp"
#include "storage/buffered.hpp"

namespace shardwise {
namespace {

bool is_npy_member(const ZipEntry& entry) { return entry.name.ends_with(".npy"); }

class Npz final : public Archive {
 public:
  Npz(const OpenedFile& file, std::vector<ZipEntry> entries) : file_(file.lasting) {
    for (ZipEntry& entry : entries) {
      if (entry.name.ends_with('/') || entry.name.starts_with("__MACOSX/")) continue;
      keys_.push_back(
          entry.name.substr(0, entry.name.size() - (entry.name.ends_with(".npy") ? 4 : 0)));
      entries_.push_back(std::move(entry));
    }
  }

  [[nodiscard]] const std::vector<std::string>& keys() const override { return keys_; }

  [[nodiscard]] bool holds_arrays() const override {
    return std::ranges::any_of(entries_, is_npy_member);
  }

  void prefetch_headers(const Task& task) const override {
    if (file_->latency().waiting_reads == 0) return;
    std::vector<ByteRange> headers;
    for (const ZipEntry& entry : entries_) {
      // Room for an extra field and the .npy header, of which an inflater reads more.
      const ByteRange header = local_header_of(entry);
      const std::uint64_t more = entry.is_compressed() ? 16 * KiB : 512;
      headers.push_back({header.begin, header.end + 128 + std::min(entry.compressed_size, more)});
    }
    file_ = prefetched(file_, std::move(headers), task);
  }

  [[nodiscard]] Stored member(std::size_t index, const Task& task) const override {
    const std::string name = fmt::format("{}:{}", file_->name(), printable(keys_[index]));
    auto bytes = open_zip_member(file_, entries_[index], name, task);
    const ReadsOfTask header(bytes, task);
    Layout layout = read_npy_header(header);
    bytes->note_header();
    // Loading would never reach bytes after the payload, so the CRC would go unchecked; and damage
    // to a digit of the shape is one way to get them.
    if (const std::uint64_t end = end_of_payload(*bytes, layout); end < bytes->size()) {
      bytes->check_now(task);
      if (has_npy_at(header, end))
        fail_on(name, "holds several arrays.\nUnzip it, and read them as FILE.npy:0 and so on.");
    }
    return {std::move(bytes), std::move(layout)};
  }

 private:
  mutable std::shared_ptr<const Source> file_;
  std::vector<std::string> keys_;
  std::vector<ZipEntry> entries_;
};

}  // namespace

std::unique_ptr<Archive> open_npz(const OpenedFile& file) {
  std::vector<ZipEntry> entries = read_zip_directory(*file.now);
  // A file from `torch.save` that has been zipped again need not begin with its pickle.
  if (std::ranges::any_of(entries, is_torch_pickle) && std::ranges::none_of(entries, is_npy_member))
    return open_torch_zip(file, std::move(entries));
  return std::make_unique<Npz>(file, std::move(entries));
}

}  // namespace shardwise
