#pragma once

#include <array>
#include <functional>
#include <optional>

#include "base/os/process.hpp"
#include "tools/sweep/cohort.hpp"
#include "tools/sweep/ledger.hpp"
#include "tools/sweep/secrets.hpp"

namespace shardwise::sweep {

inline constexpr std::string_view prepare_log = "prepare.log";
inline constexpr std::string_view sample_log = "sample.log";
inline constexpr std::string_view report_log = "report.log";
inline constexpr std::string_view check_log = "check.log";
inline constexpr std::array log_files{prepare_log, sample_log, report_log, check_log};

/// The last number that the text gives as NAME=NUMBER or "NAME": NUMBER. It may be NaN.
std::optional<double> find_number(std::string_view text, std::string_view name);

/// Runs a cohort's processes, and says what came of them.
class Runner {
 public:
  /// Each process has `timeout` seconds. `waiting` is called while one runs, and may throw.
  Runner(const Cohort& cohort, const os::Children& children, double timeout,
         std::function<void()> waiting)
      : cohort_(cohort),
        secrets_(cohort),
        children_(children),
        timeout_(timeout),
        waiting_(std::move(waiting)) {}

  /// Its log goes into `folder`.
  [[nodiscard]] Attempt prepare(const Argv& command, const std::string& folder) const;
  [[nodiscard]] Attempt sample(const Steps& steps, const std::string& folder) const;

 private:
  struct Ran {
    os::Exit exit;
    std::string printed;
    std::string log;
  };

  [[nodiscard]] Ran run(const Argv& command, std::string log) const;
  [[nodiscard]] Attempt failure_of(const Ran& ran, std::string_view what, Status otherwise) const;
  [[nodiscard]] Status status_of(const Ran& ran) const;

  const Cohort& cohort_;
  Secrets secrets_;
  const os::Children& children_;
  double timeout_;
  std::function<void()> waiting_;
};

}  // namespace shardwise::sweep
