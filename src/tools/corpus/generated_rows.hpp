#pragma once

#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "tools/corpus/synth/generator.hpp"

namespace shardwise::corpus {

using RowNumbers = std::variant<RowRange, std::vector<std::uint64_t>>;

/// The rows as an array, generated as they are read. One that fails to factorise is NaN. `solver`
/// is null on the CPU.
Array generated_rows(std::shared_ptr<const Generator> generator,
                     std::shared_ptr<const DeviceSolver> solver, RowNumbers rows);

}  // namespace shardwise::corpus
