#include "storage/inflate.hpp"

#include <zlib.h>

#include <random>

#include "base/os/workers.hpp"
#include "storage/memory_source.hpp"
#include "support.hpp"

namespace shardwise::test {
namespace {

using Bytes = std::vector<std::byte>;
constexpr std::size_t data_bytes = 6 * MiB;

template <class T, class Distribution>
Bytes drawn(Distribution distribution, std::size_t size = data_bytes) {
  std::minstd_rand engine;
  Bytes bytes(size);
  for (std::size_t at = 0; at < size; at += sizeof(T)) {
    const auto value = static_cast<T>(distribution(engine));
    std::memcpy(&bytes[at], &value, sizeof value);
  }
  return bytes;
}

const Bytes& floats() {
  static const Bytes bytes = drawn<float>(std::normal_distribution<float>());
  return bytes;
}

Bytes deflated(const Bytes& data, int level = 6, int strategy = Z_DEFAULT_STRATEGY) {
  z_stream stream{};
  deflateInit2(&stream, level, Z_DEFLATED, -15, 8, strategy);
  Bytes out(2 * data.size());
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<std::byte*>(data.data()));
  stream.avail_in = data.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

const Bytes& deflated_floats() {
  static const Bytes bytes = deflated(floats());
  return bytes;
}

std::shared_ptr<const Source> member_of(const Bytes& stream) {
  return inflate(std::make_shared<MemorySource>("member", stream), data_bytes);
}

Bytes inflated(const Bytes& stream) {
  Bytes out(data_bytes);
  member_of(stream)->read_at(0, out);
  return out;
}

TEST(Inflate, GivesBackWhatZlibTookAtAnyLevel) {
  for (const int level : {0, 1, 6}) EXPECT_TRUE(inflated(deflated(floats(), level)) == floats());
  EXPECT_TRUE(inflated(deflated(floats(), 6, Z_FIXED)) == floats());
}

TEST(Inflate, ReadsForwardsAndBackwards) {
  const auto source = member_of(deflated_floats());
  for (const std::size_t at : {3 * MiB + 1, 5 * MiB, std::size_t{7}}) {
    Bytes out(1000);
    source->read_at(at, out);
    EXPECT_TRUE(std::ranges::equal(out, std::span(floats()).subspan(at, out.size()))) << at;
  }
}

TEST(Inflate, NamesDamage) {
  Bytes stream = deflated_floats();
  stream.resize(MiB);
  EXPECT_THAT([&] { inflated(stream); }, fails_with("it expands to"));
  stream[0] |= std::byte{6};  // There is no block of type 3.
  EXPECT_THAT([&] { inflated(stream); }, fails_with("not a valid deflate stream"));
}

TEST(Inflate, CanBeCancelled) {
  const auto source = member_of(deflated_floats());
  Bytes out(data_bytes);
  const Execution execution{1, [](const Progress&) { fail("cancelled."); }};
  const auto read_for_ever = [&](const Task& task) {
    for (;;) source->read_at(0, out, task);
  };
  EXPECT_THAT([&] { os::as_task(execution, "", read_for_ever); }, fails_with("cancelled"));
}

}  // namespace
}  // namespace shardwise::test
