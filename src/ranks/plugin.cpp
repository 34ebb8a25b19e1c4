#include "ranks/plugin.hpp"

#include <dlfcn.h>
#include <link.h>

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

/// The folder of the program or the extension that this code is part of.
std::string own_folder() {
  Dl_info info{};
  void* found = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&own_folder), &info, &found, RTLD_DL_LINKMAP);
  const auto* module = static_cast<const link_map*>(found);
  const bool is_program = module == nullptr || *module->l_name == '\0';
  const std::unique_ptr<char, void (*)(void*)> path(
      ::realpath(is_program ? "/proc/self/exe" : module->l_name, nullptr), std::free);
  return os::parent(path ? path.get() : "/");
}

std::string find_plugin() {
  const char* chosen = std::getenv("SHARDWISE_MPI_PLUGIN");  // NOLINT(concurrency-mt-unsafe)
  if (chosen != nullptr && *chosen != '\0') return chosen;
  const std::string here = own_folder();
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
