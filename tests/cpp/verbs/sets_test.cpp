#include <fmt/core.h>

#include <array>

#include "support.hpp"

namespace shardwise::test {
namespace {

/// Many small arrays, and among them some that several threads share.
ArraySet mixed_set() {
  std::vector<std::pair<std::string, Array>> arrays;
  for (std::int32_t i = 0; i < 600; ++i) {
    const std::uint64_t rows = i % 200 == 7 ? 200'000 : static_cast<std::uint64_t>(i % 40);
    arrays.emplace_back(fmt::format("layer.{}", i), counting({rows, 3}, i));
  }
  return {std::move(arrays), "the weights"};
}

void expect_values_of_set(const std::vector<LoadedArray>& loaded, const ArraySet& set) {
  ASSERT_EQ(loaded.size(), set.names().size());
  for (std::size_t i = 0; i < loaded.size(); ++i)
    EXPECT_EQ(values_of(view(loaded[i].data.get(), loaded[i].spec), 1), values_of(set.at(i), 1));
}

TEST(Sets, EveryFormatGivesBackWhatWasSavedOnManyThreads) {
  const TemporaryFolder folder;
  const ArraySet set = mixed_set();
  const Execution many{5};
  for (const char* name : {"w.safetensors", "w.npz", "model"}) {
    const SaveReport report = save(set, folder / name, {.execution = many});
    const ArraySet saved = open_set(folder / name);
    ASSERT_EQ(saved.names(), set.names());
    expect_values_of_set(load(saved, many), set);
    expect_values_of_set(map(saved, many), set);
    EXPECT_EQ(digest(saved, many).digest, report.digest);
    EXPECT_EQ(digest(set, {1}).digest, report.digest);
  }
}

TEST(Sets, ASelectionRenamesFirstAndListsWhatItDrops) {
  const ArraySet chosen = select(mixed_set(), {.only = {"h2*"},
                                               .ignore = {"h2?*"},
                                               .rename = {{R"(layer\.(\d+))", R"(h\1)"}},
                                               .transpose = {"h2"}});
  EXPECT_THAT(chosen.names(), testing::ElementsAre("h2"));
  EXPECT_THAT(values_of(chosen.at(0)), testing::ElementsAre(2, 5, 3, 6, 4, 7));
  EXPECT_EQ(chosen.left_out().size(), 599);
}

TEST(Sets, ALoadNeedsADestinationOfTheRightSizeForEachArray) {
  const ArraySet set({{"a", counting({2})}, {"b", counting({1})}}, "two");
  std::array<std::byte, 8> memory{};
  const std::vector<std::span<std::byte>> out{memory, memory};
  EXPECT_THAT([&] { load_into(set, std::span(out).first(1)); }, fails_with("2 arrays"));
  EXPECT_THAT([&] { load_into(set, out); }, fails_with("8 bytes"));
}

}  // namespace
}  // namespace shardwise::test
