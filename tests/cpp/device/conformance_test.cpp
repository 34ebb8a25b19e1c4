// What every back end must do, checked against the host.

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <random>

#include "backends.hpp"
#include "base/arithmetic.hpp"
#include "base/os/workers.hpp"
#include "device/resources.hpp"
#include "support.hpp"

namespace shardwise::test {
namespace {

using Conformance = OnBackend;
using KernelConformance = OnBackend;

constexpr std::size_t guard = 256;
constexpr std::byte guard_byte{0xA5};

/// Device memory with guard bytes at each end.
class Guarded {
 public:
  Guarded(const Device& device, std::size_t size)
      : lane_(device::lease_lane(device)),
        size_(size + 2 * guard),
        buffer_(device::allocate(device, size_, "test")) {
    device::copy_to_device(*lane_, std::vector(size_, guard_byte), *buffer_, 0);
  }

  [[nodiscard]] const device::Buffer& buffer() const { return *buffer_; }
  [[nodiscard]] device::Lane& lane() const { return *lane_; }

  /// What lies between the guards, which must be intact.
  template <class T>
  [[nodiscard]] std::vector<T> inside() const {
    std::vector<std::byte> all(size_);
    device::copy_from_device(*lane_, *buffer_, 0, all);
    EXPECT_EQ(std::count(all.begin(), all.begin() + guard, guard_byte), guard);
    EXPECT_EQ(std::count(all.end() - guard, all.end(), guard_byte), guard);
    std::vector<T> values((size_ - 2 * guard) / sizeof(T));
    std::memcpy(values.data(), &all[guard], values.size() * sizeof(T));
    return values;
  }

