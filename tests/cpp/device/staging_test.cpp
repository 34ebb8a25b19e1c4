// The read loop against a driver whose copies happen as late as they may, and fail when told to.

#include <atomic>
#include <cmath>
#include <functional>

#include "base/arithmetic.hpp"
#include "device/resources.hpp"
#include "shardwise/views.hpp"
#include "support.hpp"

namespace shardwise::test {
namespace {

using device::Buffer;

class LateDriver final : public device::Driver {
 public:
  explicit LateDriver(bool has_float64 = false)
      : Driver(Backend::cuda, {0, "late", GiB, has_float64}) {}

  std::atomic<int> pending = 0;
  std::atomic<int> most_pending = 0;
  std::atomic<int> copies = 0;
  std::atomic<int> lanes = 0;
  std::atomic<int> buffers = 0;
  int failing_copy = -1;
  Backend claimed_owner = Backend::cuda;
  /// What every kernel does to its first two buffers.
  std::function<void(const float*, float*)> effect;

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, const std::string& /*object*/) override {
    return std::make_unique<Memory>(*this, bytes);
  }
  std::unique_ptr<Buffer> borrow(void* /*pointer*/, std::uint64_t /*bytes*/) override {
    fail("not needed");
  }
  std::unique_ptr<device::Lane> make_lane(std::size_t bytes) override {
    ++lanes;
    return std::make_unique<Queue>(*this, bytes);
  }
  std::unique_ptr<device::Kernel> compile(std::string_view /*source*/,
                                          const std::string& /*entry*/) override {
    return std::make_unique<Program>();
  }
  void synchronize() override {}

 private:
  struct Program final : device::Kernel {
    [[nodiscard]] unsigned largest_group() const override { return 64; }
  };

  struct Memory final : Buffer {
    Memory(LateDriver& owner, std::uint64_t size) : driver(owner), bytes(size) { ++driver.buffers; }
    ~Memory() override {
      EXPECT_EQ(driver.pending, 0) << "memory was freed under a copy";
      --driver.buffers;
    }
    [[nodiscard]] void* handle() const override { return bytes.data(); }
    [[nodiscard]] Owner owner() const override { return {driver.claimed_owner, 0, "late"}; }

    LateDriver& driver;
    mutable std::vector<std::byte> bytes;
  };

  struct Queue final : device::Lane {
    Queue(LateDriver& owner, std::size_t size) : driver(owner), pinned(size) {}

    std::span<std::byte> staging() override { return pinned; }
    void upload(std::span<const std::byte> bytes, const Buffer& to, std::uint64_t offset) override {
      queue([bytes, place = static_cast<std::byte*>(to.handle()) + offset] {
        std::ranges::copy(bytes, place);
      });
    }
    void download(const Buffer& from, std::uint64_t offset, std::span<std::byte> bytes) override {
      queue([bytes, place = static_cast<std::byte*>(from.handle()) + offset] {
        std::memcpy(bytes.data(), place, bytes.size());
      });
    }
    void launch(const device::Kernel& /*kernel*/, device::Grid /*grid*/,
                std::span<const device::Argument> arguments) override {
      const auto floats = [&](std::size_t i) {
        return static_cast<float*>(std::get<const Buffer*>(arguments[i])->handle());
      };
      queue([this, x = floats(0), y = floats(1)] { driver.effect(x, y); });
    }
    void finish() override {
      bool failed = false;
      for (const auto& step : std::exchange(work, {})) {
        failed = failed || driver.copies++ == driver.failing_copy;
        if (!failed) step();
        --driver.pending;
      }
      if (failed) throw Error(ErrorKind::io, "a copy failed.");
    }
    void queue(std::function<void()> step) {
      work.push_back(std::move(step));
      const int now = ++driver.pending;
      if (now > driver.most_pending) driver.most_pending = now;
    }

