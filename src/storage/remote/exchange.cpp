#include "storage/remote/exchange.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <new>
#include <optional>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/os/workers.hpp"
#include "base/text.hpp"
#include "shardwise/version.hpp"
#include "storage/remote/curl.hpp"

namespace shardwise::remote {
namespace {

/// The handles for one request at a time, with the sockets that they keep open between requests.
struct Connection {
  Connection() : api(curl()), process(::getpid()), multi(api.multi_init()), easy(api.easy_init()) {
    if (multi != nullptr && easy != nullptr) return;
    api.easy_cleanup(easy);
    api.multi_cleanup(multi);
    throw std::bad_alloc();
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    if (is_inherited()) return;
    api.easy_cleanup(easy);
    api.multi_cleanup(multi);
  }

  /// True in the child of a fork, which shares the sockets. It must not even close them, since that
  /// would end the parent's TLS session.
  [[nodiscard]] bool is_inherited() const { return process != ::getpid(); }

  const Curl& api;
  pid_t process;
  CURLM* multi;
  CURL* easy;
  std::string origin;
};

/// The most recently used come first, and nulls last. Nothing is closed at exit, when the TLS
/// library may be gone already. Each holds about four descriptors, of the usual 1,024.
std::array<Connection*, 48> idle{};

Connection* take_idle(const std::string& origin) {
  const std::lock_guard lock(os::fork_safe_mutex<Connection>());
  auto* slot = std::ranges::find_if(idle, [&](const Connection* connection) {
    return connection != nullptr && connection->origin == origin;
  });
  if (slot == idle.end()) return nullptr;
  std::rotate(slot, slot + 1, idle.end());
  return std::exchange(idle.back(), nullptr);
}

void return_to_pool(Connection* connection) noexcept {
  std::unique_ptr<Connection> surplus(connection);
  if (connection->is_inherited()) return;
  // This closes the socket if the reply was not read to its end.
  connection->api.multi_remove_handle(connection->multi, connection->easy);
  connection->api.easy_reset(connection->easy);
  const std::lock_guard lock(os::fork_safe_mutex<Connection>());
  std::rotate(idle.begin(), idle.end() - 1, idle.end());
  surplus.reset(std::exchange(idle.front(), surplus.release()));
}

using Lease = std::unique_ptr<Connection, decltype(&return_to_pool)>;

/// An idle connection to that origin, or else a new one. The pool outlives calls and threads.
Lease lease_connection(const std::string& origin) {
  while (Lease lease{take_idle(origin), return_to_pool}) {
    if (!lease->is_inherited()) return lease;
  }
  Lease lease(new Connection, return_to_pool);
  lease->origin = origin;
  return lease;
}

using Clock = std::chrono::steady_clock;

/// Large enough for few system calls, and small enough to be copied out of the L2 cache.
constexpr long receive_bytes = 256 * KiB;
constexpr std::size_t most_header_bytes = 256 * KiB;
constexpr std::size_t most_early_bytes = 256 * KiB;
constexpr int checkpoint_milliseconds = 50;
constexpr std::string_view sha256_of_nothing =
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

NetworkFailure failure_of(CURLcode code, std::string detail) {
  switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:  // libcurl's own words may quote the proxy's password.
      return {"the proxy cannot be found", false, "Check https_proxy, http_proxy and no_proxy."};
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return {"TLS verification failed: " + detail, false,
              "To trust your own authority, name its certificate in SSL_CERT_FILE.\n"
              "CURL_CA_BUNDLE, REQUESTS_CA_BUNDLE and, for S3, AWS_CA_BUNDLE come before it."};
    case CURLE_SSL_CONNECT_ERROR: {
      // A connection that is dropped during the handshake has the same code as one that is refused.
      const bool was_dropped = detail.find("SSL_ERROR_SYSCALL") != std::string::npos ||
                               detail.find("reset by peer") != std::string::npos;
      return {"the TLS handshake failed: " + detail, was_dropped};
    }
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
      return {std::move(detail)};
    default:
      return {std::move(detail), false};
  }
}

class Transfer final : public Exchange {
 public:
  Transfer(const Url& url, double timeout)
      : timeout_(timeout),
        headers_(nullptr, api_.slist_free_all),
        connection_(lease_connection(url.origin())) {}