 private:
  std::shared_ptr<device::Lane> lane_;
  std::size_t size_;
  std::shared_ptr<device::Buffer> buffer_;
};

TEST_P(Conformance, TheProbePassesAndTheRuntimeNamesTheOwner) {
  const ProbeReport report = probe(device_);
  EXPECT_EQ(report.failure, std::nullopt);
  EXPECT_EQ(backend_name(report.owner.backend), GetParam());
  EXPECT_EQ(report.owner.name, device_.name());
  EXPECT_EQ(report.result, GetParam() == "cpu" ? 333'328'333'350'000 : 68'719'476'736);
}

TEST_P(Conformance, CopiesOfAnySizeTouchOnlyTheirBytes) {
  std::mt19937 random(1);
  for (const std::size_t size :
       {std::size_t{1}, std::size_t{4097}, device::Tuning().staging_bytes + 3}) {
    std::vector<std::uint8_t> bytes(size);
    for (auto& byte : bytes) byte = static_cast<std::uint8_t>(random());
    const Guarded memory(device_, size);
    device::copy_to_device(memory.lane(), std::as_bytes(std::span(bytes)), memory.buffer(), guard);
    EXPECT_TRUE(memory.inside<std::uint8_t>() == bytes) << size;
  }
}

TEST_P(Conformance, LoadsEqualTheHostsWithAnyThreads) {
  const TemporaryFolder folder;
  const Array array = counting({700'001, 5});
  save(array, folder.path(), {.num_shards = 7});
  for (const unsigned threads : {1, 3}) {
    const DeviceArray loaded = load(open(folder.path()), device_, {threads});
    EXPECT_EQ(loaded.owner().backend, device_.backend());
    EXPECT_TRUE(values_of(loaded.array()) == values_of(array));
    EXPECT_THAT(
        values_of(take(loaded.array(), {700'000, 0})),
        testing::ElementsAre(3'500'000, 3'500'001, 3'500'002, 3'500'003, 3'500'004, 0, 1, 2, 3, 4));
  }
}

TEST_P(Conformance, EmptyArraysScalarsAndOddElementsLoad) {
  const LoadedArray bytes = load(counting({3'000'000}));
  for (const Array& array : {counting({0, 3}), counting({}, 7),
                             view(bytes.data.get(), {DType::parse("S3"), {4'000'000}}),
                             view(bytes.data.get(), {DType::parse("V6000000"), {2}})}) {
    EXPECT_EQ(digest(load(array, device_).array()), digest(array));
  }
}

TEST_P(Conformance, EachDeviceTakesItsTileOfTheRows) {
  const Array array = counting({400'000, 3});
  const auto tiles = load_tiles(array, {device_, Device(), device_});
  ASSERT_EQ(tiles.size(), 3);
  const std::array<std::uint64_t, 4> cuts{0, 133'334, 266'667, 400'000};
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    EXPECT_EQ(tiles[i].first_row, cuts.at(i));
    EXPECT_EQ(digest(tiles[i].array.array()), digest(slice(array, {cuts.at(i), cuts.at(i + 1)})));
  }
}

TEST_P(Conformance, TheCallersMemoryIsFilledAndNoMore) {
  const Array array = counting({1'300'001});
  const std::uint64_t size = array.spec().bytes();
  const Guarded memory(device_, size);
  if (device_.backend() == Backend::opencl ||
      device_.backend() == Backend::xpu) {  // They have no pointers.
    EXPECT_THROW(load_into(array, device_, memory.buffer().handle(), size), Error);
    return;
  }
  load_into(array, device_, static_cast<std::byte*>(memory.buffer().handle()) + guard, size);
  EXPECT_TRUE(memory.inside<std::int32_t>() == values_of(array));
}

TEST_P(Conformance, TooLittleMemoryIsAClearError) {
  const float never_read = 0;
  try {
    load(view(&never_read, {Scalar::float32, {std::uint64_t{1} << 44}}), device_);
    ADD_FAILURE() << "70 TB were allocated";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::out_of_memory);
    EXPECT_THAT(error.what(), testing::HasSubstr("needs 70.4 TB of memory"));
  }
  EXPECT_EQ(probe(device_).failure, std::nullopt);
}

TEST_P(Conformance, ADeviceThatIsNotThereIsRefused) {
  EXPECT_THAT([&] { Device(GetParam() + ":999"); },
              fails_with("_UNAVAILABLE: there is no device 999"));
  EXPECT_EQ(Device(" " + GetParam() + ":0\t").driver(), device_.driver());
}

constexpr std::string_view reversing = R"(
KERNEL void reverse(GLOBAL unsigned* data, unsigned skip, unsigned add) {
  SHARED unsigned values[64];
  values[MEMBER] = GROUP * GROUP_SIZE + MEMBER + add;
  BARRIER();
  data[skip + GROUP * GROUP_SIZE + MEMBER] = values[GROUP_SIZE - 1 - MEMBER];
})";

TEST_P(KernelConformance, GroupsShareMemoryAndThreadsShareAKernel) {
  const auto kernel = device::kernel(device_, reversing, "reverse");
  os::parallel_for(12, {4}, {}, [&](std::size_t number, const Task& /*task*/) {
    const auto add = static_cast<std::uint32_t>(1000 * number);
    const Guarded memory(device_, sizeof(std::uint32_t) * 3 * 64);
    memory.lane().launch(
        *kernel, {3, 64},
        std::array<device::Argument, 3>{&memory.buffer(), std::uint32_t{guard / 4}, add});
    const auto values = memory.inside<std::uint32_t>();
    for (std::uint32_t i = 0; i < values.size(); ++i) ASSERT_EQ(values[i], (i ^ 63) + add);
  });
}

TEST_P(KernelConformance, AMultiplyAndAnAddAreNotFused) {
  if (!device_.driver()->info().has_float64) GTEST_SKIP() << "no float64";
  const auto kernel = device::kernel(
      device_,
      "KERNEL void madd(GLOBAL double* out, double a, double b, double c) { out[32] = a * b + c; }",
      "madd");
  const Guarded memory(device_, sizeof(double));
  memory.lane().launch(
      *kernel, {1, 1},
      std::array<device::Argument, 4>{&memory.buffer(), 1 + 0x1p-30, 1 - 0x1p-30, -1.0});
  EXPECT_THAT(memory.inside<double>(), testing::ElementsAre(0.0));  // Fused, it is -2**-60.
}

TEST_P(KernelConformance, TheCompilersComplaintIsReported) {
  EXPECT_THAT([&] { device::kernel(device_, "KERNEL void broken() { no_such_name; }", "broken"); },
              fails_with("no_such_name"));
}

TEST_P(KernelConformance, AForkedChildIsRefusedAndTheCpuStillWorks) {
  std::optional array = load(counting({10}), device_);
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(20);
    const bool refused =
        testing::Value([&] { std::ignore = array->array(); }, fails_with("forked")) &&
        testing::Value([&] { Device{GetParam()}; }, fails_with("forked"));
    array.reset();
    ::_exit(refused && !probe(Device()).failure ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(values_of(array->array()), values_of(counting({10})));
}

INSTANTIATE_TEST_SUITE_P(Backend, Conformance, every_backend(), backend_label);
INSTANTIATE_TEST_SUITE_P(Backend, KernelConformance, every_accelerator(), backend_label);

}  // namespace
}  // namespace shardwise::test
