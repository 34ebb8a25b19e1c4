#include <unistd.h>

#include "base/os/resources.hpp"
#include "base/packing.hpp"
#include "device/driver.hpp"
#include "ranks/collective.hpp"
#include "ranks/placement.hpp"
#include "ranks/plugin.hpp"
#include "ranks/ranks_impl.hpp"

namespace shardwise {
namespace {

std::shared_ptr<Ranks::Impl> join(std::optional<std::int64_t> communicator) {
  return std::make_shared<Ranks::Impl>(Ranks::Impl{ranks::join(communicator), ::getpid()});
}

Ranks with_placement(Ranks group) {
  ranks::together(group, [&] {
    const ranks::RankCpus own = ranks::own_cpus();
    std::vector<ranks::RankCpus> all;
    for (const std::string& message :
         ranks::gather(group, Packer().put(own.host, own.cpus, own.usable).take())) {
      ranks::RankCpus& one = all.emplace_back();
      Unpacker(message).get_into(one.host, one.cpus, one.usable);
    }
    const auto placements = ranks::place(all);
    const std::string message =
        ranks::scatter(group, [&](unsigned rank) { return Packer().put(placements[rank]).take(); });
    group.impl()->placement = Unpacker(message).get<ranks::Placement>();
  });
  return group;
}

}  // namespace

Ranks Ranks::world() {
  const Ranks all(join(std::nullopt));
  // Under another MPI's launcher each process starts as a world of one, and would do all the work.
  if (const auto launch = ranks::launch(); launch && all.size() == 1) {
    fail(
        "the launcher started {} ranks, but MPI sees only this one.\nUse the launcher of the MPI "
        "that the plug-in was built for.",
        launch->size);
  }
  return with_placement(all);
}

Ranks Ranks::from_communicator(std::int64_t handle) { return with_placement(Ranks(join(handle))); }

unsigned Ranks::rank() const noexcept { return impl_ ? impl_->transport->rank() : 0; }
unsigned Ranks::size() const noexcept { return impl_ ? impl_->transport->size() : 1; }
unsigned Ranks::threads() const { return impl_ ? impl_->placement.threads : os::usable_cpus(); }

Device Ranks::device(std::string_view name) const {
  const unsigned position = impl_ ? impl_->placement.position : 0;
  Device chosen;
  ranks::together(*this, [&] {
    if (size() == 1 || name.find(':') != std::string_view::npos) {
      chosen = Device(name);
      return;
    }
    // Counting opens no device, so a rank leaves no context on one that it does not use.
    const std::size_t count = std::max<std::size_t>(1, device::count_devices(name));
    chosen = Device(fmt::format("{}:{}", name, position % count));
  });
  return chosen;
}

}  // namespace shardwise
