#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/remote/address.hpp"
#include "storage/remote/exchange.hpp"
#include "storage/remote/store.hpp"

namespace shardwise::remote {

struct Route {
  Url url;
  /// Whether our secrets may go there.
  bool is_trusted = true;
};

/// A reply that was neither a redirect nor worth another try.
struct Answer {
  Reply reply;
  Route route;
  bool was_redirected = false;
  /// With the body still to read. Null unless the reply is a success.
  std::unique_ptr<Exchange> exchange{};
};

/// What differs between the schemes, for one address. The base class serves plain HTTP.
class Service {
 public:
  Service(std::string address, Settings settings)
      : address_(std::move(address)), settings_(std::move(settings)) {}
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  virtual ~Service() = default;

  [[nodiscard]] std::string name() const { return shown(address_); }
  [[nodiscard]] const Settings& settings() const { return settings_; }

  [[nodiscard]] virtual bool may_be_file() const { return true; }
  [[nodiscard]] virtual Url file_url() const;
  [[nodiscard]] virtual Login login() const { return {}; }
  /// Sees each reply of a trusted host. True if it has learned that `asked` was the wrong place.
  [[nodiscard]] virtual bool learn(const Url& /*asked*/, const Reply& /*reply*/) const {
    return false;
  }
  /// For an answer that is no success: returns if it only says that there is no such file.
  virtual void require_missing(const Answer& answer) const;
  [[nodiscard]] virtual std::vector<Entry> list(const Task& task) const;
  /// The commit that the file is read from, if there is such a thing.
  [[nodiscard]] virtual std::string commit() const { return {}; }

  /// The address, for another process.
  [[nodiscard]] const std::string& address_to_pack() const;
  /// Text from the server at `from`, fit for a message.
  [[nodiscard]] std::string quote(std::string_view text, const Url& from) const;
  /// `said` is the server's explanation.
  [[noreturn]] void refuse(const Answer& answer, std::string_view said = {},
                           std::string_view advice = {},
                           std::optional<ErrorKind> kind = std::nullopt) const;

 private:
  std::string address_;
  Settings settings_;
};

/// Counts the failures of one piece of work.
class Retries {
 public:
  explicit Retries(const Service& service) : service_(service) {}

  /// Waits for the time of the next try, or throws if there is to be none.
  void after(const NetworkFailure& failure, const Url& from, const Task& task,
             const Reply& reply = {});
  void reset() { failures_ = 0; }

 private:
  const Service& service_;
  std::uint64_t failures_ = 0;
};

struct Request {
  /// Called for each try, since a failed one may change where to ask.
  std::function<Route()> route;
  std::string range{};
  /// Not sent on after a redirect, where tags mean something else.
  std::string if_match{};
};

/// Follows redirects, and tries again while that may help.
Answer ask(const Service& service, const Request& request, Retries& retries, const Task& task);
/// The same for a small document, which comes whole in the reply's `body`.
Answer fetch(const Service& service, const std::function<Route()>& route, const Task& task);
/// Where a redirect or a link in the answer leads. Trust that was lost on the way is not regained.
Route follow(const Service& service, const Route& from, std::string_view reference);

// `prefix` is the folder's path with a final slash, or empty at the top. What is not directly
// within it is left out. Errors quote nothing, since a server may echo a secret.

struct Page {
  std::vector<Entry> entries{};
  /// What asks for the next page. Empty on the last.
  std::string next{};
};

/// Adds the file or folder at `path`, if it is directly within `prefix`.
void add_entry(std::vector<Entry>& entries, std::string_view path, std::string_view prefix,
               bool is_folder);
/// A page of the Hub's `tree`, in JSON.
std::vector<Entry> parse_hub_listing(std::string text, std::string_view prefix);
/// A page of S3's ListObjectsV2, in XML.
Page parse_s3_listing(std::string_view text, std::string_view prefix);
/// The text in the first such element, or empty.
std::string xml_text(std::string_view xml, std::string_view tag);

/// Calls `page` with each page's `next`, and first with none. Throws if the pages would never end.
std::vector<Entry> read_pages(const std::function<Page(const std::string& next)>& page);

/// Where a bucket's keys begin. An empty `endpoint` is Amazon's own.
Url bucket_url(const std::string& bucket, const std::string& region, const std::string& endpoint);
/// The query for a page of ListObjectsV2. libcurl signs it as it stands, so it is canonical:
/// sorted, and with all escaped that can be.
std::string listing_query(std::string_view prefix, std::string_view continuation);

/// `commit` is shared by all the addresses that must see the same one.
std::unique_ptr<Service> hub_service(std::string text, HubAddress address,
                                     std::shared_ptr<std::string> commit);
std::unique_ptr<Service> s3_service(std::string text, S3Address address);

}  // namespace shardwise::remote
