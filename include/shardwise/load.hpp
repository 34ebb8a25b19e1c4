#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "shardwise/array.hpp"
#include "shardwise/array_set.hpp"
#include "shardwise/execution.hpp"

namespace shardwise {

/// A whole array in this process's address space, in C order. Copies share the memory.
template <class Byte>
struct Contiguous {
  ArraySpec spec;
  std::shared_ptr<Byte> data;

  [[nodiscard]] std::span<Byte> bytes() const { return {data.get(), spec.bytes()}; }
};

using LoadedArray = Contiguous<std::byte>;
using MappedArray = Contiguous<const std::byte>;

/// Reads the array in parallel into new memory, on huge pages where the system gives them.
LoadedArray load(const Array& array, const Execution& execution = {});

/// The same into the caller's memory, which must have exactly the array's size. After an error its
/// content is unspecified, but nothing writes to it any more.
void load_into(const Array& array, std::span<std::byte> out, const Execution& execution = {});
void load_into(const Array& array, std::span<std::byte> out, const LoadSettings& settings,
               const Execution& execution);

/// Maps the array's files side by side, with no copy. This works for one file and for what `save`
/// writes. Truncating a mapped file kills the process when it next touches the lost pages.
MappedArray map(const Array& array, const Execution& execution = {});

// The same for all the arrays of a set at once, in the order of its names.

/// An array's memory is given back when it is dropped, but for the pages that it shares with its
/// neighbours.
std::vector<LoadedArray> load(const ArraySet& set, const Execution& execution = {});
void load_into(const ArraySet& set, std::span<const std::span<std::byte>> out,
               const Execution& execution = {});
/// These may be written to: a page that is changed becomes a private copy.
std::vector<LoadedArray> map(const ArraySet& set, const Execution& execution = {});

}  // namespace shardwise
