#pragma once

#include "array/array_impl.hpp"
#include "shardwise/execution.hpp"

namespace shardwise {

/// The same elements, with settings that every kind of load follows but for the threads. It must be
/// the last view to be made. Throws if the read method cannot apply.
Array tuned(const Array& array, const LoadSettings& settings);

/// The defaults, unless `tuned` made the array.
LoadSettings settings_of(const Array::Impl& array);

/// Takes the settings' threads, unless it names its own.
Execution with_threads(Execution execution, const LoadSettings& settings);

}  // namespace shardwise
