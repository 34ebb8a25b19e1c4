#include "storage/remote/service.hpp"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <set>
#include <thread>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/os/workers.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"
#include "storage/remote/address.hpp"

namespace shardwise::remote {
namespace {

void add_secrets_of(const Url& url, std::vector<std::string>& secrets) {
  // Hiding a short value, such as the 1 of "download=1", would only garble the message.
  constexpr std::size_t shortest_signature = 8;
  secrets.push_back(url.user.substr(url.user.find(':') + 1));
  for (const std::string_view parameter : split(url.query, '&')) {
    const std::string_view value = parameter.substr(parameter.find('=') + 1);
    if (value.size() >= shortest_signature) secrets.emplace_back(value);
  }
}

constexpr int most_redirects = 10;
constexpr std::size_t most_complaint_bytes = 16 * KiB;
constexpr std::size_t most_document_bytes = 64 * MiB;

void sleep_for(double seconds, const Task& task) {
  using Seconds = std::chrono::duration<double>;
  const auto end = std::chrono::steady_clock::now() + Seconds(seconds);
  for (Seconds left(seconds); left.count() > 0; left = end - std::chrono::steady_clock::now()) {
    std::this_thread::sleep_for(std::min(left, Seconds(0.05)));
    task.checkpoint();
  }
}

bool is_redirect(const Reply& reply) {
  const int status = reply.status;
  return (status == 301 || status == 302 || status == 303 || status == 307 || status == 308) &&
         !reply.header("location").empty();
}

/// Sends one request to `answer.route`, and fills in the rest.
void send(const Service& service, const Request& request, Answer& answer, const Task& task) {
  std::vector<std::string> headers;
  if (!request.range.empty()) headers.push_back("Range: " + request.range);
  if (!request.if_match.empty() && !answer.was_redirected) {
    headers.push_back("If-Match: " + request.if_match);
  }
  answer.exchange.reset();
  auto exchange =
      Exchange::start(answer.route.url, answer.route.is_trusted ? service.login() : Login{},
                      std::move(headers), service.settings(), task);
  answer.reply = exchange->reply();
  if (answer.reply.ok()) {
    answer.exchange = std::move(exchange);
  } else {
    // Reading it also leaves the connection fit for the next request.
    answer.reply.body = exchange->read_text(most_complaint_bytes, task);
  }
}

void send_and_follow(const Service& service, const Request& request, Answer& answer,
                     const Task& task) {
  Url asked = answer.route.url;
  for (int hops = 0; hops <= most_redirects; ++hops) {
    send(service, request, answer, task);
    if (answer.route.is_trusted && service.learn(asked, answer.reply)) {
      answer = {{}, request.route()};
      asked = answer.route.url;
    } else if (is_redirect(answer.reply)) {
      answer.route = follow(service, answer.route, answer.reply.header("location"));
      answer.was_redirected = true;
    } else {
      return;
    }
  }
  fail_on(ErrorKind::io, service.name(), "cannot be read: it is redirected more than {} times.",
          most_redirects);
}

}  // namespace

Url Service::file_url() const { return Url::parse(address_); }

void Service::require_missing(const Answer& answer) const {
  if (answer.reply.status != 404 && answer.reply.status != 410) refuse(answer);
}

std::vector<Entry> Service::list(const Task& /*task*/) const {
  fail_on(name(),
          "cannot be listed: plain HTTP has no listing.\nGive a list of addresses, or a range such "
          "as shard_{{0000..0015}}.npy.");
}

const std::string& Service::address_to_pack() const {
  if (!can_list(address_) && !file_url().user.empty()) {
    fail_on(name(),
            "cannot be handed to another process, since its address holds a password.\nOpen it "
            "there, or use a signed address.");
  }
  return address_;
}

std::string Service::quote(std::string_view text, const Url& from) const {
  const Login own = login();
  std::vector<std::string> secrets{own.bearer, own.aws.id, own.aws.secret, own.aws.session_token};
  add_secrets_of(file_url(), secrets);
  add_secrets_of(from, secrets);
  // A password with an unescaped slash may have been taken for a port and a path.
  const std::string_view rest = std::string_view(address_).substr(address_.find("://") + 3);
  if (const std::size_t length = user_length(rest)) {
    const std::string_view user = rest.substr(0, length - 1);
    for (const auto part : split(user.substr(user.find(':') + 1), '/')) secrets.emplace_back(part);
  }
  for (std::size_t i = 0, count = secrets.size(); i < count; ++i) {
    secrets.push_back(percent_decode(secrets[i]));
    secrets.push_back(percent_encode(secrets[i]));
  }
  return scrubbed(text, secrets);
}

void Service::refuse(const Answer& answer, std::string_view said, std::string_view advice,
                     std::optional<ErrorKind> kind) const {
  const Url& url = answer.route.url;
  const int status = answer.reply.status;
  std::string message = fmt::format("{} cannot be read: {} answered {}", name(),
                                    quote(url.host, url), answer.reply.status_text());
  if (!said.empty()) message += fmt::format(", saying '{}'", quote(said, url));
  message += advice.empty() ? "." : fmt::format(".\n{}", advice);
  if (!kind) kind = status == 404 ? ErrorKind::not_found : ErrorKind::io;
  const bool is_denied = kind == ErrorKind::io && (status == 401 || status == 403);
  throw Error(*kind, message, name(), is_denied ? EACCES : 0);
}

void Retries::after(const NetworkFailure& failure, const Url& from, const Task& task,
                    const Reply& reply) {
  const Settings& settings = service_.settings();
  if (!failure.is_transient || failures_ >= settings.retries) {
    fail_on(ErrorKind::io, service_.name(), "cannot be read{}: {}.{}{}",
            failures_ > 0 ? fmt::format(" after {} tries", failures_ + 1) : "",
            service_.quote(failure.cause, from), failure.advice.empty() ? "" : "\n",
            failure.advice);
  }
  sleep_for(settings.backoff * wait_before_retry(failures_++, reply), task);
}

Answer ask(const Service& service, const Request& request, Retries& retries, const Task& task) {
  for (;;) {
    Answer answer{{}, request.route()};
    try {
      send_and_follow(service, request, answer, task);
    } catch (const NetworkFailure& failure) {
      retries.after(failure, answer.route.url, task);
      continue;
    }
    if (!answer.reply.is_transient()) return answer;
    const Url& url = answer.route.url;
    retries.after({fmt::format("{} answered {}", url.host, answer.reply.status_text())}, url, task,
                  answer.reply);
  }
}

Answer fetch(const Service& service, const std::function<Route()>& route, const Task& task) {
  for (Retries retries(service);;) {
    Answer answer = ask(service, {route}, retries, task);
    if (!answer.reply.ok()) return answer;
    try {
      answer.reply.body = std::exchange(answer.exchange, {})->read_text(most_document_bytes, task);
      if (answer.reply.body.size() < most_document_bytes) return answer;
      throw NetworkFailure{"a page of its listing never ends", false};
    } catch (const NetworkFailure& failure) {
      retries.after(failure, answer.route.url, task);
    }
  }
}

Route follow(const Service& service, const Route& from, std::string_view reference) {
  try {
    Url url = from.url.follow(reference);
    const bool is_trusted = from.is_trusted && url.origin() == from.url.origin();
    return {std::move(url), is_trusted};
  } catch (const Error& error) {
    fail_on(ErrorKind::io, service.name(), "is redirected to an address that is refused: {}",
            error.what());
  }
}

void add_entry(std::vector<Entry>& entries, std::string_view path, std::string_view prefix,
               bool is_folder) {
  if (!path.starts_with(prefix)) return;
  path.remove_prefix(prefix.size());
  if (path.ends_with('/')) {
    path.remove_suffix(1);
    is_folder = true;
  }
  if (path.empty() || path == "." || path == ".." || path.find('/') != npos) return;
  entries.push_back({std::string(path), is_folder});
}

std::vector<Entry> read_pages(const std::function<Page(const std::string& next)>& page) {
  constexpr std::size_t most_pages = 20'000;
  // S3 sends empty pages while it passes over deleted keys.
  constexpr std::size_t most_empty_pages = 1'000;
  std::set<std::pair<std::string, bool>> found;
  std::set<std::string> asked;
  std::size_t empty_pages = 0;
  std::string next;
  do {
    if (!asked.insert(next).second || empty_pages == most_empty_pages) {
      throw Error(ErrorKind::io, "the pages of the listing never end.");
    }
    if (asked.size() > most_pages) {
      throw Error(ErrorKind::io, fmt::format("the listing has more than {} pages.", most_pages));
    }
    Page current = page(next);
    const std::size_t before = found.size();
    for (Entry& entry : current.entries) found.emplace(std::move(entry.name), entry.is_folder);
    empty_pages = found.size() == before ? empty_pages + 1 : 0;
    next = std::move(current.next);
  } while (!next.empty());

  std::vector<Entry> entries;
  entries.reserve(found.size());
  for (const auto& [name, is_folder] : found) entries.push_back({name, is_folder});
  return entries;
}

}  // namespace shardwise::remote
