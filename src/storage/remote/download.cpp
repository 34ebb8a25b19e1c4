#include "storage/remote/download.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/text.hpp"

namespace shardwise::remote {
namespace {

constexpr std::uint64_t skip_bytes = 256 * KiB;
/// A link that gets this far between failures is poor but working, and earns its retries back.
constexpr std::uint64_t progress_bytes = 64 * KiB;

/// A proxy may weaken a tag without changing the file.
std::string_view bare(std::string_view etag) { return etag.substr(etag.starts_with("W/") ? 2 : 0); }

bool is_strong(std::string_view etag) {
  return etag.size() > 2 && etag.starts_with('"') && etag.ends_with('"') && printable(etag) == etag;
}

/// Stores repeat whatever was uploaded as the encoding, so only real ones count.
bool is_compressed(const Reply& reply) {
  const std::string encoding = to_lower(reply.header("content-encoding"));
  return std::ranges::any_of(split(encoding, ','), [](std::string_view name) {
    name = trim(name);
    return name.ends_with("gzip") || name == "deflate" || name == "br" || name == "zstd";
  });
}

}  // namespace

std::shared_ptr<const Route> Remote::shortcut() const {
  const std::lock_guard lock(os::fork_safe_mutex<Remote>());
  return shortcut_;
}

void Remote::set_shortcut(std::shared_ptr<const Route> route) {
  const std::lock_guard lock(os::fork_safe_mutex<Remote>());
  shortcut_.swap(route);
}

std::optional<std::string> Download::read_head(const Task& task) {
  Answer answer = ask_for_rest(task);
  if (answer.reply.status == 416) {  // There is not even a first byte.
    file_.version = {.size = 0};
    return "";
  }
  if (!answer.reply.ok()) {
    file_.service->require_missing(answer);
    return std::nullopt;
  }
  file_.takes_if_match = !answer.was_redirected && is_strong(answer.reply.header("etag"));
  accept(std::move(answer));

  std::optional<std::uint64_t>& size = file_.version->size;
  end_ = std::min(end_, size.value_or(end_));
  std::string head(end_, '\0');
  const auto bytes = std::as_writable_bytes(std::span(head));
  while (position_ < end_ && read_some(bytes.subspan(position_), task) > 0) {
  }
  head.resize(position_);
  if (!size) {  // The only way to learn it is to count.
    end_ = max_size;
    std::vector<std::byte> passed(skip_bytes);
    while (read_some(passed, task) > 0) {
    }
    size = position_;
  }
  // Any server may answer with all of a file that the range covers.
  if (*size == head.size()) file_.ignores_ranges = false;
  return head;
}

void Download::read(std::span<std::byte> out, const Task& task) {
  while (!out.empty()) out = out.subspan(read_some(out, task));
}

void Download::skip_to(std::uint64_t offset, const Task& task) {
  if (offset <= position_) return;
  std::vector<std::byte> passed(std::min(skip_bytes, offset - position_));
  while (position_ < offset) {
    read({passed.data(), std::min<std::uint64_t>(passed.size(), offset - position_)}, task);
  }
}

Answer Download::ask_for_rest(const Task& task) {
  auto shortcut = file_.shortcut();
  bool took_shortcut = false;
  const auto route = [&] {
    took_shortcut = shortcut != nullptr;  // Only the first try does.
    return took_shortcut ? *std::exchange(shortcut, nullptr) : Route{file_.service->file_url()};
  };
  const Request request{route, fmt::format("bytes={}-{}", position_, end_ - 1),
                        file_.takes_if_match && !shortcut ? file_.version->etag : ""};
  Answer answer = ask(*file_.service, request, retries_, task);
  // A signed address expires, and stores say so in many ways.
  if (took_shortcut && !answer.reply.ok()) answer = ask(*file_.service, request, retries_, task);
  if (answer.reply.ok() && (answer.was_redirected || !took_shortcut)) {
    file_.set_shortcut(answer.was_redirected ? std::make_shared<Route>(answer.route) : nullptr);
  }
  return answer;
}

void Download::accept(Answer answer) {
  const Reply& reply = answer.reply;
  if (reply.status == 412) fail_as_changed("its ETag is another");
  if (reply.status == 416) fail_as_changed("it has become shorter");
  if (!reply.ok()) {
    file_.service->require_missing(answer);
    fail_on(ErrorKind::not_found, file_.service->name(), "was removed after it was opened.");
  }
  if (is_compressed(reply)) fail_as_garbled("compressed it, though it was asked not to");

  // Some servers send a part with status 200, so the header decides.
  const std::string_view stated = reply.header("content-range");
  const bool is_part = reply.status == 206 || !stated.empty();
  const auto length = parse_unsigned(reply.header("content-length"));
  const auto range = parse_content_range(stated);
  const bool is_empty = reply.status == 200 && length == 0 && !range;
  if (is_part && !range && !is_empty) fail_as_garbled("sent a part with no valid Content-Range");
  require_version({range ? range->total : length, std::string(reply.header("etag")),
                   std::string(reply.header("last-modified"))});

  if (!range) {
    file_.ignores_ranges = true;
  } else if (range->begin != position_) {
    fail_as_garbled(fmt::format("sent the range from byte {} when asked for that from {}",
                                range->begin, position_));
  } else if (length && *length != range->end - range->begin) {
    fail_as_garbled(fmt::format("gave a Content-Length of {} to a range of {} bytes", *length,
                                range->end - range->begin));
  } else if (!file_.version->size) {
    fail_as_garbled("does not give the file's size in its Content-Range");
  }
  received_ = range ? range->begin : 0;
  reply_end_ = range ? range->end : file_.version->size;
  url_ = std::move(answer.route.url);
  exchange_ = std::move(answer.exchange);
}

void Download::require_version(const Version& now) {
  if (!file_.version) file_.version = now;
  const Version& then = *file_.version;
  if (then.size && now.size && then.size != now.size) {
    fail_as_changed(fmt::format("it had {} bytes, and now has {}", *then.size, *now.size));
  }
  if (!then.etag.empty() && !now.etag.empty()) {
    if (bare(then.etag) != bare(now.etag)) fail_as_changed("its ETag is another");
  } else if (!then.modified.empty() && !now.modified.empty() && then.modified != now.modified) {
    fail_as_changed("its Last-Modified time is another");
  }
}

std::size_t Download::read_some(std::span<std::byte> out, const Task& task) {
  if (exchange_ && exchange_->is_inherited()) exchange_.reset();
  for (;;) {
    if (!exchange_) accept(ask_for_rest(task));
    try {
      // A server that ignores ranges begins at the start of the file.
      std::vector<std::byte> passed(std::min(skip_bytes, position_ - received_));
      while (received_ < position_) {
        const auto count = std::min<std::uint64_t>(passed.size(), position_ - received_);
        if (receive({passed.data(), count}, task) == 0) fail_as_changed("it has become shorter");
      }
      const std::size_t count = receive(out, task);
      position_ += count;
      return count;
    } catch (const NetworkFailure& failure) {
      exchange_.reset();
      if (position_ - forgiven_at_ >= progress_bytes) {
        retries_.forgive();
        forgiven_at_ = position_;
      }
      retries_.after(failure, url_, task);
    }
  }
}

std::size_t Download::receive(std::span<std::byte> out, const Task& task) {
  if (reply_end_) out = out.first(std::min<std::uint64_t>(out.size(), *reply_end_ - received_));
  const std::size_t count = exchange_->read_some(out, task);
  if (count == 0 && reply_end_) {
    throw NetworkFailure{fmt::format("the reply ended {} bytes early", *reply_end_ - received_)};
  }
  if (received_ + count == reply_end_) {
    // Reading the end of the reply also keeps the connection open.
    std::array<std::byte, 1> more{};
    if (exchange_->read_some(more, task) > 0)
      fail_as_garbled("sent more bytes than it said it would");
    exchange_.reset();
  }
  received_ += count;
  return count;
}

void Download::fail_as_changed(std::string_view how) const {
  fail_on(ErrorKind::io, file_.service->name(), "changed after it was opened: {}.\nOpen it again.",
          how);
}

void Download::fail_as_garbled(std::string_view how) const {
  fail_on(ErrorKind::io, file_.service->name(), "cannot be read: the server {}.", how);
}

}  // namespace shardwise::remote
