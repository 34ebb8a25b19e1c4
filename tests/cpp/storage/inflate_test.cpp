#include "storage/inflate.hpp"

#include <zlib.h>

#include <atomic>
#include <random>
#include <thread>

#include "base/os/workers.hpp"
#include "storage/inflater.hpp"
#include "storage/source.hpp"
#include "support.hpp"

namespace shardwise::test {
namespace {

using Bytes = std::vector<std::byte>;
constexpr std::size_t data_bytes = 6 * MiB;

template <class T, class Distribution>
Bytes drawn(Distribution distribution, std::size_t size = data_bytes) {
  std::minstd_rand engine;
  Bytes bytes(size);
  for (std::size_t at = 0; at < size; at += sizeof(T)) {
    const auto value = static_cast<T>(distribution(engine));
    std::memcpy(&bytes[at], &value, sizeof value);
  }
  return bytes;
}

const Bytes& floats() {
  static const Bytes bytes = drawn<float>(std::normal_distribution<float>());
  return bytes;
}

Bytes deflated(const Bytes& data, int level = 6, int strategy = Z_DEFAULT_STRATEGY) {
  z_stream stream{};
  deflateInit2(&stream, level, Z_DEFLATED, -15, 8, strategy);
  Bytes out(2 * data.size());
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<std::byte*>(data.data()));
  stream.avail_in = data.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

const Bytes& deflated_floats() {
  static const Bytes bytes = deflated(floats());
  return bytes;
}

/// Notices whether a thread other than its maker reads it.
struct Watched final : Source {
  explicit Watched(const Bytes& bytes) : memory("member", bytes) {}
  [[nodiscard]] std::string name() const override { return memory.name(); }
  [[nodiscard]] std::uint64_t size() const override { return memory.size(); }
  void read(std::span<const ByteRequest> requests, const Task& task) const override {
    if (std::this_thread::get_id() != maker) shared = true;
    memory.read(requests, task);
  }

