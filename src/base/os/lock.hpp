#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/os/file.hpp"

namespace shardwise::os {

/// An exclusive lock that a dead holder loses, on any file system. lock.cpp explains how.
class Lock {
 public:
  enum class Kind {
    passing,  ///< Its file is there only while it is held.
    lasting,  ///< Its file stays.
    shared,   ///< Its file stays, and may be another user's.
  };

  Lock(std::string path, Kind kind) : path_(std::move(path)), kind_(kind) {}
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { release(); }

  /// False if someone else has it.
  [[nodiscard]] bool try_take();
  void release() noexcept;
  [[nodiscard]] bool is_held() const { return file_.has_value(); }
  /// After a refusal: lines to end the message with, if the holder may be dead. Otherwise empty.
  [[nodiscard]] std::string advice() const;

 private:
  enum class Outcome { taken, refused, moved, unsupported };

  [[nodiscard]] File open() const;
  [[nodiscard]] Outcome lock(const File& file) const;
  bool try_claim();
  void withdraw_claim() noexcept;

  std::string path_;
  Kind kind_;
  std::optional<File> file_;
  std::string claim_;
  std::string rival_;
};

/// 16 hex digits that no other process will choose.
std::string unique_token();

}  // namespace shardwise::os
