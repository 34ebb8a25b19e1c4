#include "ranks/launcher.hpp"

#include <cstdlib>
#include <utility>

#include "base/text.hpp"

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

}  // namespace shardwise::ranks
