#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shardwise {

/// Runs of digits compare as numbers, so "part-2" comes before "part-10". Negative, 0 or positive.
int compare_naturally(std::string_view a, std::string_view b);

/// A file name, with its runs of digits picked out. It refers to the text that it is given.
class NumberedName {
 public:
  /// In base 16 a run is of hex digits, whether or not they are meant as a number.
  explicit NumberedName(std::string_view text, int base = 10);

  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] const std::vector<std::string_view>& runs() const { return runs_; }

  /// The name with `filler` in place of one run, or of all.
  [[nodiscard]] std::string replace_run(std::size_t run, std::string_view filler) const;
  [[nodiscard]] std::string replace_runs(std::string_view filler) const;

  /// The run that is the 3 of "00003-of-00016". The next one is the total.
  [[nodiscard]] std::optional<std::size_t> index_of_total() const;
  /// Or in a time of day, or a Unix time.
  [[nodiscard]] bool is_in_date(std::size_t run) const;
  /// The digits of a hash or a UUID number nothing.
  [[nodiscard]] bool is_in_hash(std::size_t run) const;
  /// The text between this run and the next.
  [[nodiscard]] std::string_view after(std::size_t run) const;

 private:
  [[nodiscard]] std::size_t start_of(std::size_t run) const;
  [[nodiscard]] bool is_in_day(std::size_t run) const;
  [[nodiscard]] bool is_in_time(std::size_t run) const;

  std::string_view text_;
  std::vector<std::string_view> runs_;
};

}  // namespace shardwise
