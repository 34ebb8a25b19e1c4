#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>
#include <string>

#include "shardwise/device.hpp"
#include "shardwise/error.hpp"

namespace shardwise::test {

/// Runs a test on a back end, or reports it as skipped. Those named in SHARDWISE_REQUIRE_BACKENDS
/// fail instead, so that a machine that should have one cannot pass without it.
class OnBackend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      device_ = Device(GetParam());
    } catch (const Error& error) {
      const char* required = std::getenv("SHARDWISE_REQUIRE_BACKENDS");
      ASSERT_EQ(error.kind(), ErrorKind::backend_unavailable) << error.what();
      ASSERT_FALSE(required != nullptr &&
                   std::string(required).find(GetParam()) != std::string::npos)
          << error.what();
      GTEST_SKIP() << error.what();
    }
  }

  Device device_;
};

inline auto every_backend() { return testing::Values("cpu", "cuda", "rocm", "xpu", "opencl"); }
/// Those that run kernels.
inline auto every_accelerator() { return testing::Values("cuda", "rocm", "xpu", "opencl"); }
inline std::string backend_label(const testing::TestParamInfo<std::string>& info) {
  return info.param;
}

}  // namespace shardwise::test
