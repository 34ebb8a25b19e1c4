// The library's kernels through the real NVRTC and hipRTC, which need no GPU.

#include <gmock/gmock.h>

#include <optional>

#include "device/cuda_compiler.hpp"
#include "device/hip_compiler.hpp"
#include "shardwise/error.hpp"
#include "tools/corpus/synth/schur_kernel.hpp"
#include "tools/selftest/probe_kernel.hpp"

namespace shardwise::device {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr const char* elf = "\177ELF";
constexpr int any_driver = 99'000;

gpu::Source probe_kernel() { return {probe_source, probe_entry, "test"}; }
gpu::Source schur_kernel() { return {corpus::schur_source, corpus::schur_entry, "test"}; }

class Nvrtc : public testing::Test {
 protected:
  void SetUp() override {
    try {
      compiler_ = cuda::find_compiler(90, any_driver);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  [[nodiscard]] gpu::Compiled compile(const gpu::Source& source) const {
    return gpu::run_compiler(compiler_.calls, source, compiler_.options);
  }

  cuda::Compiler compiler_;
};

TEST_F(Nvrtc, AKnownDeviceGetsACubin) {
  EXPECT_THAT(compile(probe_kernel()).code,
              testing::AllOf(StartsWith(elf), HasSubstr(probe_entry)));
}

TEST_F(Nvrtc, TheSchurKernelStaysInRegisters) {
  compiler_.options.emplace_back("--ptxas-options=-v");
  EXPECT_THAT(compile(schur_kernel()).log, HasSubstr(" 0 bytes stack frame, 0 bytes spill stores"));
}

TEST_F(Nvrtc, ALaterDeviceGetsPtxInWhichNothingIsFused) {
  compiler_ = cuda::find_compiler(990, any_driver);
  // Without its rounding named, an operation could still be fused when the PTX is assembled.
  EXPECT_THAT(compile(schur_kernel()).code,
              testing::AllOf(HasSubstr(".entry schur("), HasSubstr("mul.rn.f64"),
                             Not(HasSubstr("fma.")), Not(HasSubstr("mul.f64")),
                             Not(HasSubstr("add.f64")), Not(HasSubstr("sub.f64"))));
  std::erase(compiler_.options, "--fmad=false");
  EXPECT_THAT(compile(schur_kernel()).code, HasSubstr("fma.rn.f64"));
}

TEST_F(Nvrtc, ItsComplaintIsReported) {
  EXPECT_THAT(
      [&] {
        std::ignore = compile({"KERNEL void broken() { no_such_name; }", "broken", "test"});
      },
      testing::ThrowsMessage<Error>(HasSubstr("no_such_name")));
}

TEST_F(Nvrtc, ADeviceThatItHasDroppedIsRefused) {
  EXPECT_THAT([] { cuda::find_compiler(20, any_driver); },
              testing::ThrowsMessage<Error>(HasSubstr("no longer compiles for sm_20")));
}

class HipRtc : public testing::Test {
 protected:
  void SetUp() override {
    try {
      calls_ = hip::find_compiler(hip::open_library());
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  [[nodiscard]] std::string compile(const gpu::Source& source) const {
    return gpu::run_compiler(calls_, source, options_).code;
  }

  gpu::CompilerCalls calls_;
  std::vector<std::string> options_ = hip::compiler_options("gfx90a:sramecc+:xnack-");
};

TEST_F(HipRtc, BothKernelsCompile) {
  EXPECT_THAT(compile(probe_kernel()),
              testing::AllOf(HasSubstr(elf), HasSubstr("twice_plus_one.kd")));
  EXPECT_THAT(compile(schur_kernel()), testing::AllOf(HasSubstr(elf), HasSubstr("schur.kd")));
}

TEST_F(HipRtc, AMultiplyAndAnAddAreNotFused) {
  const gpu::Source madd{"KERNEL void madd(GLOBAL double* x) { x[0] = x[1] * x[2] + x[3]; }",
                         "madd", "test"};
  // The upper half of the first word of v_mul_f64 on gfx9. Fused, no multiply is left.
  const std::string multiply = "\x81\xD2";
  EXPECT_THAT(compile(madd), HasSubstr(multiply));
  std::erase(options_, "-ffp-contract=off");
  EXPECT_THAT(compile(madd), Not(HasSubstr(multiply)));
}

}  // namespace
}  // namespace shardwise::device
