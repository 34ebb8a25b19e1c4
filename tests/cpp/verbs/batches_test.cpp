#include <thread>

#include "support.hpp"

namespace shardwise::test {
namespace {

Batches mixed_batches() {
  const std::vector sources{ArraySet(counting({500, 3}), "first"),
                            ArraySet(counting({90, 3}, 5000), "second")};
  return {sources, {.batch_size = 4, .window = 2, .weights = {3, 1}, .epochs = 20}};
}

void expect_batch(BatchReader& reader, const Batches& batches, std::uint64_t index) {
  const LoadedArray batch = reader.read(index).at(0);
  EXPECT_EQ(batch.spec.shape, (Shape{4, 2, 3}));
  EXPECT_EQ(values_of(view(batch.data.get(), batch.spec), 1), values_of(batches.at(index)[0], 1));
}

TEST(Batches, AReaderGivesTheBatchThatIsAskedForWhateverItHasReadAhead) {
  const Batches batches = mixed_batches();
  ASSERT_EQ(batches.size(), 900U);
  BatchReader reader(batches);
  for (const std::uint64_t first : {0U, 50U, 800U, 3U})
    for (std::uint64_t i = first; i < first + 100; ++i) expect_batch(reader, batches, i);
  EXPECT_THROW(reader.read(900), Error);
}

TEST(Batches, AnotherThreadMayStopAReaderAtAnyTime) {
  const Batches batches = mixed_batches();
  BatchReader reader(batches);
  const std::jthread stopper([&](const std::stop_token& token) {
    while (!token.stop_requested()) {
      reader.stop();
      std::this_thread::yield();
    }
  });
  for (std::uint64_t i = 0; i < batches.size(); ++i) expect_batch(reader, batches, i);
}

}  // namespace
}  // namespace shardwise::test
