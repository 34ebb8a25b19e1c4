#pragma once

#include <cstdint>

#include "array/array_impl.hpp"

namespace shardwise {

/// Reads a piece, in C order, of an array that is stored in Fortran order at `offset`.
void read_fortran(const Source& source, std::uint64_t offset, const ArraySpec& spec,
                  const Piece& piece, const Task& task);

/// How many rows to ask for at once, so that each column's part is worth a system call.
std::uint64_t fortran_batch_rows(const ArraySpec& spec);

}  // namespace shardwise
