// The format: an 8-byte length, a JSON object of that length with each tensor's "dtype", "shape"
// and "data_offsets", and then the tensors' bytes, little-endian and in C order.

#include "formats/safetensors.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <new>
#include <numeric>
#include <unordered_set>

#include "array/descr.hpp"
#include "base/arithmetic.hpp"
#include "base/json.hpp"
#include "base/json_reader.hpp"
#include "base/os/file.hpp"
#include "base/os/path.hpp"
#include "base/text.hpp"
#include "formats/file_formats.hpp"
#include "storage/buffered.hpp"
#include "storage/source.hpp"

namespace shardwise {
namespace {

constexpr std::uint64_t max_json_bytes = 100'000'000;  // The format's own limit.
constexpr std::string_view metadata_key = "__metadata__";

struct TensorType {
  std::string_view name;
  DType dtype;
  /// The format's shapes count values, and one of our elements holds this many of the last axis.
  std::uint64_t values = 1;
};

const auto& tensor_types() {
  static const auto types =
      std::to_array<TensorType>({{"F32", Scalar::float32},
                                 {"BF16", Scalar::bfloat16},
                                 {"F16", Scalar::float16},
                                 {"F64", Scalar::float64},
                                 {"C64", Scalar::complex64},
                                 {"BOOL", Scalar::boolean},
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
                                 {"F8_E8M0", DType::parse("float8_e8m0fnu")},
                                 {"F8_E4M3FNUZ", DType::parse("float8_e4m3fnuz")},
                                 {"F8_E5M2FNUZ", DType::parse("float8_e5m2fnuz")},
                                 {"F4", DType::parse("float4_e2m1fn_x2"), 2},
                                 {"F6_E2M3", DType::parse("float6_e2m3fn_x4"), 4},
                                 {"F6_E3M2", DType::parse("float6_e3m2fn_x4"), 4}});
  return types;
}

template <class Value, class Field>
const TensorType* find_tensor_type(const Value& value, Field field) {
  const auto* found = std::ranges::find(tensor_types(), value, field);
  return found == tensor_types().end() ? nullptr : found;
}

/// A tensor, as the header describes it.
struct TensorEntry {
  std::string type{};
  Shape shape{};
  ByteRange bytes{};
};

struct TensorList {
  std::vector<std::string> keys;
  std::vector<TensorEntry> entries;
  SetRemarks remarks;
};

/// It builds no tree, since a header may describe a million tensors.
class HeaderParser {
 public:
  static TensorList parse(const std::string& text) {
    try {
      if (!is_utf8(text)) fail("it is not UTF-8.");
      HeaderParser parser;
      parser.has_escapes_ = text.find("\\u") != npos;
      JsonReader reader(text);
      reader.read([&](const JsonToken& token) {
        parser.take(token);
        return true;
      });
      // Some writers pad a header with nulls.
      if (!reader.at_end() && text[reader.offset()] != '\0') fail("it goes on after its end.");
      return std::move(parser.list_);
    } catch (const Error&) {
      if (text.size() <= MiB) std::ignore = Json::parse(text);  // It says where bad JSON is.
      throw;
    } catch (const std::bad_alloc&) {
      throw Error(ErrorKind::out_of_memory,
                  fmt::format("there is too little memory to parse its {} of JSON.",
                              format_bytes(text.size())));
    }
  }

 private:
  using Type = JsonToken::Type;
  enum class Field : std::uint8_t { other, shape, offsets };

  void take(const JsonToken& token) {
    if (has_escapes_ && !(is_utf8(token.name) && is_utf8(token.text))) fail("it is not UTF-8.");
    if (token.depth == 3 && field_ != Field::other) return take_number(token);
    if (token.type == Type::number && !std::isfinite(number_value(token.text)))
      fail("it has a number that is not finite.");
    if (token.depth == 1) return token.type == Type::end ? end_entry() : begin_entry(token);
    if (token.depth != 2) return;
    field_ = Field::other;
    if (is_metadata_) {
      if (token.type == Type::string && is_object_)
        list_.remarks.metadata.emplace_back(token.name, token.text);
    } else if (token.name == "dtype") {
      if (token.type != Type::string) complain("has a dtype that is not a string");
      list_.entries.back().type = token.text;
    } else if (token.name == "shape" || token.name == "data_offsets") {
      if (token.type != Type::list) complain(fmt::format("has no list for its {}", token.name));
      field_ = token.name == "shape" ? Field::shape : Field::offsets;
      has_shape_ = has_shape_ || field_ == Field::shape;
      (field_ == Field::shape ? shape_ : offsets_).clear();
    }
  }

