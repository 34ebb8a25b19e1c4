#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "base/os/progress_bar.hpp"
#include "shardwise/execution.hpp"

namespace shardwise::python {

/// A stretch of library work. The GIL is released for as long as this lives, and `execution()`
/// lets Python's signal handlers run, so that Ctrl-C stops the work.
class Work {
 public:
  Work(unsigned threads, bool progress, const std::optional<LoadSettings>& settings = {});
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  ~Work();

  [[nodiscard]] const Execution& execution() const noexcept { return execution_; }

 private:
  void run_signal_handlers();

  std::optional<os::ProgressBar> bar_;
  Execution execution_;
  PyThreadState* thread_ = nullptr;
};

}  // namespace shardwise::python
