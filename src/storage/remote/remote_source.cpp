#include "storage/remote/remote_source.hpp"

#include <algorithm>
#include <cstring>
#include <deque>

#include "base/arithmetic.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "storage/remote/concurrently.hpp"
#include "storage/remote/download.hpp"
#include "storage/runs.hpp"

namespace shardwise::remote {
namespace {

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
  [[nodiscard]] Latency latency() const override { return network_latency; }

  void read(std::span<const ByteRequest> requests, const Task& task) const override {
    std::vector<ByteRequest> rest = read_from_head(requests);
    if (rest.empty()) return;
    std::ranges::sort(rest, {}, &ByteRequest::offset);
    if (sequential())
      return read_in_order(first_run<ByteRequest>(rest, {max_size, max_size}), task);
    // A few rows cost only their own bytes. For thousands, requests are what is scarce. A long
    // batch still has several runs, to go in parallel.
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

}  // namespace

std::shared_ptr<const Source> open_source(std::unique_ptr<Service> service, const Task& task) {
  if (!service->may_be_file()) return nullptr;
  auto source = std::make_shared<RemoteSource>(std::move(service));
  return source->open(task) ? source : nullptr;
}

std::shared_ptr<const Source> restore_source(std::unique_ptr<Service> service, Unpacker& in) {
  auto source = std::make_shared<RemoteSource>(std::move(service));
  source->restore(in);
  return source;
}

}  // namespace shardwise::remote
