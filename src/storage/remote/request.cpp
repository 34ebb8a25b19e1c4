#include "storage/remote/request.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/arithmetic.hpp"
#include "base/os/workers.hpp"

namespace shardwise::remote {
namespace {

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
  auto exchange = std::make_unique<Exchange>(answer.route.url,
                                             answer.route.is_trusted ? service.login() : Login{},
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

}  // namespace shardwise::remote
