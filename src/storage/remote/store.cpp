#include "storage/remote/store.hpp"

#include "base/os/fork_safe_mutex.hpp"
#include "storage/remote/remote_source.hpp"
#include "storage/remote/service.hpp"

namespace shardwise::remote {
namespace {

std::unique_ptr<Service> service_for(const std::string& text, Visit* visit,
                                     const std::string& commit = {}) {
  Address address = parse_address(text);
  if (auto* hub = std::get_if<HubAddress>(&address)) {
    auto shared =
        visit != nullptr
            ? visit->commit_of(fmt::format("{}/{}@{}", hub->type, hub->repository, hub->revision))
            : std::make_shared<std::string>(commit);
    return hub_service(text, std::move(*hub), std::move(shared));
  }
  if (auto* s3 = std::get_if<S3Address>(&address)) return s3_service(text, std::move(*s3));
  return std::make_unique<Service>(text, Settings::from_environment());
}

}  // namespace

std::shared_ptr<std::string> Visit::commit_of(const std::string& revision) {
  const std::lock_guard lock(os::fork_safe_mutex<Visit>());
  auto& commit = commits_[revision];
  if (!commit) commit = std::make_shared<std::string>();
  return commit;
}

std::vector<Entry> list(const std::string& folder, Visit* visit, const Task& task) {
  return within(shown(folder), "cannot be listed",
                [&] { return service_for(folder, visit)->list(task); });
}

std::shared_ptr<const Source> try_open(const std::string& address, Visit* visit, const Task& task) {
  return within(shown(address), "cannot be opened",
                [&] { return open_source(service_for(address, visit), task); });
}

std::shared_ptr<const Source> unpack_source(Unpacker& in) {
  const auto address = in.get<std::string>();
  const auto commit = in.get<std::string>();
  return restore_source(service_for(address, nullptr, commit), in);
}

}  // namespace shardwise::remote
