#pragma once

#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "storage/source.hpp"

namespace shardwise {

class MemorySource final : public Source {
 public:
  MemorySource(std::string name, std::span<const std::byte> bytes,
               std::shared_ptr<const void> owner = {})
      : name_(std::move(name)), bytes_(bytes), owner_(std::move(owner)) {}

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::uint64_t size() const override { return bytes_.size(); }
  void read(std::span<const ByteRequest> requests, const Task& /*task*/) const override {
    for (const auto& [offset, out] : requests) {
      if (!out.empty()) std::memcpy(out.data(), &bytes_[offset], out.size());
    }
  }

 private:
  std::string name_;
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace shardwise
