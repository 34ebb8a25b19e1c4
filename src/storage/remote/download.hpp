#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "storage/remote/request.hpp"

namespace shardwise::remote {

/// Tells one version of a file from the next. What a server does not say is empty.
struct Version {
  std::optional<std::uint64_t> size{};
  std::string etag{};
  std::string modified{};
};

/// What the downloads of one file share.
class Remote {
 public:
  explicit Remote(std::unique_ptr<Service> service_of_file) : service(std::move(service_of_file)) {}

  /// Where the last redirects led, which spares the next request from following them.
  [[nodiscard]] std::shared_ptr<const Route> shortcut() const;
  void set_shortcut(std::shared_ptr<const Route> route);

  std::unique_ptr<const Service> service;
  /// These two are set by the first download, before there is another.
  std::optional<Version> version;
  bool takes_if_match = false;
  std::atomic<bool> ignores_ranges = false;

 private:
  std::shared_ptr<const Route> shortcut_;
};

/// A range of one version of a file, read from start to end. It takes as many requests as it must:
/// after a failure it asks for the rest.
class Download {
 public:
  Download(Remote& file, std::uint64_t begin, std::uint64_t end)
      : file_(file), retries_(*file.service), position_(begin), end_(end), forgiven_at_(begin) {}

  /// Opens the file: sets its version, and returns as much of the range as it has, which must begin
  /// at 0. Empty if there is no such file.
  std::optional<std::string> read_head(const Task& task);
  void read(std::span<std::byte> out, const Task& task);
  void skip_to(std::uint64_t offset, const Task& task);

  [[nodiscard]] std::uint64_t position() const { return position_; }
  [[nodiscard]] bool is_of(const Remote& file) const { return &file == &file_; }

 private:
  Answer ask_for_rest(const Task& task);
  void accept(Answer answer);
  void require_version(const Version& now);
  /// Returns 0 only at the end of a file whose size is not known yet.
  std::size_t read_some(std::span<std::byte> out, const Task& task);
  std::size_t receive(std::span<std::byte> out, const Task& task);
  [[noreturn]] void fail_as_changed(std::string_view how) const;
  [[noreturn]] void fail_as_garbled(std::string_view how) const;

  Remote& file_;
  Retries retries_;
  std::uint64_t position_;
  std::uint64_t end_;
  std::uint64_t forgiven_at_;

  std::unique_ptr<Exchange> exchange_;
  Url url_;
  /// Where in the file the reply has got to, and where it will end.
  std::uint64_t received_ = 0;
  std::optional<std::uint64_t> reply_end_;
};

}  // namespace shardwise::remote
