#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/npy.hpp"
#include "formats/zip.hpp"

namespace shardwise {
namespace {

/// `torch.save` writes a zip file too, whose members would be offered as if they were arrays.
bool is_from_torch_save(const std::vector<ZipEntry>& entries) {
  const auto has = [&](std::string_view ending) {
    return std::ranges::any_of(entries,
                               [&](const ZipEntry& entry) { return entry.name.ends_with(ending); });
  };
  return has("/data.pkl") && !has(".npy");
}

class Npz final : public Archive {
 public:
  explicit Npz(const OpenedFile& file) : file_(file.lasting) {
    for (ZipEntry& entry : read_zip_directory(*file.now)) {
      if (entry.name.ends_with('/') || entry.name.starts_with("__MACOSX/")) continue;
      keys_.push_back(
          entry.name.substr(0, entry.name.size() - (entry.name.ends_with(".npy") ? 4 : 0)));
      entries_.push_back(std::move(entry));
    }
    if (is_from_torch_save(entries_)) {
      fail_on(file_->name(),
              "is a pickle from torch.save, and a pickle is never loaded.\n"
              "Open it with torch.load. Save a tensor with sw.save, and a dict of them with "
              "safetensors.torch.save_file.");
    }
  }

  [[nodiscard]] const std::vector<std::string>& keys() const override { return keys_; }

  [[nodiscard]] bool holds_arrays() const override {
    return std::ranges::any_of(entries_,
                               [](const ZipEntry& entry) { return entry.name.ends_with(".npy"); });
  }

  [[nodiscard]] Stored member(std::size_t index, const Task& task) const override {
    const std::string name = fmt::format("{}:{}", file_->name(), printable(keys_[index]));
    auto bytes = open_zip_member(file_, entries_[index], name, task);
    const ReadsOfTask header(bytes, task);
    Layout layout = read_npy_header(header);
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
  std::shared_ptr<const Source> file_;
  std::vector<std::string> keys_;
  std::vector<ZipEntry> entries_;
};

}  // namespace

std::unique_ptr<Archive> open_npz(const OpenedFile& file) { return std::make_unique<Npz>(file); }

}  // namespace shardwise
