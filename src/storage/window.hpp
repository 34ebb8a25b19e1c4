#pragma once

#include <memory>
#include <string>

#include "storage/source.hpp"

namespace shardwise {

/// A named part of another source: a member of an archive.
class Window final : public Source {
 public:
  /// Throws if `whole` ends before the part does.
  Window(std::shared_ptr<const Source> whole, std::string name, std::uint64_t offset,
         std::uint64_t size);

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::uint64_t size() const override { return size_; }
  [[nodiscard]] Latency latency() const override { return whole_->latency(); }
  void pack(Packer& out) const override;
  void read(std::span<const ByteRequest> requests, const Task& task) const override;

  [[nodiscard]] const Source& whole() const { return *whole_; }
  [[nodiscard]] std::uint64_t offset() const { return offset_; }

 private:
  std::shared_ptr<const Source> whole_;
  std::string name_;
  std::uint64_t offset_;
  std::uint64_t size_;
};

}  // namespace shardwise
