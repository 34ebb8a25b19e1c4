#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/os/file.hpp"
#include "tools/sweep/cohort.hpp"

// The ledger is a sweep's state, as a pure function of its events. The journal is those events on
// disk. A case is identified by its position in the cohort, called `who`.

namespace shardwise::sweep {

inline constexpr std::size_t control = 0;
/// The control again under another name, whose ratio shows the noise.
inline constexpr std::size_t twin = SIZE_MAX;

enum class Status : std::uint8_t { passed, rejected, wrong, crashed, timed_out, not_run };

std::string_view status_name(Status status);

/// How a preparation or a sample ended.
struct Attempt {
  Status status = Status::passed;
  double value = 0;
  /// Why it did not pass.
  std::string detail{};
  std::map<std::string, double> counters{};
};

enum class Phase : std::uint8_t { screening, confirmation };

struct Prepared {
  /// Empty for the cohort's own preparation.
  std::optional<std::size_t> who;
  Attempt attempt;
};
/// Rounds of some cases, with the control and its twin in each. A ratio never crosses two series.
struct SeriesBegun {
  Phase phase;
  std::set<std::size_t> cases;
  /// For a confirmation, the cases that the finalists were chosen from.
  std::set<std::size_t> among{};
};
struct Sampled {
  std::size_t series;
  /// Warm-up rounds are negative.
  std::int64_t round;
  std::size_t who;
  Attempt attempt;
};
struct Retried {
  std::size_t who;
};
struct Accepted {
  std::size_t who;
};
using Event = std::variant<Prepared, SeriesBegun, Sampled, Retried, Accepted>;

struct Series : SeriesBegun {
  std::int64_t first_round = 0;
  std::int64_t end_round = 0;
  /// Those that passed, by case and round.
  std::map<std::size_t, std::map<std::int64_t, double>> values{};
  /// Those that failed in it, or were retried since, and take no more part.
  std::set<std::size_t> dropped{};

  [[nodiscard]] bool is_abandoned() const { return dropped.contains(control); }
  [[nodiscard]] bool has(std::size_t who, std::int64_t round) const;
  /// Who is measured in a round: the control, its twin, and the cases that have not failed.
  [[nodiscard]] std::vector<std::size_t> measured_cases() const;
  [[nodiscard]] bool is_finished() const;
  /// Without the warm-up.
  [[nodiscard]] std::vector<double> times(std::size_t who) const;
  /// To the control, round by round. Empty for a case that failed.
  [[nodiscard]] std::vector<double> ratios(std::size_t who) const;
};

class Ledger {
 public:
  struct CaseState {
    bool is_prepared = false;
    std::optional<Attempt> failure{};
    bool is_accepted = false;
    /// Of its last sample.
    std::map<std::string, double> counters{};
  };

  Ledger(std::size_t cases, const Protocol& protocol) : protocol_(protocol), cases_(cases) {}

  /// Throws if the event cannot follow those before it.
  void apply(const Event& event);

  [[nodiscard]] const Protocol& protocol() const { return protocol_; }
  [[nodiscard]] bool is_cohort_prepared() const { return is_cohort_prepared_; }
  [[nodiscard]] const std::vector<CaseState>& cases() const { return cases_; }
  [[nodiscard]] const std::vector<Series>& series() const { return series_; }
  /// The finished screening that the case went all through, if there is one.
  [[nodiscard]] const Series* screening_of(std::size_t who) const;

 private:
  CaseState& state_of(std::size_t who);
  void note(const Prepared& event);
  void note(const SeriesBegun& event);
  void note(const Sampled& event);
  void note(const Retried& event);
  void note(const Accepted& event);

  Protocol protocol_;
  bool is_cohort_prepared_ = false;
  std::vector<CaseState> cases_;
  std::vector<Series> series_;
};

/// One event a line, only ever appended. docs/formats.md has the format.
class Journal {
 public:
  /// Applies the events that the file has, and cuts off a last line that was torn.
  Journal(const std::string& path, Ledger& ledger);

  /// It outlives the process at once, and a power cut within a second or so.
  void append(const Event& event);
  void sync();

 private:
  os::File file_;
  std::uint64_t size_ = 0;
  std::chrono::steady_clock::time_point synced_ = std::chrono::steady_clock::now();
};

/// Applies a journal's text, and returns how much of it is whole lines.
std::size_t replay(std::string_view text, Ledger& ledger);

}  // namespace shardwise::sweep
