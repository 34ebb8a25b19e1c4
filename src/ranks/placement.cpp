#include "ranks/placement.hpp"
#include <sched.h>
#include <sys/utsname.h>
#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>
#include "base/os/resources.hpp"
#include "base/text.hpp"
#include "ranks/collective.hpp"

namespace shardwise::ranks {
namespace {

std::optional<std::uint64_t> number_in(const char* variable) {
  const char* text = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): nothing here sets one
  return text == nullptr ? std::nullopt : parse_unsigned(text);
}

}  // namespace

std::optional<Launch> launch() {
  for (const auto& [rank, size] : {std::pair{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                   {"PMI_RANK", "PMI_SIZE"},
                                   {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}) {
    // The first that is set counts: under Slurm, mpirun's own daemons are a step too.
    if (const auto count = number_in(size)) {
      if (*count < 2) break;
      return Launch{number_in(rank).value_or(0), *count};
    }
  }
  return std::nullopt;
}

RankCpus own_cpus() {
  utsname system{};
  ::uname(&system);
  RankCpus one{system.nodename, {}, os::usable_cpus()};
  cpu_set_t mask;
  const bool is_known = ::sched_getaffinity(0, sizeof mask, &mask) == 0;
  for (std::size_t cpu = 0; cpu < one.cpus.size(); ++cpu) {
    one.cpus[cpu] = !is_known || CPU_ISSET(cpu, &mask);
  }
  return one;
}

std::vector<Placement> place(const std::vector<RankCpus>& all) {
  std::map<std::string_view, std::vector<std::size_t>> machines;
  for (std::size_t rank = 0; rank < all.size(); ++rank) machines[all[rank].host].push_back(rank);
  std::vector<Placement> placements(all.size());
  for (const auto& [host, neighbours] : machines) {
    unsigned position = 0;
    for (const std::size_t rank : neighbours) {
      unsigned sharing = 0;
      unsigned before = 0;
      for (const std::size_t other : neighbours) {
        if (other != rank && (all[other].cpus & all[rank].cpus).none()) continue;
        ++sharing;
        before += other < rank ? 1 : 0;
      }
      const std::uint64_t threads = share_of(all[rank].usable, before, sharing).size();
      placements[rank] = {std::max(1U, static_cast<unsigned>(threads)), position++};
    }
  }
  return placements;
}

}  // namespace shardwise::ranks