  MemorySource memory;
  std::thread::id maker = std::this_thread::get_id();
  mutable std::atomic<bool> shared = false;
};

Bytes inflated(const Bytes& stream, std::size_t size, unsigned threads) {
  Bytes out(size);
  os::as_task({threads}, "", [&](const Task& task) {
    inflate(std::make_shared<Watched>(stream), size)->read_at(0, out, task);
  });
  return out;
}

void expect_round_trip(const Bytes& data, const Bytes& stream) {
  for (const unsigned threads : {1, 2, 3, 16}) {
    EXPECT_TRUE(inflated(stream, data.size(), threads) == data) << threads << " threads";
  }
}

TEST(Inflate, GivesBackWhatZlibTookAtAnyLevelOnAnyNumberOfThreads) {
  for (const int level : {0, 1, 9}) expect_round_trip(floats(), deflated(floats(), level));
  for (const int strategy : {Z_FIXED, Z_HUFFMAN_ONLY}) {
    expect_round_trip(floats(), deflated(floats(), 6, strategy));
  }
}

TEST(Inflate, IsRightWhereAWrongWindowNeverDiesOut) {
  const Bytes integers = drawn<std::int32_t>(std::uniform_int_distribution(0, 50'000));
  expect_round_trip(integers, deflated(integers, 1));

  // One phrase, handed on from match to match, is all that a lane gets wrong.
  Bytes marked = floats();
  for (std::size_t at = 20'000; at + 16 < marked.size(); at += 20'000) {
    std::memcpy(&marked[at], marked.data(), 16);
  }
  expect_round_trip(marked, deflated(marked));
}

TEST(Inflate, IsRightWhereTheKindOfDataChanges) {
  Bytes data = floats();
  std::ranges::fill(std::span(data).subspan(3 * MiB / 2, 3 * MiB), std::byte{7});
  expect_round_trip(data, deflated(data));
}

TEST(Inflate, IsNotMisledByBlocksInsideStoredData) {
  for (const std::size_t at : {MiB, 2 * MiB}) {
    // zlib stores what it cannot shrink, so these bytes appear in the stream as they are.
    Bytes data = floats();
    std::copy_n(deflated_floats().begin(), MiB / 2, &data[at - MiB / 16]);
    expect_round_trip(data, deflated(data));
  }
}

TEST(Inflate, DecodesMatchesOfEveryLengthAndDistanceAndCodesOfEveryLength) {
  Bytes data = drawn<std::uint8_t>(std::geometric_distribution(0.06), 2 * MiB);
  std::minstd_rand engine;
  for (std::size_t at = 32 * KiB; at + 300 < data.size(); at += 700) {
    const std::size_t distance = 1 + engine() % (2U << engine() % 15);
    for (std::size_t i = at, end = at + engine() % 300; i < end; ++i) data[i] = data[i - distance];
  }
  const Bytes stream = deflated(data, 9);
  constexpr std::size_t window = Inflater::window_bytes;
  // Output of the exact size, so that ASan would see a block that does not fit.
  for (const std::size_t room : {data.size(), data.size() / 2}) {
    Bytes out(window + room);
    const Boundary end =
        inflate_blocks(Watched(stream), out, {0, window}, {max_size, max_size}, {});
    EXPECT_GT(end.offset, room * 9 / 10);
    EXPECT_EQ(std::memcmp(&out[window], data.data(), end.offset - window), 0);
  }
}

TEST(Inflate, KeepsEveryLaneOfNoisyData) {
  const Watched source(deflated_floats());
  Inflater inflater(source);
  Bytes front(data_bytes - 9 * MiB / 4);
  ASSERT_EQ(inflater.inflate(front, max_size, {}), front.size());
  InflateAhead ahead(source, data_bytes);
  os::as_task({4}, "", [&](const Task& task) {
    const std::size_t to_block = ahead.next(inflater, front.size(), data_bytes, task).size();
    // The first lane gives a quarter of what is left, and the inflater is past all four.
    EXPECT_LT(ahead.next(inflater, front.size() + to_block, data_bytes, task).size(), MiB);
    EXPECT_GT(inflater.consumed(), source.size() * 95 / 100);
  });
  EXPECT_TRUE(source.shared);
}

TEST(Inflate, StartsNoThreadIfToldNotToOrIfItWouldNotPay) {
  const auto starts_threads = [](const Bytes& stream, std::size_t wanted, unsigned threads) {
    const auto source = std::make_shared<Watched>(stream);
    Bytes out(wanted);
    os::as_task({threads}, "",
                [&](const Task& task) { inflate(source, data_bytes)->read_at(0, out, task); });
    return source->shared.load();
  };
  EXPECT_TRUE(starts_threads(deflated_floats(), data_bytes, 4));
  EXPECT_FALSE(starts_threads(deflated_floats(), data_bytes, 1));
  EXPECT_FALSE(starts_threads(deflated_floats(), MiB, 4));
  EXPECT_FALSE(starts_threads(deflated(Bytes(data_bytes), 1), data_bytes, 4));
}

TEST(Inflate, TreatsDamageAlikeOnAnyNumberOfThreads) {
  const auto outcome = [](const Bytes& stream, unsigned threads) {
    try {
      return std::pair(inflated(stream, data_bytes, threads), std::string());
    } catch (const Error& error) {
      return std::pair(Bytes(), std::string(error.what()));
    }
  };
  for (std::size_t at = 3 * MiB / 2; at < 5 * MiB; at += 700'001) {
    Bytes stream = deflated_floats();
    stream[at] ^= std::byte{4};
    EXPECT_TRUE(outcome(stream, 3) == outcome(stream, 1)) << at;

    stream = deflated_floats();
    const std::uint64_t bit = *guess_block(Watched(stream), at, {}) + 1;
    stream[bit / 8] |= std::byte{1} << (bit % 8);  // There is no block of type 3.
    EXPECT_THAT(outcome(stream, 3).second, testing::HasSubstr("not a valid deflate stream"));

    stream.resize(at - 100);
    EXPECT_THAT(outcome(stream, 3).second, testing::HasSubstr("it expands to"));
    EXPECT_EQ(outcome(stream, 3).second, outcome(stream, 1).second);
  }
}

/// One of its reads waits, as for a silent server, until its task is cancelled.
struct Stalling final : Source {
  explicit Stalling(int read_to_stall) : reads_left(read_to_stall) {}
  [[nodiscard]] std::string name() const override { return memory.name(); }
  [[nodiscard]] std::uint64_t size() const override { return memory.size(); }
  void read(std::span<const ByteRequest> requests, const Task& task) const override {
    if (reads_left-- == 0) {
      for (int waits = 0; waits < 1000; ++waits) {
        task.checkpoint();
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
      }
      fail("a read was not stopped.");
    }
    memory.read(requests, task);
  }

  MemorySource memory{"member", deflated_floats()};
  mutable std::atomic<int> reads_left;
};

TEST(Inflate, CanBeCancelledDuringAnyRead) {
  Bytes out(3 * MiB);
  // These reach past the search for a block, and into the first round.
  for (int read = 0; read < 18; ++read) {
    const auto source = std::make_shared<Stalling>(read);
    const Execution execution{2, [&](const Progress&) {
                                if (source->reads_left < 0) fail("cancelled.");
                              }};
    const auto work = [&](const Task& task) { inflate(source, data_bytes)->read_at(0, out, task); };
    EXPECT_THAT([&] { os::as_task(execution, "", work); }, fails_with("cancelled")) << read;
  }
}

TEST(Inflate, CanBeCancelledBetweenRounds) {
  const auto source = inflate(std::make_shared<Watched>(deflated_floats()), data_bytes);
  Bytes out(data_bytes);
  const Execution execution{2, [](const Progress&) { fail("cancelled."); }};
  const auto read_for_ever = [&](const Task& task) {
    for (;;) source->read_at(0, out, task);
  };
  EXPECT_THAT([&] { os::as_task(execution, "", read_for_ever); }, fails_with("cancelled"));
}

}  // namespace
}  // namespace shardwise::test
