#include "array/capped.hpp"

#include <cmath>
#include <cstring>

#include "array/array_impl.hpp"
#include "array/packed.hpp"
#include "base/os/memory.hpp"
#include "shardwise/views.hpp"

namespace shardwise {
namespace {

class Capped final : public Array::Impl {
 public:
  Capped(const Array& values, const Array& gauge, double cap)
      : Impl(values.spec()),
        values_(values),
        gauge_(cast(gauge, Scalar::float64, Overflow::allow)),
        cap_(cap) {}

  void read(std::span<const Piece> pieces, const Task& task) const override {
    for (const auto [range, out] : pieces) {
      if (cap_ == 0) {
        std::memset(out, 0, range.size() * itemsize());
        continue;
      }
      const os::Scratch scratch(range.size() * sizeof(double));
      values_.impl().read_one(range, out, task);
      gauge_.impl().read_one(range, scratch.data(), task);
      const auto* sizes = reinterpret_cast<const double*>(scratch.data());
      for (std::size_t i = 0; i < range.size(); ++i) {
        if (std::isless(std::abs(sizes[i]), cap_)) continue;
        std::memset(out + i * itemsize(), 0, itemsize());
      }
    }
  }

  [[nodiscard]] std::string name() const override { return values_.impl().name(); }

  [[nodiscard]] Access access(ElementRange range) const override {
    if (cap_ == 0) return {};
    return combine(values_.impl().access(range), gauge_.impl().access(range));
  }

  void find_checks(ElementRange range, std::vector<CheckedRange>& found) const override {
    if (cap_ == 0) return;
    values_.impl().find_checks(range, found);
    gauge_.impl().find_checks(range, found);
  }

  void pack(Packer& out, ElementRange range) const override {
    values_.impl().pack(out.put(ArrayTag::capped, cap_), range);
    gauge_.impl().pack(out, range);
  }

 private:
  Array values_;
  Array gauge_;
  double cap_;
};

}  // namespace

Array capped(const Array& values, const Array& gauge, double cap) {
  return make_array<Capped>(values, gauge, cap);
}

Array unpack_capped(Unpacker& in) {
  const auto cap = in.get<double>();
  const Array values = unpack_array(in);
  return capped(values, unpack_array(in), cap);
}

}  // namespace shardwise
