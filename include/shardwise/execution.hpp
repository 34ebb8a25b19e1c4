#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace shardwise {

struct Progress {
  enum class Unit { bytes, files, rows, samples };

  std::string_view stage;  ///< "reading", "writing", "verifying", ...
  Unit unit = Unit::bytes;
  std::uint64_t done = 0;
  std::uint64_t total = 0;
};

enum class TileOrder : std::uint8_t {
  runs,         ///< Each thread has a run of neighbours.
  interleaved,  ///< Of N threads, each has every Nth task.
  shuffled,     ///< At random, and the same each time.
};

/// All but `pread` need local files that are not compressed. Otherwise the load throws.
enum class ReadMethod : std::uint8_t {
  pread,
  mmap,      ///< Copy from a mapping. Truncating the file during a copy can kill the process.
  uncached,  ///< O_DIRECT, which neither uses the page cache nor fills it.
};

/// What `shardwise sweep load` tunes. No setting changes the bytes that are loaded.
struct LoadSettings {
  /// 0 leaves it to the loader. An `Execution` that names a number of threads wins.
  unsigned threads = 0;
  /// How much of the result a thread takes at a time. 0 leaves it to the loader.
  std::uint64_t task_bytes = 0;
  TileOrder tile_order = TileOrder::runs;
  ReadMethod read_method = ReadMethod::pread;

  friend bool operator==(const LoadSettings&, const LoadSettings&) = default;
};

/// Reads a settings file, such as the one that a sweep writes.
LoadSettings read_load_settings(const std::string& path);

/// How a piece of work runs. It never changes the result.
struct Execution {
  /// 0 means every CPU that the process may use.
  unsigned threads = 0;
  /// Called about twenty times a second during long work, and only on the calling thread. To
  /// cancel, throw: the workers are joined, and then the exception reaches the caller.
  std::function<void(const Progress&)> on_progress{};
  /// How a load cuts and reads its tiles. Their `threads` are not looked at here.
  LoadSettings settings{};
};

}  // namespace shardwise
