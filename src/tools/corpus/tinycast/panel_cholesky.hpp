#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include "base/task.hpp"

namespace shardwise::corpus {

/// Fills `out` with a column of a symmetric matrix, from the diagonal down.
using ColumnFiller = std::function<void(std::size_t column, std::span<double> out)>;

enum class Compression : bool { off, on };

/// x = chol(K) z, with the lower factor. False, with `x` unspecified, if K is not positive definite
/// to working precision. Compression is much faster where K's off-diagonal blocks have low rank,
/// and rounds a little more. It is for a K with no eigenvalue far below 1e-6.
[[nodiscard]] bool panel_cholesky_times(const ColumnFiller& fill, std::span<const double> z,
                                        std::span<double> x, Compression compression,
                                        const Task& task = {});

}  // namespace shardwise::corpus
