#include "storage/remote/store.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "storage/remote/service.hpp"
#include "storage/runs.hpp"

namespace shardwise::remote {
namespace {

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

  /// Where the last redirects led, so that the next request need not follow them.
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
      : file_(file),
        retries_(*file.service),
        position_(begin),
        end_(end),
        retries_reset_at_(begin) {}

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
  std::uint64_t retries_reset_at_;

  std::unique_ptr<Exchange> exchange_;
  Url url_;
  /// Where in the file the reply has got to, and where it will end.
  std::uint64_t received_ = 0;
  std::optional<std::uint64_t> reply_end_;
};

constexpr std::uint64_t skip_bytes = 256 * KiB;
/// A link that gets this far between failures still works, so its count of retries starts again.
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
      if (position_ - retries_reset_at_ >= progress_bytes) {
        retries_.reset();
        retries_reset_at_ = position_;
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

/// Threads beyond the one that each caller has anyway.
class ExtraThreads {
 public:
  explicit ExtraThreads(std::size_t wanted) {
    constexpr std::size_t most_each = 15;
    constexpr std::size_t most_in_all = 32;
    const std::lock_guard lock(os::fork_safe_mutex<ExtraThreads>());
    // The child of a fork has none of its parent's.
    if (std::exchange(process_, ::getpid()) != ::getpid()) in_use_ = 0;
    count_ = static_cast<unsigned>(std::min({wanted, most_each, most_in_all - in_use_}));
    in_use_ += count_;
  }
  ExtraThreads(const ExtraThreads&) = delete;
  ExtraThreads& operator=(const ExtraThreads&) = delete;
  ~ExtraThreads() {
    const std::lock_guard lock(os::fork_safe_mutex<ExtraThreads>());
    in_use_ -= count_;
  }

  [[nodiscard]] unsigned count() const { return count_; }

 private:
  static inline pid_t process_ = 0;
  static inline std::size_t in_use_ = 0;
  unsigned count_;
};

/// `os::parallel_for` for tasks that wait for a network. All callers share one allowance of
/// threads, and so of connections.
void concurrently(std::size_t count, const os::Work& work, const Task& parent) {
  if (count == 0) return;
  const ExtraThreads extra(count - 1);
  os::parallel_for(count, {extra.count() + 1}, {}, work, parent);
}

/// The header of a shard that we saved is padded to this.
constexpr std::uint64_t head_bytes = 4 * KiB;

/// What is kept for the files that were used last, so that a million of them cost no more.
struct Recent {
  static constexpr std::size_t most_heads = 2048;
  static constexpr std::size_t most_downloads = 32;

  std::deque<std::shared_ptr<const std::string>> heads;
  /// From servers that ignore ranges: left open, since the next read probably goes on from there.
  std::deque<std::unique_ptr<Download>> downloads;
};

/// Call it with `fork_safe_mutex<Recent>` held. It is never destroyed, since a source may outlive
/// any static.
Recent& recent() {
  static auto& all = *new Recent;
  return all;
}

template <class T>
void remember(std::deque<T> Recent::*list, std::size_t most, T value) {
  T oldest;  // Destroyed once the lock is released, since a download takes others.
  const std::lock_guard lock(os::fork_safe_mutex<Recent>());
  std::deque<T>& values = recent().*list;
  values.push_back(std::move(value));
  if (values.size() <= most) return;
  oldest = std::move(values.front());
  values.pop_front();
}

/// The file's furthest open download that has not passed `offset`, or null.
std::unique_ptr<Download> take_download(const Remote& file, std::uint64_t offset) {
  const std::lock_guard lock(os::fork_safe_mutex<Recent>());
  auto& downloads = recent().downloads;
  auto best = downloads.end();
  for (auto each = downloads.begin(); each != downloads.end(); ++each) {
    if (!(*each)->is_of(file) || (*each)->position() > offset) continue;
    if (best == downloads.end() || (*each)->position() > (*best)->position()) best = each;
  }
  if (best == downloads.end()) return nullptr;
  auto download = std::move(*best);
  downloads.erase(best);
  return download;
}

void fill(const Run<ByteRequest>& run, Download& download, const Task& task) {
  const ByteRequest* furthest = nullptr;
  for (const ByteRequest& request : run.reads) {
    download.skip_to(request.offset, task);
    const auto had =
        std::min<std::uint64_t>(download.position() - request.offset, request.out.size());
    if (furthest != nullptr && had > 0) {
      std::memmove(request.out.data(), &furthest->out[request.offset - furthest->offset], had);
    }
    if (had == request.out.size()) continue;
    download.read(request.out.subspan(had), task);
    furthest = &request;
  }
}

class RemoteSource final : public Source {
 public:
  explicit RemoteSource(std::unique_ptr<Service> service) : file_(std::move(service)) {}
  ~RemoteSource() override {
    while (file_.ignores_ranges && take_download(file_, max_size)) {
    }
  }

  /// False if there is no such file.
  bool open(const Task& task) {
    auto bytes = Download(file_, 0, head_bytes).read_head(task);
    if (!bytes) return false;
    auto head = std::make_shared<const std::string>(std::move(*bytes));
    head_ = head;
    remember(&Recent::heads, Recent::most_heads, std::move(head));
    return true;
  }

  void pack(Packer& out) const override {
    out.put(SourceTag::remote, file_.service->address_to_pack(), file_.service->commit());
    out.put(size(), file_.version->etag, file_.version->modified, file_.takes_if_match,
            sequential());
  }

  void restore(Unpacker& in) {
    file_.version = {in.get<std::uint64_t>(), in.get<std::string>(), in.get<std::string>()};
    file_.takes_if_match = in.get<bool>();
    file_.ignores_ranges = in.get<bool>();
  }

  [[nodiscard]] std::string name() const override { return file_.service->name(); }
  [[nodiscard]] std::uint64_t size() const override { return *file_.version->size; }
  [[nodiscard]] bool sequential() const override { return file_.ignores_ranges; }
  [[nodiscard]] Latency latency() const override {
    Latency latency = network_latency;
    latency.wants_order = sequential();
    return latency;
  }

  void read(std::span<const ByteRequest> requests, const Task& task) const override {
    std::vector<ByteRequest> rest = read_from_head(requests);
    if (rest.empty()) return;
    std::ranges::sort(rest, {}, &ByteRequest::offset);
    if (sequential())
      return read_in_order(first_run<ByteRequest>(rest, {max_size, max_size}), task);
    // The more reads there are, the wider the gaps that are read over, to save requests. The
    // limit on length leaves a long batch several runs to fetch in parallel.
    const MergeLimits limits{std::clamp<std::uint64_t>(rest.size() * 512, 8 * KiB, 256 * KiB) + 1,
                             16 * MiB};
    std::vector<Run<ByteRequest>> runs;
    for (std::span<const ByteRequest> left = rest; !left.empty();
         left = left.subspan(runs.back().reads.size()))
      runs.push_back(first_run(left, limits));
    concurrently(
        runs.size(),
        [&](std::size_t i, const Task& part) {
          Download download(file_, runs[i].begin, runs[i].end);
          fill(runs[i], download, part);
        },
        task);
  }

 private:
  /// Returns the requests that are still to be filled.
  [[nodiscard]] std::vector<ByteRequest> read_from_head(
      std::span<const ByteRequest> requests) const {
    const auto head = head_.lock();
    std::vector<ByteRequest> rest;
    for (const auto& [offset, out] : requests) {
      if (out.empty()) continue;
      if (head && offset + out.size() <= head->size()) {
        std::memcpy(out.data(), head->data() + offset, out.size());
      } else {
        rest.push_back({offset, out});
      }
    }
    return rest;
  }

  void read_in_order(const Run<ByteRequest>& run, const Task& task) const {
    auto download = take_download(file_, run.begin);
    if (!download) download = std::make_unique<Download>(file_, run.begin, size());
    fill(run, *download, task);
    if (run.end < size()) remember(&Recent::downloads, Recent::most_downloads, std::move(download));
  }

  mutable Remote file_;
  std::weak_ptr<const std::string> head_;
};

std::unique_ptr<Service> service_for(const std::string& text, Visit* visit,
                                     const std::string& commit = {}) {
  Address address = parse_address(text);
  if (auto* hub = std::get_if<HubAddress>(&address)) {
    auto shared =
        visit != nullptr
            ? visit->commit_of(fmt::format("{}/{}@{}", hub->type, hub->repository, hub->revision))
            : std::make_shared<std::string>(commit);
    return hub_service(text, std::move(*hub), std::move(shared));
  }
  if (auto* s3 = std::get_if<S3Address>(&address)) return s3_service(text, std::move(*s3));
  return std::make_unique<Service>(text, Settings::from_environment());
}

}  // namespace

std::shared_ptr<std::string> Visit::commit_of(const std::string& revision) {
  const std::lock_guard lock(os::fork_safe_mutex<Visit>());
  auto& commit = commits_[revision];
  if (!commit) commit = std::make_shared<std::string>();
  return commit;
}

std::vector<Entry> list(const std::string& folder, Visit* visit, const Task& task) {
  return within(shown(folder), "cannot be listed",
                [&] { return service_for(folder, visit)->list(task); });
}

std::shared_ptr<const Source> try_open(const std::string& address, Visit* visit, const Task& task) {
  return within(shown(address), "cannot be opened", [&]() -> std::shared_ptr<const Source> {
    auto service = service_for(address, visit);
    if (!service->may_be_file()) return nullptr;
    auto source = std::make_shared<RemoteSource>(std::move(service));
    return source->open(task) ? source : nullptr;
  });
}

std::shared_ptr<const Source> unpack_source(Unpacker& in) {
  const auto address = in.get<std::string>();
  const auto commit = in.get<std::string>();
  auto source = std::make_shared<RemoteSource>(service_for(address, nullptr, commit));
  source->restore(in);
  return source;
}

}  // namespace shardwise::remote
