#pragma once

namespace shardwise::os {

/// For tidying up, whose failure must not hide a result or another error.
template <class Step>
void try_quietly(const Step& step) noexcept {
  try {
    step();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the next writer clears what is left
  }
}

}  // namespace shardwise::os
