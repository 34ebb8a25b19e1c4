// A file from `torch.save` is a zip whose members lie in one top folder: the pickle `data.pkl`, the
// bytes of each storage as `data/KEY`, and small facts such as `byteorder`.

#include "formats/torch/archive.hpp"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/scalars.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "formats/torch/contents.hpp"
#include "formats/zip.hpp"
#include "storage/buffered.hpp"

namespace shardwise::torch {
namespace {

constexpr std::string_view pickle_member = "/data.pkl";

/// Whether the first member is padded with the extra field of PyTorch's own writer.
bool is_padded_by_torch(const Source& file) {
  const std::string head = file.read_text(0, std::min<std::uint64_t>(file.size(), 512));
  if (head.size() < 30) return false;
  const std::size_t extra = 30U + load_little_endian<std::uint16_t>(&head[26]);
  return extra < head.size() && head.compare(extra, 2, "FB") == 0;
}

/// That writer pads each local header so that the data is aligned to 64 bytes. If this places a
/// member just before the next one's header, its own need not be read, which saves a request.
void place_data(std::vector<ZipEntry>& entries) {
  constexpr std::uint64_t large = 0xFFFFFFFF;
  for (std::size_t i = 0; i + 1 < entries.size(); ++i) {
    ZipEntry& entry = entries[i];
    const std::uint64_t zip64 =
        (entry.size >= large ? 16 : 0) + (entry.header_offset >= large ? 8 : 0);
    const std::uint64_t header = 30 + entry.name.size() + (zip64 > 0 ? 4 + zip64 : 0) + 4;
    const std::uint64_t begin = round_up(entry.header_offset + header, 64);
    const std::uint64_t descriptor = (entry.flags & 8) == 0 ? 0 : zip64 > 0 ? 24 : 16;
    if (begin + entry.compressed_size + descriptor == entries[i + 1].header_offset)
      entry.data_offset = begin;
  }
}

StoredType stored_type(const Tensor& tensor, bool is_big_endian) {
  StoredType type =
      is_big_endian ? parse_stored_type('>' + tensor.dtype.name()) : StoredType{tensor.dtype};
  const std::uint64_t size = tensor.dtype.itemsize();
  const std::uint64_t width = info(part_of(tensor.dtype.scalar())).size;
  if (tensor.is_negated) type.to_native.push_back({Patch::Action::negate, 0, width, size / width});
  if (tensor.is_conjugated) type.to_native.push_back({Patch::Action::negate, width, width, 1});
  return type;
}

class TorchFile final : public Archive {
 public:
  TorchFile(const OpenedFile& file, std::vector<ZipEntry> entries)
      : file_(file.lasting), name_(file_->name()), entries_(std::move(entries)) {
    if (is_padded_by_torch(*file.now)) place_data(entries_);
    within(name_, "cannot be read", [&] { read_contents(file.now); });
  }

  [[nodiscard]] const std::vector<std::string>& keys() const override { return keys_; }
  [[nodiscard]] bool may_be_rows() const override { return !is_named(); }
  [[nodiscard]] bool is_named() const override { return !is_bare_; }
  [[nodiscard]] const SetRemarks& remarks() const override { return remarks_; }

  void prefetch_headers(const Task& task) const override {
    if (file_->latency().waiting_reads == 0) return;
    std::vector<ByteRange> headers;
    for (const ZipEntry& entry : entries_) {
      if (!entry.data_offset && entry.name.find("/data/") != npos)
        headers.push_back(local_header_of(entry));
    }
    file_ = prefetched(file_, std::move(headers), task);
  }

  [[nodiscard]] Stored member(std::size_t index, const Task& task) const override {
    const Tensor& tensor = tensors_[index];
    const std::string name = is_bare_ ? name_ : name_ + ':' + printable(keys_[index]);
    const std::size_t entry = entry_of_tensor_[index];
    std::shared_ptr<const Source> bytes;
    if (storages_[entry].users == 1 || entries_[entry].is_compressed()) {
      bytes = open_entry(file_, entries_[entry], name, task);
    } else {
      bytes = std::make_shared<Window>(shared_storage(entry, task), name, 0, entries_[entry].size);
    }
    return {std::move(bytes),
            {stored_type(tensor, is_big_endian_), tensor.shape,
             tensor.offset * tensor.dtype.itemsize(), tensor.strides}};
  }

 private:
  struct Storage {
    std::size_t users = 0;
    /// Guarded by the class's fork-safe mutex.
    mutable std::shared_ptr<const Source> shared{};
  };

  static std::shared_ptr<const Source> open_entry(const std::shared_ptr<const Source>& file,
                                                  const ZipEntry& entry, const std::string& name,
                                                  const Task& task) {
    std::shared_ptr<const Source> bytes = open_zip_member(file, entry, name, task);
    // That is what set_crc32_options(False) leaves.
    return entry.crc == 0 ? without_crc(bytes) : bytes;
  }

