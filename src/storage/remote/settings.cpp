#include "storage/remote/settings.hpp"

#include <cstdlib>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/text.hpp"

namespace shardwise::remote {
namespace {

double seconds_from(const char* name, double otherwise, double least) {
  constexpr double most = 86400;
  const std::string text = variable({name});
  if (text.empty()) return otherwise;
  const auto seconds = parse_real(text);
  if (!seconds || *seconds < least || *seconds > most) {
    fail("{} must be a number of seconds from {} to {}, but is {}.", name, least, most,
         excerpt(text));
  }
  return *seconds;
}

}  // namespace

std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    if (value != nullptr && !trim(value).empty()) return std::string(trim(value));
  }
  return {};
}

Settings Settings::from_environment(std::string ca_bundle) {
  Settings settings;
  if (const std::string text = variable({"SHARDWISE_HTTP_RETRIES"}); !text.empty()) {
    const auto retries = parse_typed_number(text);
    if (!retries) {
      fail("SHARDWISE_HTTP_RETRIES must be a whole number, 0 or more, but is {}.", excerpt(text));
    }
    settings.retries = *retries;
  }
  settings.timeout = seconds_from("SHARDWISE_HTTP_TIMEOUT", settings.timeout, 0.001);
  settings.backoff = seconds_from("SHARDWISE_HTTP_BACKOFF", settings.backoff, 0);

  if (ca_bundle.empty()) {
    ca_bundle = variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  }
  settings.ca_folder = variable({"SSL_CERT_DIR"});
  const auto status = ca_bundle.empty() ? std::nullopt : os::status(ca_bundle);
  const bool is_folder = status && status->type == os::FileType::folder;
  (is_folder ? settings.ca_folder : settings.ca_file) = std::move(ca_bundle);
  return settings;
}

}  // namespace shardwise::remote
