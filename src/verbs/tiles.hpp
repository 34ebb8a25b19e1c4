#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/os/memory.hpp"
#include "shardwise/execution.hpp"
#include "verbs/plan.hpp"

namespace shardwise {

/// For verbs that look at each tile and let it go: small enough to be in the cache when they do.
inline constexpr TileLimits streaming_tiles{512 * KiB, 16 * MiB};
/// For a load: whole huge pages, so that no two threads wait on one page fault, and enough of them
/// for the kernel's read-ahead to get up to speed. The destination is the only buffer, so an array
/// that wants larger reads may have them.
inline constexpr TileLimits direct_tiles{16 * os::huge_page_size, max_size};

/// The one loop behind every verb: calls `visit(which array, tile, task)` on each tile of the
/// arrays, in parallel, with progress and cancellation. Only a load passes `settings`.
void for_each_tile(std::span<const ArrayCosts> arrays, TileLimits limits,
                   const Execution& execution, std::string_view stage,
                   const std::function<void(std::size_t, ElementRange, const Task&)>& visit,
                   const LoadSettings& settings = {});
/// The same for one array.
void for_each_tile(const ArraySpec& spec, const Access& access, TileLimits limits,
                   const Execution& execution, std::string_view stage,
                   const std::function<void(ElementRange, const Task&)>& visit,
                   const LoadSettings& settings = {});

std::vector<ArrayCosts> costs_of(std::span<const Array> arrays);

/// With these settings, and with their threads unless it names its own.
Execution with_settings(Execution execution, const LoadSettings& settings);
/// Throws unless each array has a destination of exactly its size.
void require_room(std::span<const Array> arrays, std::span<const std::span<std::byte>> out);
/// The load into host memory, of one array or of many.
void read_all(std::span<const Array> arrays, std::span<const std::span<std::byte>> out,
              const Execution& execution);
/// Throws if the array cannot be read by the settings' method.
void require_method_applies(const Array::Impl& array, const LoadSettings& settings);

/// A tile's bytes: where they already are if the array is in memory, and otherwise read into
/// scratch.
class Tile {
 public:
  Tile(const Array::Impl& array, ElementRange range, const Task& task);

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

 private:
  os::Scratch scratch_;
  std::span<const std::byte> bytes_;
};

}  // namespace shardwise
