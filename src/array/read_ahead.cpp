#include "array/read_ahead.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>
#include <optional>

#include "array/array_impl.hpp"
#include "array/packed.hpp"
#include "base/arithmetic.hpp"
#include "base/os/fork_safe_mutex.hpp"
#include "base/os/memory.hpp"

namespace shardwise {
namespace {

constexpr std::uint64_t most_passes = 8;
constexpr std::uint64_t smallest_stretch_bytes = 32 * MiB;

class FewPasses final : public Derived {
 public:
  /// Nothing past `end` is read ahead.
  FewPasses(const Array& array, std::uint64_t end)
      : Derived(array.spec(), array),
        end_(end),
        length_(std::max(divide_up(all().end, most_passes),
                         divide_up(smallest_stretch_bytes, itemsize()))) {}

  void read(std::span<const Piece> pieces, const Task& task) const override {
    for (auto [range, out] : pieces) {
      while (!range.empty()) {
        const auto stretch = stretch_for(range, task);
        if (!stretch) {
          base().read_one(range, out, task);
          break;
        }
        const ElementRange part = intersect(range, stretch->range);
        std::memcpy(out, stretch->bytes.get() + (part.begin - stretch->range.begin) * itemsize(),
                    part.size() * itemsize());
        if (part.end == stretch->range.end) hold(nullptr);
        out += part.size() * itemsize();
        range.begin = part.end;
      }
    }
  }

  [[nodiscard]] Access access(ElementRange range) const override {
    Access access = base().access(range);
    access.sequential = {range};
    access.batch_rows = spec().rows();  // So that a load is one read, which needs no copy.
    access.latency.wants_order = true;
    return access;
  }

  [[nodiscard]] std::optional<Array> narrowed(std::span<const Positions> axes) const override {
    return base().narrowed(axes);
  }

  void locate(ElementRange range, std::vector<Extent>& extents) const override {
    base().locate(range, extents);
  }

  void pack(Packer& out, ElementRange range) const override {
    base().pack(out.put(ArrayTag::read_ahead, range.end), range);
  }

 private:
  struct Stretch {
    ElementRange range;
    std::shared_ptr<std::byte> bytes;
  };

  /// One that has the first of `wanted`. Null if they are better read by themselves.
  [[nodiscard]] std::shared_ptr<const Stretch> stretch_for(ElementRange wanted,
                                                           const Task& task) const {
    {
      const std::lock_guard lock(os::fork_safe_mutex<FewPasses>());
      if (held_ && held_->range.begin <= wanted.begin && wanted.begin < held_->range.end)
        return held_;
    }
    const ElementRange range{wanted.begin, std::min(end_, wanted.begin + length_)};
    if (range.end <= wanted.end) return nullptr;
    hold(nullptr);
    auto stretch = std::make_shared<const Stretch>(
        Stretch{range, os::allocate(range.size() * itemsize(), name())});
    try {
      base().read_one(range, stretch->bytes.get(), task);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::invalid || !base().access(range).computed) throw;
      return nullptr;  // The element that failed may not be wanted.
    }
    hold(stretch);
    return stretch;
  }

  void hold(std::shared_ptr<const Stretch> stretch) const {
    const std::lock_guard lock(os::fork_safe_mutex<FewPasses>());
    held_.swap(stretch);
  }

  std::uint64_t end_;
  std::uint64_t length_;
  mutable std::shared_ptr<const Stretch> held_;
};

}  // namespace

Array in_few_passes(const Array& array) {
  if (array.spec().bytes() == 0) return array;
  return make_array<FewPasses>(array, array.impl().all().end);
}

Array unpack_read_ahead(Unpacker& in) {
  const auto end = in.get<std::uint64_t>();
  return make_array<FewPasses>(unpack_array(in), end);
}

}  // namespace shardwise
