#include <random>

#include "array/stored.hpp"
#include "array/strided.hpp"
#include "base/text.hpp"
#include "shardwise/views.hpp"
#include "storage/source.hpp"
#include "support.hpp"

namespace shardwise::test {
namespace {

/// The values of `counting(shape)`, as big-endian bytes in Fortran order.
std::vector<std::uint32_t> fortran_counting(const Shape& shape) {
  std::vector<std::uint32_t> stored(ArraySpec{Scalar::int32, shape}.elements());
  for (std::size_t at = 0; at < stored.size(); ++at) {
    std::uint64_t rest = at;
    std::uint64_t value = 0;
    for (const std::uint64_t length : shape) {
      value = value * length + rest % length;
      rest /= length;
    }
    stored[at] = __builtin_bswap32(static_cast<std::uint32_t>(value));
  }
  return stored;
}

/// Whole, and in random ranges that need not end on rows.
void expect_counting(const Array& array) {
  const auto expected = values_of(counting(array.spec().shape));
  EXPECT_TRUE(values_of(array, 3) == expected);
  std::mt19937_64 random(2);
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t begin = random() % expected.size();
    std::vector<std::int32_t> part(random() % (expected.size() - begin + 1));
    array.read({begin, begin + part.size()}, std::as_writable_bytes(std::span(part)));
    EXPECT_TRUE(std::ranges::equal(part, std::span(expected).subspan(begin, part.size())));
  }
}

TEST(Fortran, AnyShapeAndRangeComesOutInCOrder) {
  for (const Shape& shape : {Shape{2, 3},
                             {200'000, 3},
                             {3, 200'000},
                             {2500, 300},
                             {700, 1, 900},
                             {5, 7, 11, 13},
                             {3000, 20, 9},
                             {40, 3, 70, 70},
                             {9, 50'000, 2},
                             {1, 400, 500},
                             {600, 500, 1}}) {
    SCOPED_TRACE(format_shape(shape));
    const auto stored = fortran_counting(shape);
    const auto source = std::make_shared<MemorySource>("memory", std::as_bytes(std::span(stored)));
    std::vector<std::uint64_t> steps{1};
    for (const std::uint64_t length : shape) steps.push_back(steps.back() * length);
    steps.pop_back();
    expect_counting(stored_array({source, {parse_stored_type(">i4"), shape, 0, steps}}));

    std::vector<std::int64_t> strides(steps.begin(), steps.end());
    for (std::int64_t& stride : strides) stride *= 4;
    expect_counting(strided_view(stored.data(), ">i4", shape, strides, nullptr));
  }
}

TEST(Concatenation, ReadsAcrossPartsAndSkipsEmptyOnes) {
  expect_counting(
      concatenate({counting({0, 5}), counting({3, 5}), counting({0, 5}), counting({90'000, 5}, 15),
                   counting({1, 5}, 450'015), counting({0, 5})}));
}

TEST(Concatenation, SlabsOfAnyWidthGiveAnyRange) {
  for (const Shape& shape : {Shape{40'000, 7, 1}, {5, 7, 9000}, {1, 7, 3}}) {
    SCOPED_TRACE(format_shape(shape));
    const Array whole = counting(shape);
    const auto slab = [&](std::uint64_t first, std::uint64_t count) {
      return box(whole, {0, first, 0}, {shape[0], count, shape[2]});
    };
    expect_counting(concatenate({slab(0, 1), slab(1, 0), slab(1, 4), slab(5, 2)}, 1));
  }
}

TEST(Views, ThatUndoEachOtherCollapseToTheArrayItself) {
  const Array array = counting({4, 6, 5});
  const Array turned = reshape(transpose(array, {2, 0, 1}), {5, 2, 12});
  EXPECT_EQ(&reshape(transpose(turned, {1, 2, 0}), {4, 6, 5}).impl(), &array.impl());
}

TEST(Take, GivesAnyRowsInAnyOrderWithRepeats) {
  std::mt19937_64 random(3);
  for (const std::uint64_t width : {1, 7, 600, 70'000}) {
    const std::uint64_t rows = 700'000 / width;
    const auto half = static_cast<std::int32_t>(rows / 2 * width);
    const Array base =
        concatenate({counting({rows / 2, width}), counting({rows - rows / 2, width}, half)});
    for (const std::uint64_t count : {std::uint64_t{1}, rows / 10, 2 * rows}) {
      std::vector<std::uint64_t> wanted;
      std::vector<std::int32_t> expected;
      while (wanted.size() < count) {
        wanted.push_back(random() % 3 == 0 && !wanted.empty() ? (wanted.back() + 1) % rows
                                                              : random() % rows);
        for (std::uint64_t i = 0; i < width; ++i)
          expected.push_back(static_cast<std::int32_t>(wanted.back() * width + i));
      }
      EXPECT_TRUE(values_of(take(base, wanted), 3) == expected)
          << width << " wide, " << count << " rows";
    }
  }
}

TEST(Take, DoesNotCastRowsThatAreNotWanted) {
  const std::vector<float> values{1, std::numeric_limits<float>::quiet_NaN(), 3};
  const Array integers = cast(view(values.data(), {Scalar::float32, {3}}), Scalar::int32);
  EXPECT_THAT(values_of(take(integers, {2, 0})), testing::ElementsAre(3, 1));
  EXPECT_THAT([&] { load(integers); },
              fails_with("has the value nan in row 1, which int32 cannot hold"));
}

TEST(Views, RefuseWhatIsOutOfRange) {
  const Array array = counting({4, 2});
  std::vector<std::byte> out(8);
  EXPECT_THAT([&] { slice(array, {2, 5}); }, fails_with("has 4 rows"));
  EXPECT_THAT([&] { take(array, {4}); }, fails_with("row 4 is out of range"));
  EXPECT_THAT([&] { slice(counting({}), {0, 1}); }, fails_with("0-d"));
  EXPECT_THAT([&] { array.read({7, 9}, out); }, fails_with("out of range"));
  EXPECT_THAT([&] { array.read({0, 3}, out); }, fails_with("12 are needed"));
  EXPECT_THAT([&] { load_into(array, out); }, fails_with("the array has 32"));
}

}  // namespace
}  // namespace shardwise::test
