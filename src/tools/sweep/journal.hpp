#pragma once

#include <chrono>
#include <string>

#include "base/os/file.hpp"
#include "tools/sweep/ledger.hpp"

namespace shardwise::sweep {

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