    LateDriver& driver;
    std::vector<std::byte> pinned;
    std::vector<std::function<void()>> work;
  };
};

class Staging : public testing::Test {
 protected:
  void expect_nothing_left() const {
    EXPECT_EQ(driver_->pending, 0);
    EXPECT_EQ(driver_->buffers, 0);
  }

  std::shared_ptr<LateDriver> driver_ = std::make_shared<LateDriver>();
  Device device_{driver_};
  Array array_ = counting({2'000'000});
};

TEST_F(Staging, ReadsOverlapCopiesWithinBoundedStaging) {
  const DeviceArray loaded = load(array_, device_, {1});
  EXPECT_EQ(driver_->pending, 0);
  EXPECT_EQ(driver_->most_pending, 2);
  EXPECT_GE(driver_->copies, 8);
  EXPECT_TRUE(values_of(loaded.array(), 1) == values_of(array_));
  EXPECT_EQ(driver_->lanes, 2);
  EXPECT_TRUE(values_of(load(array_, device_, {3}).array(), 3) == values_of(array_));
  EXPECT_LE(driver_->lanes, 6);
}

TEST_F(Staging, AnyCopyThatFailsIsThrownOnceAllAreDrained) {
  load(array_, device_, {3});
  const int copies = driver_->copies;
  for (int failing = 0; failing < copies; ++failing) {
    driver_->copies = 0;
    driver_->failing_copy = failing;
    EXPECT_THAT([&] { load(array_, device_, {3}); }, fails_with("a copy failed")) << failing;
    expect_nothing_left();
  }
}

TEST_F(Staging, AReadThatFailsIsThrownOnceAllAreDrained) {
  const float not_a_number = std::numeric_limits<float>::quiet_NaN();
  const Array bad = concatenate(
      {array_, cast(view(&not_a_number, {Scalar::float32, {1}}), Scalar::int32), array_});
  EXPECT_THAT([&] { load_tiles(bad, {device_}, {3}); }, fails_with("cannot hold"));
  expect_nothing_left();
}

TEST_F(Staging, TheProbeFailsOnAWrongValueAnIdleKernelOrAnotherOwner) {
  const auto compute = [](const float* x, float* y) {
    for (int i = 0; i < 262'144; ++i) y[i] = 2 * x[i] + 1;
  };
  const auto failure = [&] { return probe(device_).failure.value_or("none"); };
  driver_->effect = compute;
  EXPECT_EQ(failure(), "none");
  driver_->claimed_owner = Backend::cpu;
  EXPECT_THAT(failure(), testing::StartsWith("DEVICE_MISMATCH: requested=cuda:0 actual=cpu"));
  driver_->claimed_owner = Backend::cuda;
  driver_->effect = [&](const float* x, float* y) {
    compute(x, y);
    y[9] = std::nextafter(y[9], 0.0F);
  };
  EXPECT_THAT(failure(), testing::StartsWith("CPU_PARITY_FAILED: 1 of 262144"));
  driver_->effect = [](const float* /*x*/, float* /*y*/) {};
  EXPECT_THAT(failure(), testing::StartsWith("CPU_PARITY_FAILED: 262144 of"));
}

TEST_F(Staging, GpRowsAreRefusedWithoutFloat64OrWithOtherBits) {
  const corpus::Recipe recipe(corpus::RecipeOptions{.length = 64});
  EXPECT_THAT([&] { std::ignore = recipe.on(device_); }, fails_with("has no float64"));
  const auto loose = std::make_shared<LateDriver>(true);
  loose->effect = [](const float* /*inputs*/, float* outputs) {
    const std::vector<double> wrong_but_flagged_sound(65, 1);
    std::memcpy(outputs, wrong_but_flagged_sound.data(), 65 * sizeof(double));
  };
  EXPECT_THAT([&] { std::ignore = recipe.on(Device(loose)); },
              fails_with("would differ from the CPU's"));
}

}  // namespace
}  // namespace shardwise::test