  void begin_entry(const JsonToken& token) {
    is_metadata_ = token.name == metadata_key;
    is_object_ = token.type == Type::object;
    if (is_metadata_) return;
    list_.keys.emplace_back(token.name);
    list_.entries.emplace_back();
    if (!is_object_) complain("is not an object");
    has_shape_ = false;
    offsets_.clear();
  }

  void take_number(const JsonToken& token) {
    const auto number = token.type == Type::number ? parse_unsigned(token.text) : std::nullopt;
    if (!number) complain("has a shape or data_offsets with something other than counts");
    Shape& numbers = field_ == Field::shape ? shape_ : offsets_;
    if (numbers.size() == max_axes) complain("has more than the limit of 64 axes");
    numbers.push_back(*number);
  }

  void end_entry() {
    if (is_metadata_) return;
    TensorEntry& entry = list_.entries.back();
    if (entry.type.empty() || !has_shape_) complain("lacks a dtype or a shape");
    if (offsets_.size() != 2 || offsets_[0] > offsets_[1])
      complain("has data_offsets that are not [begin, end]");
    entry.shape = shape_;
    entry.bytes = {offsets_[0], offsets_[1]};
  }

  [[noreturn]] void complain(std::string_view predicate) const {
    fail("{} {}.", excerpt(list_.keys.back()), predicate);
  }

  TensorList list_;
  bool has_escapes_ = false;
  bool is_metadata_ = false;
  bool is_object_ = false;
  bool has_shape_ = false;
  Field field_ = Field::other;
  Shape shape_;
  Shape offsets_;
};

class Safetensors final : public Archive {
 public:
  explicit Safetensors(const OpenedFile& file) : file_(file.lasting), name_(file_->name()) {
    if (format_by_content(*file.now) != &safetensors_format) {
      fail_for_content(*file.now, "a safetensors file");
    }
    const auto length = load_little_endian<std::uint64_t>(file.now->read_text(0, 8).data());
    if (length > max_json_bytes) {
      fail_on(name_, "has a header of {} bytes, and the limit is 100 MB.", length);
    }
    data_start_ = 8 + length;
    end_ = within(name_, "has a bad header", [&] {
      list_ = HeaderParser::parse(file.now->read_text(8, length));
      return checked_add(data_start_, size_of_data());
    });
    if (end_ > file_->size()) {
      fail_on(name_, "is cut short: it has {} bytes, but its header describes {}.", file_->size(),
              end_);
    }
  }

  [[nodiscard]] const std::vector<std::string>& keys() const override { return list_.keys; }
  [[nodiscard]] const SetRemarks& remarks() const override { return list_.remarks; }
  [[nodiscard]] bool may_be_rows() const override {
    return !os::name_matches("*model-[0-9]*-of-[0-9]*", std::string(os::file_name(file_->name())));
  }
  [[nodiscard]] std::uint64_t spare_bytes() const override { return file_->size() - end_; }

  [[nodiscard]] Stored member(std::size_t index, const Task& /*task*/) const override {
    std::string name = name_ + ':' + printable(list_.keys[index]);
    const TensorEntry& entry = list_.entries[index];
    ArraySpec spec = within(name, "cannot be read", [&] { return spec_of(entry); });
    return {std::make_shared<Window>(file_, std::move(name), data_start_ + entry.bytes.begin,
                                     entry.bytes.size()),
            {{std::move(spec.dtype)}, std::move(spec.shape)}};
  }

