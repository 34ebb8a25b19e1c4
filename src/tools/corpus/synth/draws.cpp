#include "tools/corpus/synth/draws.hpp"

#include <numeric>
#include <utility>

#include "base/fail.hpp"
#include "random/philox.hpp"
#include "simd/elementary.hpp"

namespace shardwise::corpus {
namespace {

constexpr int block_bits = 20;
constexpr int stream_bits = 10;
constexpr std::uint32_t draws_in_stream = 2U << block_bits;

constexpr std::uint32_t low_word(std::uint64_t value) { return static_cast<std::uint32_t>(value); }
constexpr std::uint32_t high_word(std::uint64_t value) { return low_word(value >> 32); }

[[noreturn]] void fail_exhausted() {
  fail("the recipe needs more random numbers than one row has. Lower its counts.");
}

}  // namespace

PhiloxDraws::PhiloxDraws(std::uint64_t seed, std::uint32_t shard, std::uint64_t row,
                         Purpose purpose)
    : origin_{{static_cast<std::uint32_t>(purpose) << (block_bits + stream_bits), shard,
               low_word(row), high_word(row)},
              {low_word(seed), high_word(seed)}} {}

std::uint64_t PhiloxDraws::next_bits() {
  if (singles_drawn_ == draws_in_stream) fail_exhausted();
  auto counter = origin_.counter;
  counter[0] += singles_drawn_ / 2;
  const auto block = philox4x32(counter, origin_.key);
  const std::size_t first = singles_drawn_++ % 2 == 0 ? 0 : 2;
  return block[first] | std::uint64_t{block[first + 1]} << 32;
}

PhiloxStream PhiloxDraws::next_stream(std::uint64_t draws) {
  if (draws > draws_in_stream || last_stream_ + 1 == 1U << stream_bits) fail_exhausted();
  PhiloxStream stream = origin_;
  stream.counter[0] += ++last_stream_ << block_bits;
  return stream;
}

double PhiloxDraws::uniform(double low, double high) {
  return low + (high - low) * (static_cast<double>(next_bits() >> 11) * 0x1p-53);
}

std::uint64_t PhiloxDraws::integer(std::uint64_t low, std::uint64_t high) {
  // Lemire's method: the high half of a product, refusing the few draws that would bias it.
  const std::uint64_t count = high - low;
  while (true) {
    const __uint128_t product = __uint128_t{next_bits()} * count;
    const auto fraction = static_cast<std::uint64_t>(product);
    if (fraction >= count || fraction >= -count % count) {
      return low + static_cast<std::uint64_t>(product >> 64);
    }
  }
}

std::vector<std::uint64_t> PhiloxDraws::choose(std::uint64_t limit, std::uint64_t count) {
  std::vector<std::uint64_t> numbers(limit);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (std::uint64_t i = 0; i < count; ++i) std::swap(numbers[i], numbers[integer(i, limit)]);
  numbers.resize(count);
  return numbers;
}

void PhiloxDraws::normal(double scale, std::span<double> out) {
  fill_normal(next_stream(out.size()), scale, out);
}

void PhiloxDraws::laplace(double scale, std::span<double> out) {
  fill_laplace(next_stream(out.size()), scale, out);
}

void PhiloxDraws::exp(std::span<double> values) const { simd::exp(values); }
void PhiloxDraws::log(std::span<double> values) const { simd::log(values); }
void PhiloxDraws::sin(std::span<double> values) const { simd::sin(values); }

}  // namespace shardwise::corpus
