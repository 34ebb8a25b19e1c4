#include "storage/remote/service.hpp"

#include <cerrno>

#include "base/fail.hpp"
#include "base/scheme.hpp"
#include "base/text.hpp"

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

}  // namespace shardwise::remote
