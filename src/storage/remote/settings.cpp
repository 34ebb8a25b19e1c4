#include "storage/remote/settings.hpp"

#include <algorithm>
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

/// The path in a variable, or else the usual one, with "~" expanded. Empty if it begins with "~"
/// and HOME is not set.
std::string path_from(const char* name, const std::string& otherwise) {
  std::string path = variable({name});
  if (path.empty()) path = otherwise;
  if (!path.starts_with("~/")) return path;
  const std::string home = variable({"HOME"});
  return home.empty() ? "" : home + path.substr(1);
}

std::string path_in(const std::string& folder, std::string_view name) {
  return folder.empty() ? "" : fmt::format("{}/{}", folder, name);
}

std::string content_of(const std::string& path) {
  return path.empty() ? "" : os::read_file(path).value_or("");
}

/// A secret goes into a header, where a line break would begin another.
void require_one_word(std::string_view secret, std::string_view what) {
  if (std::ranges::any_of(secret, [](char c) { return c <= ' ' || c > '~'; })) {
    fail("{} holds a space, a control character or one that is not ASCII.", what);
  }
}

std::string_view without_comment(std::string_view line) {
  for (std::size_t at = line.find_first_of("#;"); at != npos;
       at = line.find_first_of("#;", at + 1)) {
    if (at == 0 || line[at - 1] == ' ' || line[at - 1] == '\t') return line.substr(0, at);
  }
  return line;
}

/// "profile   a" is "profile a".
std::string section_name(std::string_view text) {
  text = trim(text);
  const std::size_t blank = text.find_first_of(" \t");
  if (blank == npos) return std::string(text);
  return fmt::format("{} {}", text.substr(0, blank), trim(text.substr(blank)));
}

/// The chosen profile's settings, from both files.
IniSection aws_profile() {
  const std::string keys_path = path_from("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
  const std::string config_path = path_from("AWS_CONFIG_FILE", "~/.aws/config");
  auto keys = parse_ini(content_of(keys_path));
  auto config = parse_ini(content_of(config_path));
  std::string name = variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  if (name.empty()) name = "default";
  if (name != "default" && !keys.contains(name) && !config.contains("profile " + name)) {
    fail("the AWS profile {} is in neither {} nor {}.\nCheck AWS_PROFILE.", excerpt(name),
         excerpt(keys_path), excerpt(config_path));
  }

  IniSection profile = std::move(keys[name]);
  const bool has_keys = profile.contains("aws_access_key_id");
  if (has_keys) profile.try_emplace("aws_session_token");  // Not that of the other file's keys.
  profile.merge(config["profile " + name]);
  if (name == "default") profile.merge(config[name]);
  profile.merge(config["services " + profile["services"]]);
  return profile;
}

AwsKeys aws_keys(IniSection& profile) {
  AwsKeys keys{variable({"AWS_ACCESS_KEY_ID"}), variable({"AWS_SECRET_ACCESS_KEY"}),
               variable({"AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"})};
  if (keys.id.empty() != keys.secret.empty()) {
    fail("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set. Set both, or neither.");
  }
  if (keys.id.empty()) {
    keys = {profile["aws_access_key_id"], profile["aws_secret_access_key"],
            profile["aws_session_token"]};
  }
  if (keys.id.empty() != keys.secret.empty()) {
    fail("the AWS profile has only one of aws_access_key_id and aws_secret_access_key.");
  }
  require_one_word(keys.id, "the AWS access key");
  require_one_word(keys.session_token, "the AWS session token");
  return keys;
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

std::string hub_token() {
  const std::string disabled = to_lower(variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}));
  if (disabled == "1" || disabled == "on" || disabled == "yes" || disabled == "true") return {};

  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) {
    const std::string cache = path_from("XDG_CACHE_HOME", "~/.cache");
    const std::string home = path_from("HF_HOME", path_in(cache, "huggingface"));
    token = trim(decode_text(content_of(path_from("HF_TOKEN_PATH", path_in(home, "token")))));
  }
  std::erase_if(token, [](char c) { return c == '\r' || c == '\n'; });
  require_one_word(token, "the Hugging Face token");
  return token;
}

AwsAccount aws_account() {
  IniSection profile = aws_profile();
  const auto setting = [&](std::initializer_list<const char*> variables,
                           std::initializer_list<const char*> keys) {
    std::string value = variable(variables);
    for (const char* key : keys) {
      if (value.empty()) value = profile[key];
    }
    return value;
  };
  const std::string region = setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, {"region"});
  return {aws_keys(profile), region.empty() ? "us-east-1" : region,
          setting({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, {"s3.endpoint_url", "endpoint_url"}),
          setting({"AWS_CA_BUNDLE"}, {"ca_bundle"})};
}

std::map<std::string, IniSection, std::less<>> parse_ini(std::string bytes) {
  std::string text = decode_text(std::move(bytes));
  std::ranges::replace(text, '\r', '\n');
  std::map<std::string, IniSection, std::less<>> sections;
  IniSection* section = nullptr;
  std::string parent;
  std::size_t parent_indent = 0;
  for (const std::string_view whole : split(text, '\n')) {
    const std::string_view line = trim(without_comment(whole));
    if (line.starts_with('[')) {
      section = &sections[section_name(line.substr(1, line.find(']') - 1))];
      parent.clear();
      continue;
    }
    const std::size_t mark = line.find_first_of("=:");
    if (section == nullptr || mark == npos) continue;
    const std::string key = to_lower(trim(line.substr(0, mark)));
    const std::string_view value = trim(line.substr(mark + 1));
    const std::size_t indent = whole.find_first_not_of(" \t");
    if (indent <= parent_indent) parent.clear();
    (*section)[parent + key] = value;
    if (parent.empty() && value.empty()) {
      parent = key + ".";
      parent_indent = indent;
    }
  }
  return sections;
}

}  // namespace shardwise::remote
