#include "array/read_ahead.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "array/array_impl.hpp"
#include "array/packed.hpp"
#include "base/arithmetic.hpp"
#include "base/os/memory.hpp"

namespace shardwise {
namespace {

constexpr std::uint64_t most_passes = 8;
constexpr std::uint64_t smallest_stretch_bytes = 32 * MiB;
constexpr std::uint64_t reach_growth = 4;

class FewPasses final : public Derived {
 public:
  /// Nothing past `end` is read ahead.
  FewPasses(const Array& array, std::uint64_t end)
      : Derived(array.spec(), array),
        end_(end),
        length_(std::max(divide_up(all().end, most_passes),
                         divide_up(smallest_stretch_bytes, itemsize()))) {}

  using Derived::base_array;

  void read(std::span<const Piece> pieces, const Task& task) const override {
    if (task.stretches() == nullptr) return base().read(pieces, task);
    for (auto [range, out] : pieces) {
      while (!range.empty()) {
        Stretch* stretch = stretch_for(range, task);
        if (stretch == nullptr) {
          read_base(range, out, task);
          break;
        }
        const ElementRange part = intersect(range, stretch->range);
        std::memcpy(out, stretch->bytes.get() + (part.begin - stretch->range.begin) * itemsize(),
                    part.size() * itemsize());
        if (part.end == stretch->range.end) stretch->bytes.reset();
        out += part.size() * itemsize();
        range.begin = stretch->next = part.end;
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

  [[nodiscard]] std::optional<Array> relaxed(Leniency leniency) const override {
    return make_array<FewPasses>(relax(base_array(), leniency), end_);
  }

  void locate(ElementRange range, std::vector<Extent>& extents) const override {
    base().locate(range, extents);
  }

  void pack(Packer& out, ElementRange range) const override {
    base().pack(out.put(ArrayTag::read_ahead, range.end), range);
  }

 private:
  using Stretch = Stretches::Stretch;

  /// Such a view beneath this one reads ahead only within this read.
  void read_base(ElementRange range, std::byte* out, const Task& task) const {
    Stretches beneath;
    beneath.expect(range.size());
    base().read_one(range, out, task.with(beneath));
  }

  /// One that has the first of `wanted`. Null if they are better read by themselves.
  [[nodiscard]] Stretch* stretch_for(ElementRange wanted, const Task& task) const {
    Stretches& stretches = *task.stretches();
    Stretch* stretch = stretches.find(*this);
    std::uint64_t length = stretches.expected();
    if (stretch != nullptr) {
      if (stretch->bytes && stretch->range.begin <= wanted.begin &&
          wanted.begin < stretch->range.end)
        return stretch;
      stretch->bytes.reset();
      if (wanted.begin != stretch->next)
        stretch->reach =
            std::min(length_, reach_growth * std::max(stretch->reach, stretch->range.size()));
      stretch->next = wanted.end;
      length = std::max(length, stretch->reach);
    }
    const ElementRange range{wanted.begin,
                             std::min(end_, wanted.begin + std::min(length, length_))};
    if (range.end <= wanted.end) return nullptr;
    if (stretch == nullptr) stretch = &stretches.add(*this);
    auto bytes = os::allocate(range.size() * itemsize(), name());
    try {
      read_base(range, bytes.get(), task);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::invalid || !base().access(range).computed) throw;
      return nullptr;  // The element that failed may not be wanted.
    }
    stretch->range = range;
    stretch->bytes = std::move(bytes);
    return stretch;
  }

  std::uint64_t end_;
  std::uint64_t length_;
};

}  // namespace

Stretches::Stretch* Stretches::find(const Array::Impl& view) {
  if (held_[1].view == &view) std::swap(held_[0], held_[1]);
  return held_[0].view == &view ? held_.data() : nullptr;
}

Stretches::Stretch& Stretches::add(const Array::Impl& view) {
  if (held_[0].bytes || !held_[1].bytes) held_[1] = std::move(held_[0]);
  held_[0] = {};
  held_[0].view = &view;
  return held_[0];
}

Array in_few_passes(const Array& array) {
  if (array.spec().bytes() == 0) return array;
  return make_array<FewPasses>(array, array.impl().all().end);
}

const Array& without_read_ahead(const Array& array) {
  const auto* wrapper = dynamic_cast<const FewPasses*>(&array.impl());
  return wrapper != nullptr ? wrapper->base_array() : array;
}

Array unpack_read_ahead(Unpacker& in) {
  const auto end = in.get<std::uint64_t>();
  return make_array<FewPasses>(unpack_array(in), end);
}

}  // namespace shardwise
