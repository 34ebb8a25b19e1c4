#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "random/philox_fill.hpp"
#include "tools/corpus/synth/draws.hpp"

namespace shardwise::corpus {

/// What a row's draws are for. The first three are the values of `Family`.
enum class Purpose : std::uint8_t { gp, spikes, tsi, scale_factor };

/// The draws of one row of a frozen recipe. The key is the seed, and the counter is
///
///   word 0: purpose (top 2 bits), stream (10 bits), block (20 bits)
///   word 1: shard
///   words 2 and 3: row
///
/// so no two draws share their bits. Stream 0 serves single draws, 64 bits each, in turn. Every
/// call of `normal` or `laplace` takes the next whole stream.
class PhiloxDraws final : public Draws {
 public:
  PhiloxDraws(std::uint64_t seed, std::uint32_t shard, std::uint64_t row, Purpose purpose);

  double uniform(double low, double high) override;
  std::uint64_t integer(std::uint64_t low, std::uint64_t high) override;
  std::vector<std::uint64_t> choose(std::uint64_t limit, std::uint64_t count) override;
  void normal(double scale, std::span<double> out) override;
  void laplace(double scale, std::span<double> out) override;

  void exp(std::span<double> values) const override;
  void log(std::span<double> values) const override;
  void sin(std::span<double> values) const override;

 private:
  std::uint64_t next_bits();
  PhiloxStream next_stream(std::uint64_t draws);

  PhiloxStream origin_;
  std::uint32_t singles_drawn_ = 0;
  std::uint32_t last_stream_ = 0;
};

}  // namespace shardwise::corpus
