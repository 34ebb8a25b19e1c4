// Deflate's dynamic blocks (RFC 1951, 3.2.7), for noisy data: it is nearly all literals, and those
// are decoded faster here than by ISA-L. Anything unusual is refused, and so left to ISA-L.
//
// A block's header gives the lengths of a small Huffman code, and in that code the lengths of the
// literal and distance codes. Compressors write complete codes, in which the sum of 2^-length is 1.
// Random bits almost never do so three times, which is how a block is recognised.

#include <array>
#include <vector>

#include "base/arithmetic.hpp"
#include "storage/inflater.hpp"

namespace shardwise {
namespace {

/// Several of zlib's blocks.
constexpr std::uint64_t input_bytes = 128 * KiB;
/// More than the longest header, and the 8 bytes that are loaded at its end.
constexpr std::uint64_t margin_bytes = 512;
constexpr std::size_t longest_match = 258;

struct Bits {
  const std::byte* bytes;
  std::uint64_t at;

  /// At least 57 bits.
  [[nodiscard]] std::uint64_t peek() const {
    return load_little_endian<std::uint64_t>(bytes + at / 8) >> (at % 8);
  }
  unsigned take(unsigned count) {
    const auto value = static_cast<unsigned>(peek()) & ((1U << count) - 1);
    at += count;
    return value;
  }
};

template <unsigned table_bits>
struct Code {
  static constexpr unsigned mask = (1U << table_bits) - 1;
  static constexpr std::uint16_t too_long = 0xFFFF;

  /// False unless the code is complete.
  bool build(std::span<const std::uint8_t> lengths) {
    counts = {};
    for (const unsigned length : lengths) ++counts[length];
    std::array<unsigned, 17> rank{};
    unsigned sum = 0;
    for (unsigned length = 1; length < 16; ++length) {
      rank[length + 1] = rank[length] + counts[length];
      sum = 2 * sum + counts[length];
    }
    if (sum != 1U << 15) return false;
    for (unsigned symbol = 0; symbol < lengths.size(); ++symbol) {
      if (lengths[symbol] != 0) sorted[rank[lengths[symbol]]++] = symbol;
    }
    // Codes arrive first bit first, so `code` counts with its bits reversed.
    table[0] = too_long;
    for (unsigned length = 1, code = 0, i = 0; length <= table_bits; ++length) {
      const unsigned half = 1U << (length - 1);
      std::copy_n(table.begin(), half, table.begin() + half);
      for (; i < rank[length]; ++i) {
        table[code] = sorted[i] << 6 | length;
        const unsigned carry = std::bit_floor(code ^ (2 * half - 1));
        code = (code & (carry - 1)) | carry;
      }
    }
    return true;
  }

  unsigned take(Bits& bits) const {
    if (const unsigned entry = table[bits.peek() & mask]; entry != too_long) {
      bits.at += entry % 64;
      return entry / 64;
    }
    for (unsigned length = 1, rank = 0, shorter = 0;; ++length) {
      rank = 2 * rank + bits.take(1);
      if (rank < counts[length]) return sorted[shorter + rank];
      rank -= counts[length];
      shorter += counts[length];
    }
  }

