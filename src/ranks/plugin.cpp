#include "ranks/plugin.hpp"

#include <cstdlib>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/os/library.hpp"
#include "base/os/path.hpp"

namespace shardwise::ranks {
namespace {

constexpr std::string_view plugin_name = "libshardwise_mpi.so";
constexpr std::string_view advice =
    "MPI needs its plug-in, which is built if MPI is installed first (make mpi), and the MPI that "
    "it was built with (Debian: openmpi-bin; conda: openmpi). "
    "SHARDWISE_MPI_PLUGIN may give its absolute path.";

std::string find_plugin() {
  const char* chosen = std::getenv("SHARDWISE_MPI_PLUGIN");  // NOLINT(concurrency-mt-unsafe)
  if (chosen != nullptr && *chosen != '\0') return chosen;
  const std::string here = os::own_folder();
  for (const std::string& folder : {here, os::join(os::parent(here), "lib/shardwise")}) {
    if (std::string path = os::join(folder, plugin_name); os::status(path)) return path;
  }
  return std::string(plugin_name);  // For the system's own search.
}

}  // namespace

std::unique_ptr<Transport> join(std::optional<std::int64_t> communicator) {
  JoinFunction* join_ranks = nullptr;
  os::Library(find_plugin(), advice).bind(join_ranks, join_symbol);
  const char* reason = nullptr;
  std::unique_ptr<Transport> transport(
      join_ranks(communicator ? &*communicator : nullptr, &reason));
  if (!transport) fail("the ranks cannot be joined: {}.", reason);
  return transport;
}

}  // namespace shardwise::ranks
