#include "base/fail.hpp"
#include "base/json.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "storage/remote/service.hpp"

namespace shardwise::remote {
namespace {

Url hub_endpoint() {
  const std::string text = variable({"HF_ENDPOINT"});
  return within("HF_ENDPOINT", "is not a valid address",
                [&] { return Url::parse(text.empty() ? "https://huggingface.co" : text); });
}

class Hub final : public Service {
 public:
  Hub(std::string text, HubAddress address, std::shared_ptr<std::string> commit)
      : Service(std::move(text), Settings::from_environment()),
        address_(std::move(address)),
        commit_(std::move(commit)) {}

  [[nodiscard]] bool may_be_file() const override { return !address_.path.empty(); }
  [[nodiscard]] Login login() const override { return {.bearer = token_}; }

  [[nodiscard]] Url file_url() const override {
    return endpoint_.below(
        fmt::format("{}{}/resolve/{}/{}", address_.type == "models" ? "" : address_.type + "/",
                    address_.repository, revision(), percent_encode(address_.path, "/")));
  }

  [[nodiscard]] std::string commit() const override {
    const std::lock_guard lock(os::fork_safe_mutex<Hub>());
    return *commit_;
  }

  [[nodiscard]] bool learn(const Url& asked, const Reply& reply) const override {
    const std::string_view named = reply.header("x-repo-commit");
    if (named.empty()) return false;
    pin(named);
    // Two threads may have asked for the branch at once, one on each side of a push.
    return commit() != named &&
           (asked.path + "/").find("/" + revision() + "/") == std::string::npos;
  }

  void require_missing(const Answer& answer) const override {
    if (!answer.route.is_trusted) refuse(answer);
    const int status = answer.reply.status;
    const std::string_view code = answer.reply.header("x-error-code");
    const std::string_view said = answer.reply.header("x-error-message");
    if (status == 404 && (code.empty() || code == "EntryNotFound")) return;

    const std::string token_advice =
        token_.empty()
            ? "No token was sent: set HF_TOKEN."
            : "Check that the token (HF_TOKEN, or the saved one) is valid and may read it.";
    if (code == "RevisionNotFound") {
      refuse(answer, said,
             "The repository has no such revision. Write a slash in a branch's name as %2F.",
             ErrorKind::not_found);
    }
    if (code == "GatedRepo") {
      refuse(answer, said,
             "The repository is gated: accept its terms on its page. " + token_advice);
    }
    if (code == "RepoNotFound") {
      refuse(answer, said,
             fmt::format("The repository does not exist, or is private. {}{}", token_advice,
                         address_.type == "models"
                             ? "\nThis address names a model. A dataset's begins hf://datasets/."
                             : ""),
             ErrorKind::not_found);
    }
    refuse(answer, said,
           status == 401 || status == 403 ? "The repository may be private. " + token_advice : "");
  }

  [[nodiscard]] std::vector<Entry> list(const Task& task) const override {
    // The commit is worth a request only if other addresses will share it.
    if (commit_.use_count() > 1 && commit().empty()) pin_newest(task);
    const std::string prefix = address_.path.empty() ? "" : address_.path + "/";
    Route later;
    return read_pages([&](const std::string& next) {
      Answer answer = fetch(
          *this, [&] { return next.empty() ? Route{tree_url()} : later; }, task);
      if (!answer.reply.ok()) {
        require_missing(answer);
        if (!next.empty() || address_.path.empty()) refuse(answer);
        return Page{};
      }
      Page page{parse_hub_listing(std::move(answer.reply.body), prefix)};
      if (const std::string_view link = answer.reply.next_link(); !link.empty()) {
        later = follow(*this, answer.route, link);
        page.next = later.url.text();
      }
      return page;
    });
  }

 private:
  /// As it goes in an address: the commit, once that is known.
  [[nodiscard]] std::string revision() const {
    const std::string known = commit();
    return percent_encode(known.empty() ? address_.revision : known);
  }

  [[nodiscard]] std::string api_path(std::string_view call) const {
    return fmt::format("api/{}/{}/{}/{}", address_.type, address_.repository, call, revision());
  }

  [[nodiscard]] Url tree_url() const {
    const std::string folder = address_.path.empty() ? "" : "/" + percent_encode(address_.path);
    return endpoint_.below(api_path("tree") + folder, "?recursive=false&expand=false");
  }

  void pin(std::string_view named) const {
    const std::lock_guard lock(os::fork_safe_mutex<Hub>());
    if (commit_->empty()) *commit_ = named;
  }

  /// A listing does not say which commit it shows. If a mirror lacks this call, the first file's
  /// reply decides; and if the repository is refused, the listing will say why.
  void pin_newest(const Task& task) const {
    Answer answer = fetch(
        *this, [&] { return Route{endpoint_.below(api_path("revision"), "?expand=sha")}; }, task);
    if (!answer.reply.ok()) return;
    try {
      pin(Json::parse(std::move(answer.reply.body)).at("sha").as_string());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): as for a mirror that lacks the call
    }
  }

  HubAddress address_;
  Url endpoint_ = hub_endpoint();
  std::string token_ = hub_token();
  std::shared_ptr<std::string> commit_;
};

}  // namespace

std::vector<Entry> parse_hub_listing(std::string text, std::string_view prefix) {
  std::vector<Entry> entries;
  try {
    const Json page = Json::parse(std::move(text));
    for (const Json& entry : page.as_list()) {
      add_entry(entries, entry.at("path").as_string(), prefix,
                entry.at("type").as_string() != "file");
    }
  } catch (const Error&) {
    throw Error(ErrorKind::io, "the reply is not a JSON listing of files.\nCheck HF_ENDPOINT.");
  }
  return entries;
}

std::unique_ptr<Service> hub_service(std::string text, HubAddress address,
                                     std::shared_ptr<std::string> commit) {
  return std::make_unique<Hub>(std::move(text), std::move(address), std::move(commit));
}

}  // namespace shardwise::remote