  std::array<std::uint16_t, mask + 1> table;  ///< 64 * symbol + length
  std::array<std::uint16_t, 16> counts;       ///< Of each length.
  std::array<std::uint16_t, 286> sorted;      ///< The symbols, by length.
};

struct Block {
  bool read_header(Bits& bits) {
    constexpr std::array order{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
    if (bits.take(3) != 4) return false;
    const unsigned split = 257 + bits.take(5);
    const unsigned total = split + 1 + bits.take(5);
    if (split > 286 || total - split > 30) return false;
    std::array<std::uint8_t, order.size()> small_lengths{};
    for (const int i : std::span(order).first(4 + bits.take(4))) small_lengths[i] = bits.take(3);
    Code<7> small;
    if (!small.build(small_lengths)) return false;

    std::array<std::uint8_t, 286 + 30> lengths{};
    for (unsigned done = 0, repeat = 0; done < total; done += repeat) {
      const unsigned symbol = small.take(bits);
      repeat = 1;
      if (symbol >= 16) repeat = symbol == 18 ? 11 + bits.take(7) : 3 + bits.take(symbol - 14);
      if (done + repeat > total || (symbol == 16 && done == 0)) return false;
      if (symbol <= 16)
        std::fill_n(&lengths[done], repeat, symbol < 16 ? symbol : lengths[done - 1]);
    }
    return literals.build({lengths.data(), split}) &&
           distances.build({&lengths[split], total - split});
  }

  /// Decodes until the block ends, which gives true, or until either end is passed.
  bool decode(Bits& position, std::uint64_t end_bit, std::byte*& next, const std::byte* end) const {
    // Copies, since a store of a byte might change anything that has an address.
    Bits bits = position;
    std::byte* out = next;
    unsigned symbol = 0;
    for (std::uint64_t word = bits.peek(); symbol != 256 && bits.at < end_bit && out < end;) {
      int run = 0;
      for (; run < 4; ++run) {
        const unsigned entry = literals.table[word & literals.mask];
        if (entry >= 256 * 64) break;
        *out++ = static_cast<std::byte>(entry / 64);
        // Loading one symbol early hides the wait, and leaves 57 - 11 bits for the next four.
        word = (run == 3 ? bits.peek() : word) >> (entry % 64);
        bits.at += entry % 64;
      }
      if (run == 4) continue;
      symbol = literals.take(bits);
      if (symbol < 256) *out++ = static_cast<std::byte>(symbol);
      if (symbol > 256) {
        const unsigned length = symbol == 285 ? longest_match : 3 + widen<4>(symbol - 257, bits);
        const std::byte* from = out - 1 - widen<2>(distances.take(bits), bits);
        for (unsigned i = 0; i < length; ++i) *out++ = from[i];
      }
      word = bits.peek();
    }
    position = bits;
    next = out;
    return symbol == 256;
  }

  /// Lengths and distances are like floats: each `group` of symbols takes one more extra bit.
  template <unsigned group>
  static unsigned widen(unsigned symbol, Bits& bits) {
    if (symbol < group) return symbol;
    const unsigned extra = symbol / group - 1;
    return ((group + symbol % group) << extra) + bits.take(extra);
  }

  Code<11> literals;
  Code<8> distances;
};

/// Some of the stream.
struct Input {
  /// Reads on if fewer than `margin_bytes` are left. False if the stream itself has so few.
  bool fill(const Source& compressed, const Task& task) {
    if (bits.at < end_bit) return true;
    start += bits.at / 8;
    if (start + margin_bytes + 1 >= compressed.size()) return false;
    bytes.resize(std::min(input_bytes, compressed.size() - start));
    compressed.read_at(start, bytes, task);
    bits = {bytes.data(), bits.at % 8};
    end_bit = 8 * (bytes.size() - margin_bytes);
    return true;
  }

  Bits bits;
  std::uint64_t start = 0;
  std::uint64_t end_bit = 0;
  std::vector<std::byte> bytes{};
};

}  // namespace

std::optional<std::uint64_t> guess_block(const Source& compressed, std::uint64_t from,
                                         const Task& task) {
  Input input{{nullptr, 8 * from}};
  if (!input.fill(compressed, task)) return std::nullopt;
  Block block;
  for (Bits& bits = input.bits; bits.at < input.end_bit; bits.at += 32) {
    // The bits 0, 0, 1 say that a block is not the last, and is dynamic.
    const std::uint64_t word = bits.peek();
    for (auto starts = static_cast<std::uint32_t>(~word & ~word >> 1 & word >> 2); starts != 0;
         starts &= starts - 1) {
      const std::uint64_t bit = bits.at + std::countr_zero(starts);
      if (Bits header{bits.bytes, bit}; block.read_header(header)) return 8 * from + bit;
    }
  }
  return std::nullopt;
}

Boundary inflate_blocks(const Source& compressed, std::span<std::byte> out, Boundary at,
                        Boundary stop, const Task& task) {
  Input input{{nullptr, at.bit}};
  Block block;
  std::byte* next = out.data() + at.offset;
  const std::byte* end = out.data() + out.size() - (4 + longest_match);
  while (at.bit < stop.bit && at.offset < stop.offset) {
    if (!input.fill(compressed, task) || !block.read_header(input.bits)) return at;
    while (!block.decode(input.bits, input.end_bit, next, end)) {
      if (next >= end || !input.fill(compressed, task)) return at;
    }
    at = {8 * input.start + input.bits.at, static_cast<std::size_t>(next - out.data())};
  }
  return at;
}

}  // namespace shardwise