  /// One for all its tensors, so that its CRC is checked when they have covered it between them.
  [[nodiscard]] std::shared_ptr<const Source> shared_storage(std::size_t entry,
                                                             const Task& task) const {
    std::shared_ptr<const Source>& shared = storages_[entry].shared;
    std::unique_lock lock(os::fork_safe_mutex<TorchFile>());
    if (shared) return shared;
    lock.unlock();
    const std::string name = fmt::format("{} ({})", name_, printable(entries_[entry].name));
    auto opened = open_entry(file_, entries_[entry], name, task);
    lock.lock();
    if (!shared) shared = std::move(opened);
    return shared;
  }

  void read_contents(const std::shared_ptr<const Source>& file) {
    const auto pickled = std::ranges::find_if(entries_, is_torch_pickle);
    if (pickled == entries_.end()) fail("it has no data.pkl, as a file from torch.save does.");
    const std::string folder = pickled->name.substr(0, pickled->name.find('/') + 1);
    std::unordered_map<std::string_view, std::size_t> positions(entries_.size());
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      if (!positions.emplace(entries_[i].name, i).second)
        fail("it has two members named {}.", excerpt(entries_[i].name));
    }
    const auto read_whole = [&](const ZipEntry& entry, std::uint64_t most) {
      if (entry.size > most)
        fail("its {} is over the limit of {} bytes.", excerpt(entry.name), most);
      const std::string name = fmt::format("{} ({})", name_, printable(entry.name));
      return open_entry(file, entry, name, {})->read_text(0, entry.size);
    };
    if (const auto found = positions.find(folder + "byteorder"); found != positions.end()) {
      const std::string order = read_whole(entries_[found->second], 64);
      is_big_endian_ = order == "big";
      if (!is_big_endian_ && order != "little") fail("its byte order is {}.", excerpt(order));
    }

    Contents contents = find_contents(Pickle(read_whole(*pickled, max_pickle_bytes)));
    is_bare_ = contents.is_bare;
    tensors_ = std::move(contents.tensors);
    storages_.resize(entries_.size());
    for (Tensor& tensor : tensors_) {
      const auto found = positions.find(folder + "data/" + tensor.storage);
      if (found == positions.end())
        fail("it lacks {}, the storage of {}.", excerpt(tensor.storage), excerpt(tensor.name));
      require_within(tensor, entries_[found->second].size);
      entry_of_tensor_.push_back(found->second);
      ++storages_[found->second].users;
      keys_.push_back(std::move(tensor.name));
    }
    for (const Skipped& skipped : contents.skipped) note(skipped);
  }

  static void require_within(Tensor& tensor, std::uint64_t size) {
    if (std::ranges::count(tensor.shape, 0) > 0) {
      tensor.offset = 0;
      return;
    }
    const std::uint64_t end = checked_add(tensor.offset, extent_of(tensor.shape, tensor.strides));
    if (end > size / tensor.dtype.itemsize()) {
      fail("{} reaches to element {} of a storage that has {}.", excerpt(tensor.name), end,
           size / tensor.dtype.itemsize());
    }
  }

  void note(const Skipped& skipped) {
    const auto& [key, what, advice] = skipped;
    remarks_.left_out.push_back(
        {key, fmt::format("it is {}{}", what, advice.empty() ? "" : ", which is not read")});
    if (advice.empty()) return;
    const std::string subject =
        key.empty() ? name_ + " holds" : fmt::format("{}:{} is", name_, printable(key));
    remarks_.objections.push_back(
        {key,
         {ErrorKind::invalid, fmt::format("{} {}, which is not read.\n{}", subject, what, advice),
          name_}});
  }

  mutable std::shared_ptr<const Source> file_;
  std::string name_;
  std::vector<ZipEntry> entries_;
  /// One for each entry.
  std::vector<Storage> storages_;
  bool is_big_endian_ = false;
  bool is_bare_ = false;
  std::vector<std::string> keys_;
  std::vector<Tensor> tensors_;
  std::vector<std::size_t> entry_of_tensor_;
  SetRemarks remarks_;
};

}  // namespace
}  // namespace shardwise::torch

namespace shardwise {

bool is_torch_pickle(const ZipEntry& entry) {
  return entry.name.ends_with(torch::pickle_member) && std::ranges::count(entry.name, '/') == 1;
}

std::unique_ptr<Archive> open_torch_zip(const OpenedFile& file, std::vector<ZipEntry> entries) {
  return std::make_unique<torch::TorchFile>(file, std::move(entries));
}

std::unique_ptr<Archive> open_torch(const OpenedFile& file) {
  return open_torch_zip(file, read_zip_directory(*file.now));
}

}  // namespace shardwise