  void send(const Url& url, const Login& login, std::vector<std::string> headers,
            const Settings& settings, const Task& task) {
    set(CURLOPT_URL, url.text().c_str());
    // Only where it matters, since recent versions of libcurl refuse to sign with it.
    const std::string path = url.path + '/';
    if (path.find("/./") != std::string::npos || path.find("/../") != std::string::npos) {
      set(CURLOPT_PATH_AS_IS, 1L);
    }
    set(CURLOPT_NOSIGNAL, 1L);
    // Bulk is faster on a socket each than as streams of one.
    set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
    set(CURLOPT_USERAGENT, fmt::format("shardwise/{}", version()).c_str());
    set(CURLOPT_ACCEPT_ENCODING, "identity");
    set(CURLOPT_HTTP_CONTENT_DECODING, 0L);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_BUFFERSIZE, receive_bytes);
    set(CURLOPT_ERRORBUFFER, detail_);
    set(CURLOPT_SOCKOPTFUNCTION, &on_socket);
    set(CURLOPT_HEADERFUNCTION, &callback<&Transfer::on_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &on_body_or_pause);
    set(CURLOPT_WRITEDATA, this);
    if (!settings.ca_file.empty()) set(CURLOPT_CAINFO, settings.ca_file.c_str());
    if (!settings.ca_folder.empty()) set(CURLOPT_CAPATH, settings.ca_folder.c_str());
    log_in(url, login, headers);
    for (const std::string& header : headers) {
      curl_slist* list = api_.slist_append(headers_.get(), header.c_str());
      if (list == nullptr) throw std::bad_alloc();
      if (!headers_) headers_.reset(list);
    }
    set(CURLOPT_HTTPHEADER, headers_.get());
    if (api_.multi_add_handle(connection_->multi, connection_->easy) != CURLM_OK) {
      throw std::bad_alloc();
    }

    run_until([&] { return has_headers_; }, task);
    if (!has_headers_) throw NetworkFailure{"the reply ended within its headers"};
  }

  std::size_t read_some(std::span<std::byte> out, const Task& task) override {
    if (early_taken_ < early_.size()) {
      const std::size_t count = std::min(out.size(), early_.size() - early_taken_);
      std::memcpy(out.data(), early_.data() + early_taken_, count);
      early_taken_ += count;
      return count;
    }
    early_.clear();
    early_taken_ = 0;
    out_ = out;
    if (std::exchange(is_paused_, false)) api_.easy_pause(connection_->easy, CURLPAUSE_CONT);
    if (out_.size() == out.size()) run_until([&] { return out_.size() < out.size(); }, task);
    return out.size() - std::exchange(out_, {}).size();
  }

