#include <algorithm>
#include <map>
#include <pugixml.hpp>

#include "base/fail.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/text.hpp"
#include "storage/remote/service.hpp"

namespace shardwise::remote {
namespace {

bool is_host_label(std::string_view text) {
  return !text.empty() && text.size() < 64 && std::ranges::all_of(text, [](char c) {
    return is_digit(c) || (c >= 'a' && c <= 'z') || c == '-';
  });
}

/// A region becomes part of a host's name, so it must not be able to name another host.
bool is_region(std::string_view text) { return is_host_label(to_lower(text)); }

/// After a fault, `document` holds what came before it.
bool load_xml(pugi::xml_document& document, std::string_view text) {
  // A key may hold a carriage return, or be all spaces.
  constexpr unsigned options =
      (pugi::parse_default & ~pugi::parse_eol) | pugi::parse_ws_pcdata_single;
  return document.load_buffer(text.data(), text.size(), options, pugi::encoding_utf8);
}

class S3 final : public Service {
 public:
  S3(std::string text, S3Address address, AwsAccount account)
      : Service(std::move(text), Settings::from_environment(account.ca_bundle)),
        address_(std::move(address)),
        account_(std::move(account)) {
    if (!is_region(account_.region)) {
      fail("{} is not an AWS region.\nCheck AWS_REGION.", excerpt(account_.region));
    }
  }

  [[nodiscard]] bool may_be_file() const override {
    return !address_.key.empty() && !address_.key.ends_with('/');
  }
  [[nodiscard]] Url file_url() const override {
    return bucket().below(percent_encode(address_.key, "/"));
  }
  [[nodiscard]] Login login() const override {
    return {.aws = account_.keys, .aws_region = region()};
  }

  [[nodiscard]] bool learn(const Url& /*asked*/, const Reply& reply) const override {
    if (reply.status != 301 && reply.status != 307 && reply.status != 400) return false;
    std::string named(reply.header("x-amz-bucket-region"));
    if (named.empty()) named = xml_text(reply.body, "Region");
    if (!is_region(named)) return false;
    // Another thread may have learned it since this request was signed, so each address that began
    // with the wrong region gets a second try.
    const bool is_news = named != region();
    const std::lock_guard lock(os::fork_safe_mutex<S3>());
    moved()[bucket_key()] = named;
    return is_news || (named != account_.region && !std::exchange(has_moved_, true));
  }

  void require_missing(const Answer& answer) const override {
    const int status = answer.reply.status;
    const std::string code = xml_text(answer.reply.body, "Code");
    if (status == 404 && code != "NoSuchBucket") return;
    const std::string message = xml_text(answer.reply.body, "Message");
    refuse(answer, message.empty() ? code : code + ": " + message, advice_for(status, code));
  }

  [[nodiscard]] std::vector<Entry> list(const Task& task) const override {
    const std::string prefix = address_.key + (may_be_file() ? "/" : "");
    return read_pages([&](const std::string& next) {
      const Answer answer = fetch(
          *this,
          [&] {
            Url url = bucket();
            url.query = listing_query(prefix, next);
            return Route{std::move(url)};
          },
          task);
      if (answer.reply.ok()) return parse_s3_listing(answer.reply.body, prefix);
      require_missing(answer);
      // A server that keeps real folders says this of one that is missing.
      if (!next.empty() || xml_text(answer.reply.body, "Code") != "NoSuchKey") refuse(answer);
      return Page{};
    });
  }

 private:
  /// The buckets that were not in the region that was set, so that only one request finds out.
  static std::map<std::string, std::string>& moved() {
    static auto& regions = *new std::map<std::string, std::string>;
    return regions;
  }

  [[nodiscard]] std::string bucket_key() const {
    return fmt::format("{} {} {}", address_.bucket, account_.region, account_.endpoint);
  }

  [[nodiscard]] std::string region() const {
    const std::lock_guard lock(os::fork_safe_mutex<S3>());
    const auto found = moved().find(bucket_key());
    return found == moved().end() ? account_.region : found->second;
  }

  [[nodiscard]] Url bucket() const {
    return bucket_url(address_.bucket, region(), account_.endpoint);
  }

  [[nodiscard]] std::string_view advice_for(int status, std::string_view code) const {
    if (code == "NoSuchBucket") return "There is no such bucket. Check its name and the endpoint.";
    if (code == "RequestTimeTooSkewed") return "Set this machine's clock.";
    if (code == "ExpiredToken") return "The session has expired. Get new keys.";
    if (status == 301) return "The bucket is in another region. Set AWS_REGION.";
    if (account_.keys.id.empty() && (status == 400 || status == 401 || status == 403)) {
      return "No keys were found, so the request was unsigned. Set AWS_ACCESS_KEY_ID and "
             "AWS_SECRET_ACCESS_KEY.\nFor a role or single sign-on, `aws configure "
             "export-credentials --format env` prints them.";
    }
    return status == 401 || status == 403 ? "Check the keys, and that they may read this." : "";
  }

  S3Address address_;
  AwsAccount account_;
  mutable bool has_moved_ = false;
};

}  // namespace

Url bucket_url(const std::string& bucket, const std::string& region, const std::string& endpoint) {
  if (!endpoint.empty()) {
    return within("The S3 endpoint (AWS_ENDPOINT_URL)", "is not a valid address",
                  [&] { return Url::parse(endpoint).below(bucket); });
  }
  const std::string host =
      fmt::format("s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
  // Amazon's certificate covers one more label, so a name with a dot goes in the path.
  return Url::parse(is_host_label(bucket) ? fmt::format("https://{}.{}", bucket, host)
                                          : fmt::format("https://{}/{}", host, bucket));
}

std::string listing_query(std::string_view prefix, std::string_view continuation) {
  return fmt::format(
      "?{}delimiter=%2F&list-type=2&prefix={}",
      continuation.empty() ? "" : "continuation-token=" + percent_encode(continuation) + "&",
      percent_encode(prefix));
}

std::string xml_text(std::string_view xml, std::string_view tag) {
  pugi::xml_document document;
  load_xml(document, xml);  // Only the start of an error's body is kept, so it may be cut short.
  return document.find_node([&](pugi::xml_node node) { return node.name() == tag; }).child_value();
}

Page parse_s3_listing(std::string_view text, std::string_view prefix) {
  pugi::xml_document document;
  const bool is_xml = load_xml(document, text);
  const pugi::xml_node result = document.child("ListBucketResult");
  if (!is_xml || result.empty()) {
    throw Error(ErrorKind::io, "the reply is not an XML listing of keys.\nCheck AWS_ENDPOINT_URL.");
  }
  const bool is_encoded = trim(result.child_value("EncodingType")) == "url";
  Page page;
  const auto add_each = [&](const char* group, const char* tag, bool is_folder) {
    for (const pugi::xml_node element : result.children(group)) {
      std::string key = element.child_value(tag);
      if (is_encoded) std::ranges::replace(key, '+', ' ');
      add_entry(page.entries, is_encoded ? percent_decode(key) : key, prefix, is_folder);
    }
  };
  add_each("Contents", "Key", false);
  add_each("CommonPrefixes", "Prefix", true);
  if (trim(result.child_value("IsTruncated")) == "true") {
    page.next = result.child_value("NextContinuationToken");
    if (page.next.empty()) {
      throw Error(ErrorKind::io, "the listing is cut short, and does not say how to go on.");
    }
  }
  return page;
}

std::unique_ptr<Service> s3_service(std::string text, S3Address address) {
  return std::make_unique<S3>(std::move(text), std::move(address), aws_account());
}

}  // namespace shardwise::remote