 private:
  static ArraySpec spec_of(const TensorEntry& entry) {
    const TensorType* type = find_tensor_type(entry.type, &TensorType::name);
    if (type == nullptr) fail("its dtype {} is not supported.", excerpt(entry.type));
    ArraySpec spec{type->dtype, entry.shape};
    if (type->values > 1) {
      if (spec.shape.empty() || spec.shape.back() % type->values != 0) {
        fail("it is {} of shape {}, whose last axis does not fill whole bytes.", type->name,
             format_shape(spec.shape));
      }
      spec.shape.back() /= type->values;
    }
    if (entry.bytes.size() != spec.bytes()) {
      fail("{} of shape {} needs {} bytes, but its data_offsets give {}.", spec.dtype.name(),
           format_shape(spec.shape), spec.bytes(), entry.bytes.size());
    }
    return spec;
  }

  /// The format has no checksum, so a gap or an overlap is the only sign of a damaged offset.
  [[nodiscard]] std::uint64_t size_of_data() const {
    std::vector<std::size_t> order(list_.entries.size());
    std::iota(order.begin(), order.end(), 0);
    const auto place = [&](std::size_t i) {
      return std::pair(list_.entries[i].bytes.begin, list_.entries[i].bytes.end);
    };
    if (!std::ranges::is_sorted(order, {}, place)) std::ranges::stable_sort(order, {}, place);
    std::uint64_t next = 0;
    for (const std::size_t i : order) {
      if (place(i).first != next) {
        fail("the data_offsets of {} begin at {}, but the tensors before it end at {}.",
             excerpt(list_.keys[i]), place(i).first, next);
      }
      next = place(i).second;
    }
    return next;
  }

  std::shared_ptr<const Source> file_;
  std::string name_;
  TensorList list_;
  std::uint64_t data_start_ = 0;
  std::uint64_t end_ = 0;
};

std::string json_string(const std::string& text) {
  if (!is_utf8(text)) fail("{} is not UTF-8, so safetensors cannot hold it.", excerpt(text));
  return Json(text).dump();
}

}  // namespace

std::unique_ptr<Archive> open_safetensors(const OpenedFile& file) {
  return std::make_unique<Safetensors>(file);
}

bool fits_safetensors(const DType& dtype) {
  return find_tensor_type(dtype, &TensorType::dtype) != nullptr;
}

std::string make_safetensors_header(std::span<const std::pair<std::string, ArraySpec>> tensors,
                                    std::span<const std::pair<std::string, std::string>> metadata,
                                    std::span<const std::uint64_t> offsets) {
  std::string text = "{";
  const auto add_key = [&](const std::string& key) {
    text.append(text.ends_with('{') ? "" : ",").append(json_string(key)).append(":");
  };
  if (!metadata.empty()) {
    add_key(std::string(metadata_key));
    text += '{';
    for (const auto& [key, value] : metadata) {
      add_key(key);
      text += json_string(value);
    }
    text += '}';
  }
  std::unordered_set<std::string_view> names{metadata_key};
  std::uint64_t offset = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto& [name, spec] = tensors[i];
    if (!offsets.empty()) offset = offsets[i];
    if (!names.insert(name).second) {
      fail("a safetensors file cannot hold {} array named {}.\nRename it.",
           name == metadata_key ? "an" : "a second", excerpt(name));
    }
    const TensorType* type = find_tensor_type(spec.dtype, &TensorType::dtype);
    if (type == nullptr || (type->values > 1 && spec.shape.empty())) {
      fail("{} is {} of shape {}, which safetensors cannot hold.\nSave it in an .npz file.",
           excerpt(name), spec.dtype.name(), format_shape(spec.shape));
    }
    add_key(name);
    fmt::format_to(std::back_inserter(text), R"({{"dtype":"{}","shape":[)", type->name);
    for (std::size_t axis = 0; axis < spec.shape.size(); ++axis) {
      const std::uint64_t values = axis + 1 == spec.shape.size() ? type->values : 1;
      text.append(axis == 0 ? "" : ",");
      text.append(std::to_string(checked_multiply(spec.shape[axis], values)));
    }
    const std::uint64_t begin = std::exchange(offset, checked_add(offset, spec.bytes()));
    fmt::format_to(std::back_inserter(text), R"(],"data_offsets":[{},{}]}})", begin, offset);
  }
  text += '}';
  text.resize(round_up(text.size(), 8), ' ');
  const std::uint64_t length = text.size();
  if (length > max_json_bytes) {
    fail("{} need a safetensors header over the limit of 100 MB.\nSave them in several shards.",
         format_count(tensors.size(), "array"));
  }
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

}  // namespace shardwise
