#include <fstream>
#include <random>

#include "base/os/workers.hpp"
#include "simd/xxh3.hpp"
#include "storage/crc32.hpp"
#include "storage/crc_checked.hpp"
#include "storage/source.hpp"
#include "support.hpp"
#include "verbs/digester.hpp"

namespace shardwise::test {
namespace {

std::uint32_t bitwise_crc(std::span<const std::byte> bytes) {
  std::uint32_t crc = ~0U;
  for (const std::byte byte : bytes) {
    crc ^= static_cast<std::uint32_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0xEDB88320 : 0);
  }
  return ~crc;
}

/// `total` cut at random, in random order.
std::vector<ElementRange> shuffled_parts(std::uint64_t total, std::uint64_t longest) {
  std::mt19937_64 random(longest);
  std::vector<ElementRange> parts;
  for (std::uint64_t at = 0; at < total; at = parts.back().end) {
    parts.push_back({at, std::min(total, at + 1 + random() % longest)});
  }
  std::ranges::shuffle(parts, random);
  return parts;
}

TEST(Crc32, IsTheBitwiseOneAtAnyLengthAndFromAnyStart) {
  const LoadedArray data = load(counting({20'000}));
  for (std::size_t size = 38'000; size < data.bytes().size(); size += 1'601) {
    const auto bytes = data.bytes().first(size);
    const std::size_t cut = size % 97;
    EXPECT_EQ(extend_crc32(bitwise_crc(bytes.first(cut)), bytes.subspan(cut)), bitwise_crc(bytes));
  }
}

TEST(CrcChecked, ChecksOnceOverlappingReadsInAnyOrderHaveCoveredEverything) {
  const LoadedArray data = load(counting({50'000}));
  const auto source = std::make_shared<MemorySource>("member", data.bytes());
  const std::uint32_t crc = bitwise_crc(data.bytes());
  for (const std::uint64_t longest : {8, 5000}) {
    const auto parts = shuffled_parts(source->size(), longest);
    const auto read_all = [&](std::uint32_t expected) {
      const CrcChecked checked(source, expected);
      os::parallel_for(parts.size(), {4}, {}, [&](std::size_t i, const Task& /*task*/) {
        std::vector<std::byte> out(
            std::min(parts[i].size() + i % 3, source->size() - parts[i].begin));
        checked.read_at(parts[i].begin, out);
      });
    };
    EXPECT_NO_THROW(read_all(crc));
    EXPECT_THAT([&] { read_all(crc ^ 1); }, fails_with("member is damaged"));
  }
}

TEST(Digester, DoesNotDependOnHowTheArrayIsCutOrOnTheOrder) {
  const Array array = counting({33'333, 7});
  for (const std::uint64_t longest : {50, 20'000, 200'000}) {
    Digester digester(array.spec());
    const auto parts = shuffled_parts(array.spec().elements(), longest);
    os::parallel_for(parts.size(), {3}, {}, [&](std::size_t i, const Task& /*task*/) {
      std::vector<std::byte> bytes(parts[i].size() * 4);
      array.read(parts[i], bytes);
      digester.add(parts[i], bytes);
    });
    EXPECT_EQ(digester.finish(), digest(array));
  }
}

TEST(Digest, ChangesWhenTwoBlocksChangePlaces) {
  const Array array = counting({2, Digester::block_size / 4});
  EXPECT_NE(digest(take(array, {1, 0})), digest(array));
  EXPECT_EQ(digest(take(array, {0, 1})), digest(array));
}

TEST(Xxh3, IsTheSameWithAndWithoutWideVectors) {
  const LoadedArray data = load(counting({20'000}));
  for (const std::size_t size : {0, 1, 16, 129, 240, 241, 1024, 1025, 65'536, 79'999}) {
    const std::byte* bytes = data.bytes().data() + 1;
    EXPECT_TRUE(simd::xxh3(bytes, size) == simd::xxh3_baseline(bytes, size)) << size;
  }
}

/// Rows of 28 bytes, so that neither shards nor reads end where blocks do.
class SavedShards : public testing::Test {
 protected:
  SavedShards() { save(counting({33'333, 7}), folder_.path(), {.num_shards = 3}); }

  void damage(std::streamoff from_end) const {
    std::fstream file(folder_ / "shard_0001.npy", std::ios::in | std::ios::out | std::ios::binary);
    file.seekp(-from_end, std::ios::end).put('\x7F');
  }

  static void read_in_parts(const Array& array, std::uint64_t longest) {
    const auto parts = shuffled_parts(array.spec().elements(), longest);
    os::parallel_for(parts.size(), {4}, {}, [&](std::size_t i, const Task& /*task*/) {
      std::vector<std::byte> bytes(parts[i].size() * 4);
      array.read(parts[i], bytes);
    });
  }

  TemporaryFolder folder_;
};

TEST_F(SavedShards, PassOnEveryPassHoweverTheReadsAreCut) {
  const Array array = open(folder_.path());
  for (const std::uint64_t longest : {200, 20'000, 200'000, 200})
    EXPECT_NO_THROW(read_in_parts(array, longest));
}

TEST_F(SavedShards, FailOnceReadsInAnyOrderHaveCoveredTheDamagedOne) {
  damage(1);
  for (const std::uint64_t longest : {200, 20'000, 200'000}) {
    EXPECT_THAT([&] { read_in_parts(open(folder_.path()), longest); },
                fails_with("shard_0001.npy has changed"));
  }
}

TEST_F(SavedShards, ADamagedOneKeepsFailingAndItsNeighboursDoNot) {
  damage(200'001);
  const Array array = open(folder_.path());
  EXPECT_THAT([&] { load(array); }, fails_with("shard_0001.npy has changed"));
  EXPECT_THAT([&] { load(take(array, {16'000})); }, fails_with("shard_0001.npy has changed"));
  EXPECT_NO_THROW(load(slice(array, {0, array.shards().front().rows})));
}

}  // namespace
}  // namespace shardwise::test