  [[nodiscard]] const Reply& reply() const override { return reply_; }
  [[nodiscard]] bool is_inherited() const override { return connection_->is_inherited(); }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    const CURLcode code = api_.easy_setopt(connection_->easy, option, value);
    if (code == CURLE_OK) return;
    throw NetworkFailure{fmt::format("libcurl refuses option {}: {}", static_cast<int>(option),
                                     api_.easy_strerror(code)),
                         false, "Remote sources need libcurl 7.75 or later."};
  }

  void log_in(const Url& url, const Login& login, std::vector<std::string>& headers) {
    if (!login.aws.id.empty()) {
      set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", login.aws_region).c_str());
      set(CURLOPT_USERNAME, login.aws.id.c_str());
      set(CURLOPT_PASSWORD, login.aws.secret.c_str());
      // Amazon requires this header, and older versions of libcurl leave it out.
      headers.push_back(fmt::format("x-amz-content-sha256: {}", sha256_of_nothing));
      if (!login.aws.session_token.empty()) {
        headers.push_back("x-amz-security-token: " + login.aws.session_token);
      }
    } else if (!login.bearer.empty()) {
      headers.push_back("Authorization: Bearer " + login.bearer);
    } else if (!url.user.empty()) {
      const std::size_t colon = url.user.find(':');
      const std::string password = colon == std::string::npos ? "" : url.user.substr(colon + 1);
      set(CURLOPT_USERNAME, percent_decode(url.user.substr(0, colon)).c_str());
      set(CURLOPT_PASSWORD, percent_decode(password).c_str());
    }
  }

  /// Returns early if the reply ends well. What came before a failure is handed over first.
  template <class Condition>
  void run_until(const Condition& is_met, const Task& task) {
    const auto start = Clock::now();
    while (!result_) {
      task.checkpoint();
      step();
      if (is_met()) return;
      if (result_) break;
      if (std::chrono::duration<double>(Clock::now() - start).count() > timeout_) {
        throw NetworkFailure{fmt::format("it timed out after {} s without data", timeout_), true,
                             "SHARDWISE_HTTP_TIMEOUT sets how long to wait."};
      }
      api_.multi_poll(connection_->multi, nullptr, 0, checkpoint_milliseconds, nullptr);
    }
    if (*result_ == CURLE_OK) return;
    if (header_bytes_ > most_header_bytes) throw NetworkFailure{"its headers never end", false};
    throw failure_of(*result_, detail_[0] != '\0' ? detail_ : api_.easy_strerror(*result_));
  }

  void step() {
    int count = 0;
    if (api_.multi_perform(connection_->multi, &count) != CURLM_OK) result_ = CURLE_FAILED_INIT;
    if (const CURLMsg* message = api_.multi_info_read(connection_->multi, &count)) {
      result_ = message->data.result;
    }
  }

  /// A program that the user starts later must not keep our sockets open.
  static int on_socket(void* /*data*/, curl_socket_t socket, curlsocktype /*purpose*/) {
    ::fcntl(socket, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
  }

  template <bool (Transfer::*Handler)(std::string_view)>
  static std::size_t callback(char* data, std::size_t size, std::size_t count, void* self) {
    try {
      return (static_cast<Transfer*>(self)->*Handler)({data, size * count}) ? size * count : 0;
    } catch (const std::bad_alloc&) {
      return 0;
    }
  }

  /// One step may receive a hundred buffers. With nowhere to put them, they stay in the socket.
  static std::size_t on_body_or_pause(char* data, std::size_t size, std::size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    if (!transfer.out_.empty() || transfer.early_.size() < most_early_bytes) {
      return callback<&Transfer::on_body>(data, size, count, self);
    }
    transfer.is_paused_ = true;
    return CURL_WRITEFUNC_PAUSE;
  }

  bool on_header(std::string_view line) {
    header_bytes_ += line.size();
    if (header_bytes_ > most_header_bytes) return false;
    if (has_headers_) return true;  // A trailer.
    line = trim(line);
    if (line.starts_with("HTTP/")) {
      const std::string_view code = trim(line.substr(line.find(' ') + 1)).substr(0, 3);
      reply_ = {static_cast<int>(parse_unsigned(code).value_or(0))};
    } else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
      reply_.headers.emplace_back(to_lower(line.substr(0, colon)), trim(line.substr(colon + 1)));
    } else if (line.empty()) {
      has_headers_ = reply_.status >= 200;
    }
    return true;
  }

  bool on_body(std::string_view bytes) {
    const std::size_t count = std::min(bytes.size(), out_.size());
    if (count > 0) std::memcpy(out_.data(), bytes.data(), count);
    out_ = out_.subspan(count);
    early_ += bytes.substr(count);
    return true;
  }

  const Curl& api_ = curl();
  double timeout_;
  Reply reply_;
  std::size_t header_bytes_ = 0;
  bool has_headers_ = false;
  bool is_paused_ = false;
  std::optional<CURLcode> result_;
  std::span<std::byte> out_;
  /// What one step received beyond `out_`. No step is taken until it is used up.
  std::string early_;
  std::size_t early_taken_ = 0;
  char detail_[CURL_ERROR_SIZE] = {};
  std::unique_ptr<curl_slist, decltype(Curl::slist_free_all)> headers_;
  /// Last, since libcurl points at the others until it is returned.
  Lease connection_;
};

/// The `t` of `"resolvers";r=0;t=SECONDS`. Of several quotas, the one that is spent counts.
std::optional<std::uint64_t> seconds_until_reset(std::string_view rate_limit) {
  std::optional<std::uint64_t> result;
  for (const std::string_view quota : split(rate_limit, ',')) {
    std::optional<std::uint64_t> seconds;
    bool is_spent = false;
    for (const std::string_view part : split(quota, ';')) {
      if (trim(part).starts_with("t=")) seconds = parse_unsigned(trim(part).substr(2));
      is_spent |= trim(part) == "r=0";
    }
    if (seconds && (is_spent || !result)) result = seconds;
  }
  return result;
}

}  // namespace

std::unique_ptr<Exchange> Exchange::start(const Url& url, const Login& login,
                                          std::vector<std::string> headers,
                                          const Settings& settings, const Task& task) {
  auto transfer = std::make_unique<Transfer>(url, settings.timeout);
  transfer->send(url, login, std::move(headers), settings, task);
  return transfer;
}

