#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cstdint>

namespace shardwise::test {

/// Runs `body` once for each instruction set that this CPU supports and that was compiled, down to
/// the scalar fallback. A failure names the set. No other thread may be running a kernel.
template <class Body>
void for_each_simd_target(const Body& body) {
  struct Restore {
    ~Restore() { hwy::SetSupportedTargetsForTest(0); }
  };
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    const Restore restore;
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
}

}  // namespace shardwise::test
