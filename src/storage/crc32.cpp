// Without AVX-512, ISA-L's carry-less multiplications take about as long as reading the bytes from
// the page cache. Most of that work can be done by XOR alone. The CRC's polynomial divides
//
//     x^300 + x^155 + x^117 + x^89 + 1,
//
// and since squaring is linear over GF(2), it also divides the same in x^256. So a 32-byte word can
// be cleared, and the CRC kept, by adding it to the words 145, 183, 211 and 300 places later. That
// leaves only the last 300 words for ISA-L.

#include "storage/crc32.hpp"

#include <isa-l/crc.h>

#include <array>
#include <cstring>

namespace shardwise {
namespace {

std::uint32_t crc_by_isal(std::uint32_t crc, std::span<const std::byte> bytes) {
  return crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

#if defined(__x86_64__)

struct alignas(32) CrcWord {
  std::uint64_t bits __attribute__((vector_size(32)));
};

constexpr std::size_t crc_round_words = 300;
using CrcRound = std::array<CrcWord, crc_round_words>;

/// Places `Begin` to `End` of a round take their input, and what is added to them by the words at
/// these distances from them in `ring`.
template <std::ptrdiff_t Begin, std::ptrdiff_t End, std::ptrdiff_t... Distances>
__attribute__((target("avx2"))) void add_words(const std::byte* input, const CrcWord* ring,
                                               CrcWord* out) {
#pragma GCC unroll 4
  for (std::ptrdiff_t i = Begin; i < End; ++i) {
    decltype(CrcWord::bits) word;
    std::memcpy(&word, input + i * std::ptrdiff_t{sizeof word}, sizeof word);
    out[i].bits = (word ^ ... ^ ring[i + Distances].bits);
  }
}

std::uint32_t crc_by_xor(std::uint32_t crc, std::span<const std::byte> bytes) {
  // The last 300 words that were cleared. A place that this round has not reached has the last
  // round's word. The CRC so far is added to the first bytes, as if by the word 300 places before.
  CrcRound ring{};
  ring[0].bits[0] = ~crc;
  CrcWord* const words = ring.data();
  for (; bytes.size() >= 2 * sizeof ring; bytes = bytes.subspan(sizeof ring)) {
    add_words<0, 145, 0, 155, 117, 89>(bytes.data(), words, words);
    add_words<145, 183, 0, -145, 117, 89>(bytes.data(), words, words);
    add_words<183, 211, 0, -145, -183, 89>(bytes.data(), words, words);
    add_words<211, 300, 0, -145, -183, -211>(bytes.data(), words, words);
  }
  // These are not cleared, so they take only what the round before adds.
  add_words<0, 145, 0, 155, 117, 89>(bytes.data(), words, words);
  add_words<145, 183, 0, 117, 89>(bytes.data(), words, words);
  add_words<183, 211, 0, 89>(bytes.data(), words, words);
  add_words<211, 300, 0>(bytes.data(), words, words);
  return crc_by_isal(crc_by_isal(~0U, std::as_bytes(std::span(ring))), bytes.subspan(sizeof ring));
}

#endif

}  // namespace

std::uint32_t extend_crc32(std::uint32_t crc, std::span<const std::byte> bytes) {
#if defined(__x86_64__)
  if (bytes.size() >= 4 * sizeof(CrcRound) && __builtin_cpu_supports("avx2") &&
      !(__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("vpclmulqdq"))) {
    return crc_by_xor(crc, bytes);
  }
#endif
  return crc_by_isal(crc, bytes);
}

}  // namespace shardwise
