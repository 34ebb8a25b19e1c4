#include "tools/sweep/mlp/crew.hpp"

#include <exception>
#include <future>
#include <thread>
#include <vector>

#include "base/fail.hpp"

namespace shardwise::mlp {

void run_together(Index workers, const std::function<void(Index)>& work) {
  std::vector<std::jthread> helpers;
  helpers.reserve(static_cast<std::size_t>(workers));
  std::promise<bool> all_started;
  const std::shared_future<bool> go = all_started.get_future();
  try {
    for (Index worker = 1; worker < workers; ++worker) {
      helpers.emplace_back([go, &work, worker] {
        if (go.get()) work(worker);
      });
    }
  } catch (const std::exception& error) {
    all_started.set_value(false);
    fail("only {} of {} threads could be started ({}). Ask for fewer.", helpers.size() + 1, workers,
         error.what());
  }
  all_started.set_value(true);
  work(0);
}

}  // namespace shardwise::mlp
