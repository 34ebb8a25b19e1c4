#include <cstring>

#include "array/array_impl.hpp"
#include "base/fail.hpp"
#include "shardwise/views.hpp"

namespace shardwise {
namespace {

class MemoryArray final : public Array::Impl {
 public:
  MemoryArray(const void* data, ArraySpec spec, std::shared_ptr<const void> owner)
      : Impl(std::move(spec)),
        data_(static_cast<const std::byte*>(data)),
        owner_(std::move(owner)) {}

  void read(std::span<const Piece> pieces, const Task& /*task*/) const override {
    for (const auto& [range, out] : pieces) {
      std::memcpy(out, data_ + range.begin * itemsize(), range.size() * itemsize());
    }
  }

  [[nodiscard]] std::string name() const override { return "the array in memory"; }
  [[nodiscard]] const std::byte* data() const override { return data_; }

 private:
  const std::byte* data_;
  std::shared_ptr<const void> owner_;
};

}  // namespace

Array view(const void* data, ArraySpec spec, std::shared_ptr<const void> owner) {
  if (data == nullptr && spec.bytes() > 0) fail("the array's data is a null pointer.");
  return make_array<MemoryArray>(data, std::move(spec), std::move(owner));
}

}  // namespace shardwise
