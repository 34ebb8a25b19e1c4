#include "formats/numbered_name.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace shardwise {
namespace {

std::string_view pop_digits(std::string_view& text) {
  std::size_t length = 0;
  while (length < text.size() && is_digit(text[length])) ++length;
  const std::string_view digits = text.substr(0, length);
  text.remove_prefix(length);
  return digits;
}

std::string_view without_zeros(std::string_view digits) {
  return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
}

bool is_year(std::string_view run) {
  return run.size() == 4 && (run.starts_with("19") || run.starts_with("20"));
}

bool is_day(std::string_view run, std::uint64_t highest = 31) {
  const std::uint64_t value = parse_unsigned(run).value_or(0);
  return run.size() <= 2 && value >= 1 && value <= highest;
}

/// 2026, 202601, 260103, 20260103 with or without a time, or a Unix time.
bool is_whole_date(std::string_view run) {
  if (run.size() < 6) return is_year(run);
  const bool is_month = is_year(run.substr(0, 4)) && is_day(run.substr(4, 2), 12);
  if (run.size() == 6)
    return is_month || (run[0] != '0' && is_day(run.substr(2, 2), 12) && is_day(run.substr(4)));
  if (run.size() >= 8 && is_month && is_day(run.substr(6, 2))) return true;
  return run[0] == '1' && (run.size() == 10 || run.size() == 13);
}

}  // namespace

int compare_naturally(std::string_view a, std::string_view b) {
  while (!a.empty() && !b.empty()) {
    if (is_digit(a.front()) && is_digit(b.front())) {
      const std::string_view x = without_zeros(pop_digits(a));
      const std::string_view y = without_zeros(pop_digits(b));
      if (x.size() != y.size()) return x.size() < y.size() ? -1 : 1;
      if (const int order = x.compare(y); order != 0) return order;
    } else if (a.front() != b.front()) {
      return static_cast<unsigned char>(a.front()) - static_cast<unsigned char>(b.front());
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return static_cast<int>(!a.empty()) - static_cast<int>(!b.empty());
}

NumberedName::NumberedName(std::string_view text, int base) : text_(text) {
  const auto counts = [base](char c) {
    return is_digit(c) || (base == 16 && ((c >= 'a' && c <= 'f') || (c >= 'A' && c <= 'F')));
  };
  for (const auto* at = text.begin(); at != text.end();) {
    const auto* begin = std::find_if(at, text.end(), counts);
    at = std::find_if_not(begin, text.end(), counts);
    if (at != begin) runs_.emplace_back(begin, at);
  }
}

std::size_t NumberedName::start_of(std::size_t run) const {
  return run == runs_.size() ? text_.size()
                             : static_cast<std::size_t>(runs_[run].data() - text_.data());
}

std::string_view NumberedName::after(std::size_t run) const {
  const std::size_t end = start_of(run) + runs_[run].size();
  return text_.substr(end, start_of(run + 1) - end);
}

std::string NumberedName::replace_run(std::size_t run, std::string_view filler) const {
  return std::string(text_).replace(start_of(run), runs_[run].size(), filler);
}

std::string NumberedName::replace_runs(std::string_view filler) const {
  std::string result(text_.substr(0, start_of(0)));
  for (std::size_t run = 0; run < runs_.size(); ++run) result.append(filler).append(after(run));
  return result;
}

std::optional<std::size_t> NumberedName::index_of_total() const {
  for (std::size_t run = runs_.size(); run >= 2; --run) {
    for (const std::string_view word : {"-of-", "_of_", "of", " of ", ".of."}) {
      if (after(run - 2) == word) return run - 2;
    }
  }
  return std::nullopt;
}

bool NumberedName::is_in_date(std::size_t run) const { return is_in_day(run) || is_in_time(run); }

bool NumberedName::is_in_time(std::size_t run) const {
  std::size_t first = run;
  while (first > 0 && after(first - 1).size() == 1 && !is_in_day(first - 1)) --first;
  if (first == 0 || after(first - 1).size() != 1) return false;
  const std::string_view hour = runs_[first];
  // 120500, 1205 or 12-05-00. What begins with more zeros is taken for a counter.
  if (hour.size() == 4 || hour.size() == 6)
    return run == first && hour.find_first_not_of('0') < hour.size() - 2;
  return hour.size() == 2 && run <= first + 2 && first + 1 < runs_.size() &&
         runs_[first + 1].size() == 2 && runs_[run].size() == 2;
}

bool NumberedName::is_in_day(std::size_t run) const {
  if (is_whole_date(runs_[run])) return true;
  if (run > 0 && is_year(runs_[run - 1])) {  // A month, a week or a quarter.
    const std::string_view between = after(run - 1);
    if (between.size() == 1 && runs_[run].size() == 2 && is_day(runs_[run], 12)) return true;
    if (between.size() <= 2 && (between.ends_with('W') || between.ends_with('Q'))) return true;
  }
  for (std::size_t first = run - std::min<std::size_t>(run, 2); first <= run; ++first) {
    if (first + 1 >= runs_.size() || after(first).size() != 1) continue;
    const std::string_view a = runs_[first];
    const std::string_view b = runs_[first + 1];
    if (first + 2 >= runs_.size() || after(first + 1) != after(first)) continue;
    const std::string_view c = runs_[first + 2];
    if (is_year(a) ? is_day(b, 12) && is_day(c) : is_year(c) && is_day(a) && is_day(b)) return true;
  }
  return false;
}

bool NumberedName::is_in_hash(std::size_t run) const {
  constexpr std::string_view hex = "0123456789abcdefABCDEF";
  const std::size_t begin = text_.find_last_not_of(hex, start_of(run)) + 1;
  const std::string_view word = text_.substr(begin, text_.find_first_not_of(hex, begin) - begin);
  // A letter after a digit: "data0000001" ends in hex digits too, but is numbered.
  return word.size() >= 8 &&
         !std::all_of(std::ranges::find_if(word, is_digit), word.end(), is_digit);
}

}  // namespace shardwise
