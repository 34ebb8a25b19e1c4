#include "tools/selftest/normals.hpp"

#include <array>
#include <cstring>

#include "array/array_impl.hpp"
#include "base/fail.hpp"
#include "base/os/workers.hpp"
#include "random/numpy_generator.hpp"
#include "storage/cursors.hpp"

namespace shardwise {
namespace {

struct Cursor {
  std::uint64_t position;
  NumpyGenerator generator;
};

/// A normal takes a varying number of draws, so the stream cannot be entered in the middle.
template <class Real>
class Normals final : public Array::Impl {
 public:
  Normals(ArraySpec spec, const std::string& seed)
      : Impl(std::move(spec)), start_(seed_words(seed)) {}

  void read(std::span<const Piece> pieces, const Task& task) const override {
    auto cursor = cursors_.take(pieces.front().range.begin);
    if (!cursor) cursor = std::make_unique<Cursor>(Cursor{0, start_});
    for (const auto& [range, out] : pieces) {
      advance(*cursor, range.begin, nullptr, task);
      advance(*cursor, range.end, out, task);
    }
    cursors_.park(std::move(cursor));
  }

  [[nodiscard]] std::string name() const override { return "the sample"; }
  [[nodiscard]] Access access(ElementRange range) const override { return {.sequential = {range}}; }

 private:
  /// `out` may have any alignment, or be null to skip.
  static void advance(Cursor& cursor, std::uint64_t end, std::byte* out, const Task& task) {
    std::array<Real, 4096> block;  // NOLINT(*-member-init): filled before it is read
    while (cursor.position < end) {
      task.checkpoint();
      const std::size_t count = std::min<std::uint64_t>(block.size(), end - cursor.position);
      cursor.generator.fill_normal(std::span<Real>(block.data(), count));
      cursor.position += count;
      if (out == nullptr) continue;
      std::memcpy(out, block.data(), count * sizeof(Real));
      out += count * sizeof(Real);
    }
  }

  NumpyGenerator start_;
  Cursors<Cursor> cursors_;
};

}  // namespace

bool has_normals(const DType& dtype) {
  return dtype == Scalar::float32 || dtype == Scalar::float64;
}

Array standard_normals(ArraySpec spec, const std::string& seed) {
  if (!has_normals(spec.dtype)) {
    fail("a sample's dtype must be float32 or float64, as NumPy's normals are, not {}.",
         spec.dtype.name());
  }
  if (spec.dtype == Scalar::float32) return make_array<Normals<float>>(std::move(spec), seed);
  return make_array<Normals<double>>(std::move(spec), seed);
}

}  // namespace shardwise
