// The format: an 8-byte length, a JSON object of that length with each tensor's "dtype", "shape"
// and "data_offsets", and then the tensors' bytes, little-endian and in C order.

#include <algorithm>
#include <array>

#include "base/arithmetic.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "storage/source.hpp"

namespace shardwise {
namespace {

constexpr std::uint64_t max_json_bytes = 100'000'000;  // The format's own limit.

DType tensor_type(const std::string& name) {
  using Entry = std::pair<std::string_view, Scalar>;
  constexpr auto types = std::to_array<Entry>({{"BOOL", Scalar::boolean},
                                               {"U8", Scalar::uint8},
                                               {"I8", Scalar::int8},
                                               {"U16", Scalar::uint16},
                                               {"I16", Scalar::int16},
                                               {"U32", Scalar::uint32},
                                               {"I32", Scalar::int32},
                                               {"U64", Scalar::uint64},
                                               {"I64", Scalar::int64},
                                               {"F8_E4M3", Scalar::float8_e4m3fn},
                                               {"F8_E5M2", Scalar::float8_e5m2},
                                               {"F16", Scalar::float16},
                                               {"BF16", Scalar::bfloat16},
                                               {"F32", Scalar::float32},
                                               {"F64", Scalar::float64},
                                               {"C64", Scalar::complex64}});
  const auto* found = std::ranges::find(types, name, &Entry::first);
  if (found == types.end()) fail("its dtype {} is not supported.", excerpt(name));
  return found->second;
}

class Safetensors final : public Archive {
 public:
  explicit Safetensors(const OpenedFile& file) : file_(file.lasting) {
    if (format_by_content(*file.now) != &safetensors_format) {
      fail_for_content(*file.now, "a safetensors file");
    }
    const auto length = load_little_endian<std::uint64_t>(file.now->read_text(0, 8).data());
    if (length > max_json_bytes) {
      fail_on(file_->name(), "has a header of {} bytes, and the limit is 100 MB.", length);
    }
    data_start_ = 8 + length;
    within(file_->name(), "has a bad header", [&] {
      header_ = Json::parse(file.now->read_text(8, length));
      for (const auto& [key, entry] : header_.as_object()) {
        if (key == "__metadata__") continue;
        keys_.push_back(key);
        entries_.push_back(&entry);
      }
      require_disjoint_tensors();
    });
  }

  [[nodiscard]] const std::vector<std::string>& keys() const override { return keys_; }

  [[nodiscard]] Stored member(std::size_t index, const Task& /*task*/) const override {
    const std::string name = fmt::format("{}:{}", file_->name(), printable(keys_[index]));
    return within(name, "cannot be read", [&] {
      const Json& entry = *entries_[index];
      ArraySpec spec{tensor_type(entry.at("dtype").as_string()),
                     entry.at("shape").as_unsigned_list()};
      const auto [begin, end] = offsets_of(entry);
      if (end - begin != spec.bytes()) {
        fail("{} of shape {} needs {} bytes, but its data_offsets give {}.", spec.dtype.name(),
             format_shape(spec.shape), spec.bytes(), end - begin);
      }
      return Stored{
          std::make_shared<Window>(file_, name, checked_add(data_start_, begin), end - begin),
          {{spec.dtype}, std::move(spec.shape)}};
    });
  }

 private:
  using Offsets = std::pair<std::uint64_t, std::uint64_t>;

  static Offsets offsets_of(const Json& entry) {
    const auto offsets = entry.at("data_offsets").as_unsigned_list();
    if (offsets.size() != 2 || offsets[0] > offsets[1]) fail("data_offsets is not [begin, end].");
    return {offsets[0], offsets[1]};
  }

  /// The format has no checksum, so this is the only sign that an offset is damaged.
  void require_disjoint_tensors() const {
    std::vector<std::pair<Offsets, std::size_t>> order;
    for (std::size_t i = 0; i < entries_.size(); ++i)
      order.emplace_back(offsets_of(*entries_[i]), i);
    std::ranges::sort(order);
    std::uint64_t next = 0;
    for (const auto& [offsets, index] : order) {
      if (offsets.first != next) {
        fail("the data_offsets of {} begin at {}, but the tensors before it end at {}.",
             excerpt(keys_[index]), offsets.first, next);
      }
      next = offsets.second;
    }
  }

  std::shared_ptr<const Source> file_;
  Json header_;
  std::uint64_t data_start_ = 0;
  std::vector<std::string> keys_;
  std::vector<const Json*> entries_;
};

}  // namespace

std::unique_ptr<Archive> open_safetensors(const OpenedFile& file) {
  return std::make_unique<Safetensors>(file);
}

}  // namespace shardwise
