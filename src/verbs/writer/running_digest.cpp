#include "verbs/writer/running_digest.hpp"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.hpp"
#include "verbs/tiles.hpp"

namespace shardwise {
namespace {

std::vector<std::byte> read_hashed_block(const Array& array, std::uint64_t block,
                                         const Task& task) {
  const std::size_t itemsize = array.impl().itemsize();
  const std::uint64_t begin = block * hash_block_bytes;
  const std::uint64_t end = std::min(begin + hash_block_bytes, array.spec().bytes());
  const Tile tile(array.impl(), {begin / itemsize, divide_up(end, itemsize)}, task);
  const CanonicalBytes canonical(parse_stored_type(array.spec().dtype.name()).to_canonical,
                                 tile.bytes(), itemsize);
  const auto bytes = canonical.bytes().subspan(begin % itemsize, end - begin);
  return {bytes.begin(), bytes.end()};
}

}  // namespace

RunningDigest::RunningDigest(const Array& saved, const Manifest& manifest, const Task& task)
    : blocks_(manifest.cuts.back() / hash_block_bytes),
      sum_(std::accumulate(manifest.checksums.begin(), manifest.checksums.end(), Uint128{0})) {
  const auto& cuts = manifest.cuts;
  for (auto cut = cuts.begin(); cut != cuts.end();) {
    if (*cut % hash_block_bytes == 0) {
      ++cut;
      continue;
    }
    task.checkpoint();
    const std::uint64_t block = *cut / hash_block_bytes;
    std::vector<std::byte> bytes = read_hashed_block(saved, block, task);
    std::size_t done = 0;
    const auto take_piece = [&](std::size_t end) {
      if (end > done) sum_ -= leaf(block, std::span(bytes).subspan(done, end - done));
      done = end;
    };
    for (; cut != cuts.end() && *cut / hash_block_bytes == block; ++cut)
      take_piece(*cut % hash_block_bytes);
    take_piece(bytes.size());
    if (block < blocks_) {
      sum_ += leaf(block, bytes);
    } else {
      open_ = std::move(bytes);
    }
  }
  begin_shard();
}

void RunningDigest::add(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    auto block = bytes.first(std::min<std::size_t>(bytes.size(), hash_block_bytes - open_.size()));
    bytes = bytes.subspan(block.size());
    if (block.size() < hash_block_bytes) {
      open_.insert(open_.end(), block.begin(), block.end());
      if (open_.size() < hash_block_bytes) return;
      block = open_;
    }
    const Uint128 whole = leaf(blocks_, block);
    sum_ += whole;
    shard_sum_ += shard_start_ == 0 ? whole : open_leaf(shard_start_);
    ++blocks_;
    open_.clear();
    shard_start_ = 0;
  }
}

void RunningDigest::begin_shard() {
  shard_sum_ = 0;
  shard_start_ = open_.size();
}

Uint128 RunningDigest::open_leaf(std::size_t start) const {
  return start < open_.size() ? leaf(blocks_, std::span(open_).subspan(start)) : 0;
}

Uint128 RunningDigest::checksum() const { return shard_sum_ + open_leaf(shard_start_); }

std::string RunningDigest::digest(const ArraySpec& spec) const {
  return digest_from_sum(spec, sum_ + open_leaf(0));
}

}  // namespace shardwise
