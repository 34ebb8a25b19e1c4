#include "verbs/writer/appender.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/os/workers.hpp"
#include "formats/npy.hpp"
#include "formats/shard_names.hpp"
#include "shardwise/open.hpp"
#include "verbs/digester.hpp"
#include "verbs/tiles.hpp"

namespace shardwise {

Appender::Appender(Growth& growth, std::size_t index, os::Journal& journal,
                   std::uint64_t shard_bytes, const Execution& execution)
    : growth_(growth),
      index_(index),
      journal_(journal),
      shard_bytes_(shard_bytes),
      to_canonical_(parse_stored_type(array().manifest.spec.dtype.name()).to_canonical),
      first_changed_(array().kept) {
  if (array().kept > 0) resume(execution);
}

void Appender::resume(const Execution& execution) {
  Manifest& manifest = array().manifest;
  const std::string home = growth_.home_of(array().name);
  const Array saved = open(home, {.execution = execution, .verify = false});
  if (manifest.checksums.empty()) {  // Release 0.1.0 recorded none, so all is read once.
    Digester digester(manifest.spec, manifest.cuts);
    digester.add_array(saved, 0, execution);
    manifest.checksums = digester.checksums();
  }
  os::as_task(execution, "resuming",
              [&](const Task& task) { digest_ = RunningDigest(saved, manifest, task); });
  if (digest_.digest(manifest.spec) == manifest.digest) return;
  fail_on(ErrorKind::damaged, home,
          "does not have the digest that {} records, so it is not extended.\n`shardwise read` says "
          "what is damaged.",
          manifest_name);
}

void Appender::begin_shard() {
  end_writes();
  Manifest& manifest = array().manifest;
  const std::size_t file = manifest.files.size();
  require_shard_count(file + 1);
  const std::uint64_t number =
      file == 0 ? 0 : shard_number(manifest.files.back().name).value_or(file) + 1;
  manifest.files.push_back({shard_name(number), 0});
  manifest.checksums.push_back(0);
  manifest.cuts.push_back(manifest.cuts.back());
  digest_.begin_shard();

  // Ending at a multiple of the alignment spares `map` a copied page.
  const std::uint64_t row_bytes = manifest.spec.row_elements() * manifest.spec.dtype.itemsize();
  const std::uint64_t unit = shard_alignment / std::gcd(shard_alignment, row_bytes);
  const std::uint64_t start = manifest.spec.rows();
  room_ =
      row_bytes == 0 ? max_size : std::clamp<std::uint64_t>(shard_bytes_ / row_bytes, 1, max_size);
  if (unit <= room_) room_ = round_down(start + room_, unit) - start;

  file_ = growth_.hidden_name(index_, file);
  offset_ = array().header_size(file);
  ArraySpec empty = manifest.spec;
  empty.shape.front() = 0;
  journal_.create(file_, make_npy_header(empty, {offset_, 0}));
}

void Appender::append(const Array& rows, const Task& task) {
  const Array::Impl& source = rows.impl();
  Manifest& manifest = array().manifest;
  if (manifest.files.empty()) begin_shard();
  const std::uint64_t width = source.itemsize() == 0 ? 0 : source.row_elements();
  // What is in memory is hashed and written while it is in the cache.
  const std::uint64_t step = divide_up(source.data() != nullptr ? MiB : 8 * MiB,
                                       std::max<std::size_t>(1, source.itemsize()));
  for (std::uint64_t row = 0; row < rows.spec().rows();) {
    if (room_ == 0) begin_shard();
    const std::uint64_t count = std::min(room_, rows.spec().rows() - row);
    const std::uint64_t end = (row + count) * width;
    for (std::uint64_t at = row * width; at < end; at += step) {
      task.checkpoint();
      add(Tile(source, {at, std::min(end, at + step)}, task).bytes());
    }
    manifest.files.back().rows += count;
    manifest.spec.shape.front() = checked_add(manifest.spec.rows(), count);
    manifest.cuts.back() = manifest.spec.bytes();
    room_ -= count;
    row += count;
  }
}

void Appender::add(std::span<const std::byte> bytes) {
  constexpr std::size_t worth_a_write = 256 * KiB;
  const std::size_t itemsize = array().manifest.spec.dtype.itemsize();
  digest_.add(CanonicalBytes(to_canonical_, bytes, itemsize).bytes());
  if (waiting_.size() + bytes.size() > worth_a_write) {
    write(waiting_);
    waiting_.clear();
  }
  if (bytes.size() >= worth_a_write / 2 && waiting_.empty()) {
    write(bytes);
  } else {
    waiting_.insert(waiting_.end(), bytes.begin(), bytes.end());
  }
}

void Appender::write(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  journal_.write(file_, offset_, bytes);
  offset_ += bytes.size();
}

void Appender::end_writes() {
  if (file_.empty()) return;
  write(waiting_);
  waiting_.clear();
  array().manifest.checksums.back() = digest_.checksum();
}

std::size_t Appender::flush() {
  end_writes();
  Manifest& manifest = array().manifest;
  manifest.digest = digest_.digest(manifest.spec);
  return std::exchange(first_changed_, manifest.files.size() - (file_.empty() ? 0 : 1));
}

}  // namespace shardwise
