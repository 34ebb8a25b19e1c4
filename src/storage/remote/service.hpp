#pragma once

#include <memory>
#include <optional>
#include <string>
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

/// What differs between the schemes, for one address. As it stands, it serves plain HTTP.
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

/// `commit` is shared by all the addresses that must see the same one.
std::unique_ptr<Service> hub_service(std::string text, HubAddress address,
                                     std::shared_ptr<std::string> commit);
std::unique_ptr<Service> s3_service(std::string text, S3Address address);

}  // namespace shardwise::remote
