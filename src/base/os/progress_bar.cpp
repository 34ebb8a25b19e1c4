#include "base/os/progress_bar.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/text.hpp"

namespace shardwise::os {
namespace {

constexpr auto quiet_period = std::chrono::milliseconds(200);
constexpr std::size_t bar_width = 20;

std::size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string amount(std::uint64_t count, Progress::Unit unit) {
  if (unit == Progress::Unit::bytes) return format_bytes(count);
  if (unit == Progress::Unit::samples) return format_count(count, "sample");
  return format_count(count, unit == Progress::Unit::files ? "file" : "row");
}

}  // namespace

ProgressBar::ProgressBar() : on_terminal_(::isatty(STDERR_FILENO) == 1) {}

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::operator()(const Progress& progress) {
  if (!on_terminal_ || progress.total == 0) return;
  const auto now = Clock::now();
  if (progress.stage != stage_ || progress.done < done_at_stage_start_) {
    stage_ = progress.stage;
    stage_start_ = now;
    done_at_stage_start_ = progress.done;
  }
  if (now - created_ < quiet_period) return;

  const double share =
      std::min(1.0, static_cast<double>(progress.done) / static_cast<double>(progress.total));
  const std::string bar(static_cast<std::size_t>(share * bar_width), '#');
  std::string line = fmt::format("{} [{:-<{}}] {:3.0f}% of {}", stage_, bar, bar_width, 100 * share,
                                 amount(progress.total, progress.unit));
  if (progress.done > done_at_stage_start_) {
    const double rate = static_cast<double>(progress.done - done_at_stage_start_) /
                        std::chrono::duration<double>(now - stage_start_).count();
    const auto left =
        static_cast<std::uint64_t>((1 - share) * static_cast<double>(progress.total) / rate);
    line +=
        fmt::format(", {}/s, {}:{:02} left",
                    amount(static_cast<std::uint64_t>(rate), progress.unit), left / 60, left % 60);
  }
  // A line that wrapped could not be drawn over.
  std::fputs(fmt::format("\r{}\x1b[K", line.substr(0, terminal_width() - 1)).c_str(), stderr);
  drawn_ = true;
}

}  // namespace shardwise::os
