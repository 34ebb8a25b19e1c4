#include "random/numpy_generator.hpp"
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include "base/fail.hpp"
#include "base/text.hpp"
#include "random/normal.hpp"

namespace shardwise {
namespace {

constexpr std::size_t pool_size = 4;
using Pool = std::array<std::uint32_t, pool_size>;

std::uint32_t fold(std::uint32_t value) { return value ^ (value >> 16); }

/// A hash whose key moves on with every call, so that equal words hash differently.
class RollingHash {
 public:
  RollingHash(std::uint32_t key, std::uint32_t step) : key_(key), step_(step) {}

  std::uint32_t operator()(std::uint32_t value) {
    value ^= key_;
    key_ *= step_;
    return fold(value * key_);
  }

 private:
  std::uint32_t key_;
  std::uint32_t step_;
};

Pool entropy_pool(std::span<const std::uint32_t> words) {
  RollingHash hash(0x43b0d7e5, 0x931e8875);
  const auto mix_into = [&](std::uint32_t& target, std::uint32_t word) {
    target = fold(0xca01f9ddU * target - 0x4973f715U * hash(word));
  };

  Pool pool{};
  for (std::size_t i = 0; i < pool_size; ++i) pool[i] = hash(i < words.size() ? words[i] : 0);
  for (std::size_t source = 0; source < pool_size; ++source) {
    for (std::size_t target = 0; target < pool_size; ++target) {
      if (target != source) mix_into(pool[target], pool[source]);
    }
  }
  for (const std::uint32_t word : words.subspan(std::min(words.size(), pool_size))) {
    for (std::uint32_t& target : pool) mix_into(target, word);
  }
  return pool;
}

/// Lemire's method: the high half of draw * n is uniform on [0, n), once the draws whose low half
/// is under 2^width mod n are rejected.
template <int width, class Next>
std::uint64_t scaled_draw(std::uint64_t n, Next next) {
  constexpr __uint128_t range = __uint128_t{1} << width;
  while (true) {
    const __uint128_t product = __uint128_t{next()} * n;
    const __uint128_t low = product % range;
    if (low >= n || low >= range % n) return static_cast<std::uint64_t>(product >> width);
  }
}

/// Uniform on [0, n). NumPy draws no more bits than it needs, and none at all for n = 1.
std::uint64_t next_below(Pcg64& bits, std::uint64_t n) {
  if (n == 1) return 0;
  if (n - 1 <= std::numeric_limits<std::uint32_t>::max()) {
    return scaled_draw<32>(n, [&] { return bits.next32(); });
  }
  return scaled_draw<64>(n, [&] { return bits.next64(); });
}

double next_fraction(Pcg64& bits) { return static_cast<double>(bits.next64() >> 11) * 0x1p-53; }

/// The last k entries of 0..n-1 after k steps of a Fisher-Yates shuffle. Only the entries that
/// have moved are stored.
std::vector<std::uint64_t> shuffled_tail(Pcg64& bits, std::uint64_t n, std::uint64_t k) {
  std::unordered_map<std::uint64_t, std::uint64_t> moved(k);
  const auto entry = [&](std::uint64_t index) {
    const auto found = moved.find(index);
    return found == moved.end() ? index : found->second;
  };

  std::vector<std::uint64_t> tail(k);
  for (std::uint64_t size = n; size > n - k; --size) {
    const std::uint64_t pick = next_below(bits, size);
    tail[size - 1 - (n - k)] = entry(pick);
    moved.insert_or_assign(pick, entry(size - 1));
  }
  return tail;
}

/// Floyd's sampling, then a shuffle, because Floyd's order is not uniform.
std::vector<std::uint64_t> floyd_sample(Pcg64& bits, std::uint64_t n, std::uint64_t k) {
  std::unordered_set<std::uint64_t> taken(k);
  std::vector<std::uint64_t> sample;
  sample.reserve(k);
  for (std::uint64_t last = n - k; last < n; ++last) {
    const std::uint64_t pick = next_below(bits, last + 1);
    sample.push_back(taken.contains(pick) ? last : pick);
    taken.insert(sample.back());
  }
  for (std::uint64_t size = k; size > 1; --size) {
    std::swap(sample[size - 1], sample[next_below(bits, size)]);
  }
  return sample;
}

}  // namespace

Pcg64::Pcg64(std::span<const std::uint32_t> seed_words) {
  const Pool pool = entropy_pool(seed_words);
  RollingHash hash(0x8b51f9dd, 0x58f38ded);
  const auto next128 = [&] {
    // The high 64 bits come first, but the low word of each 64.
    constexpr std::array shifts = {64, 96, 0, 32};
    __uint128_t value = 0;
    for (std::size_t i = 0; i < pool_size; ++i) value |= __uint128_t{hash(pool[i])} << shifts[i];
    return value;
  };
  const __uint128_t start = next128();
  increment_ = next128() << 1 | 1;
  state_ = (increment_ + start) * multiplier + increment_;
}

std::vector<std::uint32_t> seed_words(std::string_view decimal) {
  if (decimal.empty() || decimal.find_first_not_of("0123456789") != std::string_view::npos) {
    fail("The seed must be a non-negative decimal integer, not {}.", excerpt(decimal));
  }
  std::vector<std::uint32_t> words = {0};
  for (const char digit : decimal) {
    auto carry = static_cast<std::uint64_t>(digit - '0');
    for (std::uint32_t& word : words) {
      carry += std::uint64_t{word} * 10;
      word = static_cast<std::uint32_t>(carry);
      carry >>= 32;
    }
    if (carry != 0) words.push_back(static_cast<std::uint32_t>(carry));
  }
  return words;
}

// A high word of zero changes nothing: seeds are padded with zeros to four words.
NumpyGenerator::NumpyGenerator(std::uint64_t seed)
    : bits_(std::array{static_cast<std::uint32_t>(seed), static_cast<std::uint32_t>(seed >> 32)}) {}

NumpyGenerator::NumpyGenerator(std::span<const std::uint32_t> seed_words) : bits_(seed_words) {}

void NumpyGenerator::fill_normal(std::span<float> out) { ziggurat::fill(bits_, out); }

void NumpyGenerator::fill_normal(std::span<double> out) { ziggurat::fill(bits_, out); }

double NumpyGenerator::uniform(double low, double high) {
  return low + (high - low) * next_fraction(bits_);
}

std::uint64_t NumpyGenerator::integer(std::uint64_t low, std::uint64_t high) {
  return low + next_below(bits_, high - low);
}

double NumpyGenerator::laplace(double scale) {
  while (true) {
    const double u = next_fraction(bits_);
    if (u >= 0.5) return 0 - scale * std::log(2 - u - u);
    if (u > 0) return scale * std::log(u + u);
  }
}

std::vector<std::uint64_t> NumpyGenerator::choice_without_replacement(std::uint64_t n,
                                                                      std::uint64_t k) {
  if (k > n) {
    fail("Cannot choose {} different values out of {}.", k, n);
  }
  // NumPy's rule. The two methods give different samples, so it is part of the stream.
  return n > 10000 && k > n / 50 ? shuffled_tail(bits_, n, k) : floyd_sample(bits_, n, k);
}

}  // namespace shardwise
