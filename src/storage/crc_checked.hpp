#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "base/packing.hpp"
#include "storage/source.hpp"

namespace shardwise {

/// What a part adds to the CRC-32 of a whole: that is the exclusive or of all its parts' shares.
std::uint32_t crc_share(std::uint64_t offset, std::span<const std::byte> bytes,
                        std::uint64_t whole_size);

/// Passes reads through, and checks a CRC-32 as soon as they have covered every byte: in any order,
/// from any threads, with no second pass. After a mismatch, every read throws.
class CrcChecked final : public Source {
 public:
  CrcChecked(std::shared_ptr<const Source> source, std::uint32_t expected)
      : source_(std::move(source)), expected_(expected) {}

  [[nodiscard]] std::string name() const override { return source_->name(); }
  [[nodiscard]] std::uint64_t size() const override { return source_->size(); }
  [[nodiscard]] bool sequential() const override { return source_->sequential(); }
  [[nodiscard]] Latency latency() const override { return source_->latency(); }
  void pack(Packer& out) const override;
  /// What follows `source` in a message.
  static std::shared_ptr<const CrcChecked> unpack(std::shared_ptr<const Source> source,
                                                  Unpacker& in);
  void read(std::span<const ByteRequest> requests, const Task& task) const override;
  void announce(std::span<const ByteRange> ranges) const override { source_->announce(ranges); }

  [[nodiscard]] std::shared_ptr<const Source> unchecked() const override { return source_; }

  /// What has been read so far is a header, which another process will not read again. So its
  /// share is packed.
  void note_header() const;
  /// Reads the whole source, just to check it.
  void check_now(const Task& task) const;

 private:
  /// A stream produces the bytes that a reader skips anyway, so they are checked too.
  void read_on_to(const ByteRequest& request, const Task& task) const;
  void account_for(const ByteRequest& request) const;
  [[nodiscard]] std::vector<ByteRequest> unseen_parts(const ByteRequest& request) const;
  void mark_seen(std::uint64_t begin, std::uint64_t end) const;
  void require_match() const;

  std::shared_ptr<const Source> source_;
  std::uint32_t expected_;

  // Guarded by the class's fork-safe mutex.
  mutable std::map<std::uint64_t, std::uint64_t> seen_;  ///< Disjoint intervals: begin to end.
  mutable std::uint32_t crc_ = 0;
  mutable std::uint64_t header_bytes_ = 0;
  mutable std::uint32_t header_share_ = 0;
  mutable bool complete_ = false;
  mutable std::uint64_t requested_ = 0;
  mutable bool is_scattered_ = false;
};

/// The source itself, if it tests no CRC.
std::shared_ptr<const Source> without_crc(const std::shared_ptr<const Source>& source);

}  // namespace shardwise