std::string Exchange::read_text(std::size_t most, const Task& task) {
  std::string text;
  std::string block(16 * KiB, '\0');
  while (text.size() < most) {
    const std::span room(block.data(), std::min(block.size(), most - text.size()));
    const std::size_t count = read_some(std::as_writable_bytes(room), task);
    if (count == 0) break;
    text.append(block, 0, count);
  }
  return text;
}

std::string_view Reply::header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (key == name) return value;
  }
  return {};
}

std::string_view Reply::next_link() const {
  for (const auto& [key, value] : headers) {
    if (key != "link") continue;
    for (const std::string_view link : split(value, '<')) {
      const std::size_t close = link.find('>');
      if (close == npos) continue;
      std::string parameters = to_lower(link.substr(close + 1));
      std::erase_if(parameters, [](char c) { return c == '"' || c == ' ' || c == ','; });
      const auto parts = split(parameters, ';');
      if (std::ranges::find(parts, "rel=next") != parts.end()) return link.substr(0, close);
    }
  }
  return {};
}

std::string Reply::status_text() const {
  static constexpr auto names =
      std::to_array<std::pair<int, std::string_view>>({{400, "Bad Request"},
                                                       {401, "Unauthorized"},
                                                       {403, "Forbidden"},
                                                       {404, "Not Found"},
                                                       {407, "Proxy Authentication Required"},
                                                       {408, "Request Timeout"},
                                                       {429, "Too Many Requests"},
                                                       {500, "Internal Server Error"},
                                                       {502, "Bad Gateway"},
                                                       {503, "Service Unavailable"},
                                                       {504, "Gateway Timeout"}});
  for (const auto& [code, name] : names) {
    if (code == status) return fmt::format("HTTP {} ({})", status, name);
  }
  return fmt::format("HTTP {}", status);
}

bool Reply::is_transient() const {
  // 501 and 505 say that the server will never do this.
  return status == 408 || status == 429 || (status / 100 == 5 && status != 501 && status != 505);
}

double wait_before_retry(std::uint64_t earlier_failures, const Reply& reply) {
  constexpr std::uint64_t longest = 300;  // The Hub counts its quotas in windows of five minutes.
  auto asked = reply.status == 429 ? seconds_until_reset(reply.header("ratelimit")) : std::nullopt;
  if (!asked) asked = parse_unsigned(reply.header("retry-after"));
  if (asked) return static_cast<double>(std::min(*asked, longest) + 1);
  return 1 << std::min<std::uint64_t>(earlier_failures, 3);
}

std::optional<ContentRange> parse_content_range(std::string_view text) {
  constexpr std::string_view unit = "bytes ";
  if (to_lower(text.substr(0, unit.size())) != unit) return std::nullopt;
  const auto halves = split(trim(text.substr(unit.size())), '/');
  const auto ends = split(halves[0], '-');
  if (halves.size() != 2 || ends.size() != 2) return std::nullopt;
  const auto first = parse_unsigned(ends[0]);
  const auto last = parse_unsigned(ends[1]);
  const auto total = parse_unsigned(halves[1]);
  if (!first || !last || (!total && halves[1] != "*")) return std::nullopt;
  if (*first > *last || *last >= total.value_or(max_size) || total > max_size) return std::nullopt;
  return ContentRange{*first, *last + 1, total};
}

std::string scrubbed(std::string_view text, const std::vector<std::string>& secrets) {
  constexpr std::size_t longest = 240;
  std::string clean;
  while (!text.empty() && clean.size() < longest) {
    std::size_t hidden = 0;
    for (const std::string& secret : secrets) {
      if (text.starts_with(secret)) hidden = std::max(hidden, secret.size());
    }
    for (const std::string_view mark : {"Bearer ", "Basic ", "Signature=", "?"}) {
      if (!text.starts_with(mark)) continue;
      const std::size_t end = std::min(text.find(' ', mark.size()), text.size());
      if (end > mark.size()) hidden = std::max(hidden, end);
    }
    clean += hidden > 0 ? "[hidden]" : text.substr(0, 1);
    text.remove_prefix(std::max<std::size_t>(hidden, 1));
  }
  // Bytes that are not ASCII may not be text at all, and a message must be.
  std::ranges::replace_if(
      clean, [](char c) { return static_cast<unsigned char>(c) >= 0x80; }, '?');
  return printable(clean) + (text.empty() ? "" : "...");
}

}  // namespace shardwise::remote
