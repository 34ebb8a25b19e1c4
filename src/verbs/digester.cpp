#include "verbs/digester.hpp"
#include <algorithm>
#include <cstring>
#include <deque>
#include <stdexcept>
#include "array/array_impl.hpp"
#include "base/packing.hpp"
#include "base/text.hpp"
#include "shardwise/digest.hpp"
#include "verbs/tiles.hpp"

namespace shardwise {

Digester::Digester(ArraySpec spec, std::vector<std::uint64_t> cuts)
    : spec_(std::move(spec)),
      size_(spec_.bytes()),
      to_canonical_(parse_stored_type(spec_.dtype.name()).to_canonical),
      cuts_(std::move(cuts)),
      checksums_(cuts_.empty() ? 0 : cuts_.size() - 1) {}

void Digester::add(ElementRange range, std::span<const std::byte> bytes) {
  const std::size_t itemsize = spec_.dtype.itemsize();
  add_canonical(range.begin * itemsize, CanonicalBytes(to_canonical_, bytes, itemsize).bytes());
}

Digester::Sum Digester::hash_block(std::uint64_t index, std::span<const std::byte> bytes) {
  const Sum whole = leaf(index, bytes);
  if (cuts_.empty()) return whole;
  const std::uint64_t begin = index * block_size;
  const std::uint64_t end = begin + bytes.size();
  for (auto cut = std::ranges::upper_bound(cuts_, begin) - 1; *cut < end; ++cut) {
    const std::uint64_t from = std::max(begin, cut[0]);
    const auto part = bytes.subspan(from - begin, std::min(end, cut[1]) - from);
    if (part.empty()) continue;
    const Sum sum = part.size() == bytes.size() ? whole : leaf(index, part);
    const std::lock_guard lock(mutex_);
    checksums_[static_cast<std::size_t>(cut - cuts_.begin())] += sum;
  }
  return whole;
}

void Digester::add_canonical(std::uint64_t offset, std::span<const std::byte> bytes) {
  Sum sum = 0;
  for (std::uint64_t done = 0; done < bytes.size();) {
    const std::uint64_t at = offset + done;
    const std::uint64_t size_of_block = std::min(block_size, size_ - (at - at % block_size));
    const auto part =
        bytes.subspan(done, std::min(bytes.size() - done, size_of_block - at % block_size));
    sum += part.size() == size_of_block ? hash_block(at / block_size, part)
                                        : add_to_open_block(at, part, size_of_block);
    done += part.size();
  }
  const std::lock_guard lock(mutex_);
  sum_ += sum;
  added_ += bytes.size();
}

Digester::Sum Digester::add_to_open_block(std::uint64_t offset, std::span<const std::byte> bytes,
                                          std::uint64_t size_of_block) {
  const std::uint64_t index = offset / block_size;
  std::unique_lock lock(mutex_);
  OpenBlock& block = open_blocks_[index];
  block.bytes.resize(size_of_block);
  std::memcpy(&block.bytes[offset % block_size], bytes.data(), bytes.size());
  block.filled += bytes.size();
  if (block.filled < size_of_block) return 0;
  const auto whole = open_blocks_.extract(index);
  lock.unlock();
  return hash_block(index, whole.mapped().bytes);
}

void Digester::add_array(const Array& part, std::uint64_t start, const Execution& execution) {
  const Array::Impl& source = part.impl();
  for_each_tile(source.spec(), source.access(source.all()), streaming_tiles, execution, "digesting",
                [&](ElementRange range, const Task& task) {
                  add({start + range.begin, start + range.end}, Tile(source, range, task).bytes());
                });
}

std::string Digester::pack() const {
  Packer out;
  out.put(sum_, added_, checksums_);
  for (const auto& [index, block] : open_blocks_) out.put(index, block.bytes, block.filled);
  return out.take();
}

void Digester::merge(std::string_view packed) {
  Unpacker in(packed);
  sum_ += in.get<Sum>();
  added_ += in.get<std::uint64_t>();
  std::ranges::transform(checksums_, in.get<std::vector<Sum>>(), checksums_.begin(), std::plus());
  while (!in.at_end()) {
    const auto index = in.get<std::uint64_t>();
    const auto bytes = in.get<std::vector<std::byte>>();
    OpenBlock& block = open_blocks_[index];
    // Each has zeros wherever the other has bytes.
    block.bytes.resize(bytes.size());
    std::ranges::transform(block.bytes, bytes, block.bytes.begin(), std::bit_or());
    block.filled += in.get<std::uint64_t>();
    if (block.filled < bytes.size()) continue;
    sum_ += hash_block(index, block.bytes);
    open_blocks_.erase(index);
  }
}

std::string Digester::finish() const {
  if (added_ != size_ || !open_blocks_.empty()) {
    throw std::logic_error("a digest did not see every element exactly once");
  }
  return digest_from_sum(spec_, sum_);
}

std::string digest(const Array& array, const Execution& execution) {
  Digester digester(array.spec());
  digester.add_array(array, 0, execution);
  return digester.finish();
}

std::string digest_of_set(std::span<const ArrayInfo> arrays) {
  if (arrays.size() == 1) return arrays.front().digest;
  std::vector<std::pair<std::string_view, std::string_view>> sorted;
  sorted.reserve(arrays.size());
  for (const ArrayInfo& array : arrays) sorted.emplace_back(array.name, array.digest);
  std::ranges::sort(sorted);
  std::string text;
  for (const auto& [name, own] : sorted) text += fmt::format("{}:{}={}\n", name.size(), name, own);
  return "xxh128-set-v1:" + to_hex(simd::xxh3(text.data(), text.size()));
}

void require_arrays(const ArraySet& set) {
  if (!set.names().empty()) return;
  set.require_complete();
  if (set.left_out().empty()) fail_on(set.label(), "holds no arrays.");
  fail_on(set.label(), "has no array that is not left out. The first is {}: {}.",
          excerpt(set.left_out().front().name), set.left_out().front().reason);
}

SetDigest digest(const ArraySet& set, const Execution& execution) {
  require_arrays(set);
  const std::vector<Array> arrays = set.arrays(execution);
  std::deque<Digester> digesters;
  for (const Array& array : arrays) digesters.emplace_back(array.spec());
  for_each_tile(costs_of(arrays), streaming_tiles, execution, "digesting",
                [&](std::size_t i, ElementRange range, const Task& task) {
                  digesters[i].add(range, Tile(arrays[i].impl(), range, task).bytes());
                });
  SetDigest result;
  for (std::size_t i = 0; i < arrays.size(); ++i)
    result.arrays.push_back({set.names()[i], arrays[i].spec(), digesters[i].finish()});
  result.digest = digest_of_set(result.arrays);
  return result;
}

}  // namespace shardwise
