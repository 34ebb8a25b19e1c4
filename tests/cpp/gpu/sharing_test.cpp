// Sharing a device with another library, whose part these tests play. They need the fake runtimes,
// with two devices.

#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "base/os/library.hpp"
#include "device/cuda_api.hpp"
#include "device/hip_api.hpp"
#include "device/resources.hpp"
#include "shardwise/device_array.hpp"
#include "shardwise/error.hpp"
#include "shardwise/views.hpp"

namespace shardwise::device {
namespace {

auto fails_with(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

cuda::Calls cuda_calls() {
  const os::Library library("libcuda.so.1", "");
  cuda::Calls calls;
  SHARDWISE_GPU_CALLS(SHARDWISE_BIND_CUDA)
  SHARDWISE_CUDA_CALLS(SHARDWISE_BIND_CUDA)
  return calls;
}

hip::Calls hip_calls() {
  const os::Library library("libamdhip64.so.7", "");
  hip::Calls calls;
  SHARDWISE_GPU_CALLS(SHARDWISE_BIND_HIP)
  SHARDWISE_HIP_CALLS(SHARDWISE_BIND_HIP)
  return calls;
}

/// The other library has made device 1 current, and must still find it so at the end.
class Sharing : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (std::getenv("FAKE_GPU_DEVICES") == nullptr) GTEST_SKIP() << "ctest runs this, on the fakes";
    first_ = Device(GetParam() + ":0");
    second_ = Device(GetParam() + ":1");
    if (GetParam() == "cuda") {
      calls_ = cuda_calls();
      cuda_calls().retain_context(&context_, 1);
      cuda_calls().push_context(context_);
    } else {
      calls_ = hip_calls();
      hip_calls().set_current_device(1);
    }
  }

  void TearDown() override {
    if (first_.backend() == Backend::cuda) {
      void* current = nullptr;
      cuda_calls().pop_context(&current);
      EXPECT_EQ(current, context_);
    } else if (first_.backend() == Backend::rocm) {
      EXPECT_EQ(hip_calls().take_last_error(), gpu::success);
      int current = 0;
      hip_calls().get_current_device(&current);
      EXPECT_EQ(current, 1);
      hip_calls().set_current_device(0);
    }
  }

  Device first_;
  Device second_;
  gpu::Calls calls_;
  void* context_ = nullptr;
};

TEST_P(Sharing, EachDeviceDoesItsOwnWork) {
  for (const Device& device : {second_, first_}) {
    const ProbeReport report = probe(device);
    EXPECT_EQ(report.failure, std::nullopt);
    EXPECT_EQ(report.owner.index, device.index());
  }
}

TEST_P(Sharing, ARangeMaySpanSegmentsButNotLeaveThem) {
  constexpr std::uint64_t size = 7'000'000;
  const auto buffer = allocate(first_, size, "test");
  std::byte* const inside = static_cast<std::byte*>(buffer->handle()) + 100;
  EXPECT_EQ(first_.driver()->borrow(inside, size - 100)->handle(), inside);
  EXPECT_THAT([&] { return first_.driver()->borrow(inside, size - 99); },
              fails_with("ends before that"));
}

TEST_P(Sharing, MemoryFromElsewhereIsRefused) {
  std::array<std::byte, 8> host{};
  const auto lane = lease_lane(first_);
  const auto other = allocate(second_, 8, "test");
  Driver& driver = *first_.driver();
  EXPECT_THAT([&] { return driver.borrow(other->handle(), 8); },
              fails_with("actual=" + GetParam() + ":1"));
  EXPECT_THAT([&] { return driver.borrow(lane->staging().data(), 8); }, fails_with("actual=cpu"));
  EXPECT_THAT([&] { return driver.borrow(host.data(), 8); }, fails_with("actual=cpu"));
}

TEST_P(Sharing, AFailedAllocationLeavesNoErrorBehind) {
  EXPECT_THAT([&] { allocate(first_, std::uint64_t{1} << 50, "test"); },
              fails_with("has room for"));
}

TEST_P(Sharing, AConsumersQueuedWorkEndsBeforeTheMemoryIsFreed) {
  const std::array<char, 4> text{"abc"};
  auto buffer = allocate(second_, text.size(), "test");
  copy_to_device(*lease_lane(second_), std::as_bytes(std::span(text)), *buffer, 0);
  void* stream = nullptr;
  void* pinned = nullptr;
  calls_.create_stream(&stream, gpu::non_blocking_stream);
  calls_.allocate_pinned(&pinned, text.size(), gpu::portable_pinning);
  calls_.download(pinned, buffer->handle(), text.size(), stream);
  buffer.reset();
  EXPECT_NE(std::memcmp(pinned, text.data(), text.size()), 0) << "the device was waited for";
  second_.release_memory();
  EXPECT_EQ(std::memcmp(pinned, text.data(), text.size()), 0);
}

TEST_P(Sharing, ABufferMayGoWhileAGraphIsCaptured) {
  auto buffer = allocate(first_, 600'000'000, "test");
  ::setenv("FAKE_GPU_CAPTURING", "1", 1);
  buffer.reset();
  ::unsetenv("FAKE_GPU_CAPTURING");
  EXPECT_TRUE(first_.driver()->keeps_much_memory());
  buffer = allocate(first_, 1, "test");
  EXPECT_FALSE(first_.driver()->keeps_much_memory());
}

TEST_P(Sharing, KeptMemoryIsFreedBeforeAnAllocationFails) {
  first_.release_memory();
  allocate(first_, 10'000'000, "test");
  ASSERT_FALSE(first_.driver()->keeps_much_memory());
  EXPECT_NO_THROW(allocate(first_, 995'000'000, "test"));
}

TEST_P(Sharing, ALoadThatFailsKeepsNoMemory) {
  const std::vector<float> values(5'000'000, NAN);
  const Array bad = cast(view(values.data(), {Scalar::float32, {values.size()}}), Scalar::int32);
  EXPECT_THAT([&] { load(bad, first_); }, fails_with("cannot hold"));
  EXPECT_FALSE(first_.driver()->keeps_much_memory());
}

TEST_P(Sharing, ABareNameIsTheThreadsCurrentDevice) {
  EXPECT_EQ(Device(GetParam()).index(), 1);
  std::thread([&] { EXPECT_EQ(Device(GetParam()).index(), 0); }).join();
}

TEST_P(Sharing, TheDeviceCountsItsMultiprocessors) {
  EXPECT_EQ(first_.driver()->multiprocessors(), 132);
}

INSTANTIATE_TEST_SUITE_P(Fake, Sharing, testing::Values("cuda", "rocm"));

}  // namespace
}  // namespace shardwise::device
