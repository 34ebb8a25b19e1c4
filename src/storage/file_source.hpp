#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "base/os/file.hpp"
#include "base/os/memory.hpp"
#include "base/packing.hpp"
#include "storage/source.hpp"

namespace shardwise {

/// One version of a file. It holds no descriptor: each batch of reads opens the file again and
/// checks that it is still that version. So there may be far more of these than `ulimit -n`.
///
/// One that `is_mapped` does that at its first read alone, and from then on copies from a mapping.
class FileSource final : public Source {
 public:
  /// `path` is absolute, and the user's own spelling of it begins at `name_start`.
  FileSource(std::string path, std::size_t name_start, const os::Identity& identity,
             bool is_mapped = false)
      : path_(std::move(path)),
        name_start_(name_start),
        identity_(identity),
        is_mapped_(is_mapped) {}
  /// The bytes up to `payload.second` of a file that may grow, and may then be moved to
  /// `later_path`. Those before `payload.first` may change.
  static std::shared_ptr<const FileSource> of_growing(
      const std::string& path, const std::string& later_path,
      std::pair<std::uint64_t, std::uint64_t> payload, bool is_mapped);
  ~FileSource() override { delete mapping_.load(); }

  [[nodiscard]] std::string name() const override { return path_.substr(name_start_); }
  [[nodiscard]] std::uint64_t size() const override { return identity_.size; }
  [[nodiscard]] Latency latency() const override;
  void read(std::span<const ByteRequest> requests, const Task& task) const override;
  void announce(std::span<const ByteRange> ranges) const override;
  [[nodiscard]] const std::byte* mapped() const override;
  void pack(Packer& out) const override;
  /// What follows `SourceTag::file` or `SourceTag::growing_file`.
  static std::shared_ptr<const FileSource> unpack(Unpacker& in, SourceTag tag);

  /// Throws if the file has changed.
  [[nodiscard]] os::File reopen() const;

 private:
  friend class OpenFile;
  [[nodiscard]] os::File open_any_version() const;
  [[nodiscard]] const os::Mapping& mapping() const;
  void read_from(const os::File& file, std::span<const ByteRequest> requests) const;
  void require_unchanged(const os::File& file) const;

  std::string path_;
  std::size_t name_start_;
  os::Identity identity_;
  bool is_mapped_;
  bool is_unpacked_ = false;
  /// Empty unless the file may grow. Its time then tells nothing, and a file that replaces it may
  /// get its inode, so at `later_path_` it is known by its last bytes too.
  std::string later_path_;
  std::string last_bytes_;
  /// Owned. It is set with no lock, which a fork could leave held.
  mutable std::atomic<const os::Mapping*> mapping_ = nullptr;
};

/// A file that is held open while its header is parsed.
class OpenFile final : public Source {
 public:
  /// A relative `path` is taken from `current_folder`, now and for good.
  OpenFile(const std::string& path, const std::string& current_folder, bool is_mapped = false);

  [[nodiscard]] std::string name() const override { return lasting_->name(); }
  [[nodiscard]] std::uint64_t size() const override { return lasting_->size(); }
  void read(std::span<const ByteRequest> requests, const Task& task) const override;

  /// The same bytes, for after this is closed.
  [[nodiscard]] std::shared_ptr<const Source> lasting() const { return lasting_; }

 private:
  os::File file_;
  std::shared_ptr<const FileSource> lasting_;
};

/// Throws if the file system has no such reads. `name` is for that message.
os::File open_for_uncached_reads(const std::string& path, const std::string& name);

}  // namespace shardwise
