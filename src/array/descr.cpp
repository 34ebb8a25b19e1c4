#include "array/descr.hpp"
#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <set>
#include <utility>
#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/scalars.hpp"
#include "base/text.hpp"
#include "shardwise/dtype.hpp"
#include "simd/byte_swap.hpp"

namespace shardwise {
namespace {

using Kind = Literal::Kind;
using Action = Patch::Action;

constexpr std::uint64_t max_itemsize = std::numeric_limits<std::int32_t>::max();  // NumPy's
constexpr bool long_double_is_x87 = std::numeric_limits<long double>::digits == 64;

struct BitType {
  std::string_view name;
  std::uint64_t word_bytes = 1;
  std::uint64_t words = 1;
};

/// An element of a type that ends in "_x2" or "_x4" is that many values, packed.
constexpr auto bit_types = std::to_array<BitType>({{"float8_e8m0fnu"},
                                                   {"float8_e4m3fnuz"},
                                                   {"float8_e5m2fnuz"},
                                                   {"float8_e5m3fnu"},
                                                   {"float4_e2m1fn"},
                                                   {"float6_e2m3fn"},
                                                   {"float6_e3m2fn"},
                                                   {"float4_e2m1fn_x2"},
                                                   {"float6_e2m3fn_x4", 1, 3},
                                                   {"float6_e3m2fn_x4", 1, 3},
                                                   {"complex32", 2, 2},
                                                   {"bcomplex32", 2, 2}});

[[noreturn]] void unknown_type(std::string_view text) {
  fail("the dtype {} is not known. Some that are: float32, float16, bfloat16, int64, bool.",
       excerpt(text));
}

std::uint64_t checked_itemsize(std::uint64_t size) {
  if (size > max_itemsize) fail("an element is over the limit of {} bytes.", max_itemsize);
  return size;
}

/// NumPy's other names for types, as type strings.
std::string_view resolve_alias(std::string_view name) {
  using Alias = std::pair<std::string_view, std::string_view>;
  constexpr auto aliases = std::to_array<Alias>({{"half", "f2"},
                                                 {"single", "f4"},
                                                 {"double", "f8"},
                                                 {"float", "f8"},
                                                 {"float128", "f16"},
                                                 {"int", "i8"},
                                                 {"complex", "c16"},
                                                 {"complex256", "c32"},
                                                 {"?", "b1"},
                                                 {"b", "i1"},
                                                 {"B", "u1"},
                                                 {"h", "i2"},
                                                 {"H", "u2"},
                                                 {"i", "i4"},
                                                 {"I", "u4"},
                                                 {"l", "i8"},
                                                 {"L", "u8"},
                                                 {"q", "i8"},
                                                 {"Q", "u8"},
                                                 {"e", "f2"},
                                                 {"f", "f4"},
                                                 {"d", "f8"},
                                                 {"F", "c8"},
                                                 {"D", "c16"},
                                                 // ml_dtypes saves float8_e5m2 as '<f1'.
                                                 {"f1", "V1"}});
  const auto* found = std::ranges::find(aliases, name, &Alias::first);
  return found == aliases.end() ? name : found->second;
}

/// "[ns]", "[10ms]" or nothing, in the one spelling that NumPy writes.
std::string time_unit(std::string_view unit, std::string_view whole) {
  if (unit.empty()) return {};
  if (!unit.starts_with('[') || !unit.ends_with(']')) unknown_type(whole);
  unit = unit.substr(1, unit.size() - 2);
  const std::size_t digits = std::min(unit.find_first_not_of("0123456789"), unit.size());
  const auto step = digits == 0 ? 1 : parse_unsigned(unit.substr(0, digits)).value_or(0);
  constexpr std::array<std::string_view, 13> units{"Y",  "M",  "W",  "D",  "h",  "m", "s",
                                                   "ms", "us", "ns", "ps", "fs", "as"};
  const std::string_view name = unit.substr(digits);
  if (step == 0 || step > max_itemsize || std::ranges::find(units, name) == units.end()) {
    unknown_type(whole);
  }
  return step == 1 ? fmt::format("[{}]", name) : fmt::format("[{}{}]", step, name);
}

StoredType scalar_type(const ScalarInfo& scalar, bool big_endian) {
  StoredType type{scalar.scalar};
  const std::uint64_t parts = scalar.letter == 'c' ? 2 : 1;
  const std::uint64_t width = scalar.size / parts;
  if (big_endian && width > 1) type.to_native.push_back({Action::swap, 0, width, parts});
  if (scalar.scalar == Scalar::boolean) type.to_canonical.push_back({Action::to_bool, 0, 1, 1});
  if (long_double_is_x87 && width == sizeof(long double)) {
    constexpr std::uint64_t used = 10;
    for (std::uint64_t part = 0; part < parts; ++part) {
      type.to_canonical.push_back({Action::zero, part * width + used, width - used, 1});
    }
  }
  return type;
}

std::string field_name(const Literal& name) {
  if (name.kind == Kind::string) return quote_literal(name.text);
  if (name.kind == Kind::tuple && name.items.size() == 2 && name.items[0].kind == Kind::string &&
      name.items[1].kind == Kind::string) {  // (title, name)
    return fmt::format("({}, {})", field_name(name.items[0]), field_name(name.items[1]));
  }
  fail("a field's name is not a string.");
}

void apply_to_words(const Patch& patch, std::byte* words, std::uint64_t count) {
  switch (patch.action) {
    case Patch::Action::swap:
      simd::byte_swap(words, patch.width, count);
      break;
    case Patch::Action::zero:
      std::memset(words, 0, patch.width * count);
      break;
    case Patch::Action::to_bool:
      for (std::uint64_t i = 0; i < count; ++i) {
        words[i] = static_cast<std::byte>(words[i] != std::byte{0});
      }
      break;
    case Patch::Action::negate:
      for (std::uint64_t i = 1; i <= count; ++i) words[i * patch.width - 1] ^= std::byte{0x80};
      break;
    case Patch::Action::nested:
      apply_patches(patch.inner, words, count, patch.width);
      break;
  }
}

}  // namespace

class DescrParser {
 public:
  static StoredType parse(const Literal& descr) {
    if (descr.kind == Kind::string) return type_string(descr.text);
    if (descr.kind == Kind::list) return record(descr.items);
    fail("'descr' is neither a type string nor a list of fields.");
  }

  static StoredType type_string(std::string_view whole) {
    std::string_view text = whole;
    const bool big_endian = text.starts_with('>');
    if (text.find_first_of("<>|=") == 0) text.remove_prefix(1);
    if (text.starts_with('O') || text == "object") {
      fail("{}\nSave the data with a numeric or fixed-width dtype.", holds_objects);
    }
    for (const auto& [name, code] : {std::pair{"datetime64", 'M'}, {"timedelta64", 'm'}}) {
      for (const std::string& prefix : {std::string{code, '8'}, std::string(name)}) {
        if (!text.starts_with(prefix)) continue;
        const std::string unit = time_unit(text.substr(prefix.size()), whole);
        return words(fmt::format("<{}8{}", code, unit), 8, 1, big_endian);
      }
    }

    text = resolve_alias(text);
    for (const ScalarInfo& scalar : std::span(scalars).subspan(1)) {
      if (text == scalar.name) return scalar_type(scalar, big_endian);
    }
    for (const BitType& type : bit_types) {
      if (text != type.name) continue;
      return words(std::string(text), type.word_bytes, type.words,
                   big_endian && type.word_bytes > 1);
    }
    const auto count = parse_unsigned(text.substr(text.empty() ? 0 : 1));
    if (!count) unknown_type(whole);
    const char letter = text.front();
    if (letter == 'U') return words(fmt::format("<U{}", *count), 4, *count, big_endian);
    if (letter == 'S' || letter == 'a' || letter == 'V') {
      return words(fmt::format("|{}{}", letter == 'V' ? 'V' : 'S', *count), 1, *count, false);
    }
    for (const ScalarInfo& scalar : scalars) {
      if (letter == scalar.letter && *count == scalar.size) return scalar_type(scalar, big_endian);
    }
    unknown_type(whole);
  }

 private:
  static StoredType words(std::string name, std::uint64_t width, std::uint64_t count, bool swap) {
    StoredType type{DType(checked_itemsize(checked_multiply(width, count)), std::move(name))};
    if (swap) type.to_native.push_back({Action::swap, 0, width, count});
    return type;
  }

  static StoredType record(const std::vector<Literal>& fields) {
    std::string name;
    std::uint64_t size = 0;
    std::vector<Patch> to_native;
    std::vector<Patch> to_canonical;
    std::set<std::string> seen;
    for (const Literal& field : fields) {
      if (field.items.size() < 2 || field.items.size() > 3 || field.kind == Kind::dict) {
        fail("a field is not (name, type) or (name, type, shape).");
      }
      const std::string label = field_name(field.items[0]);
      StoredType type = parse(field.items[1]);
      const Shape shape = field.items.size() == 2                ? Shape{}
                          : field.items[2].kind == Kind::integer ? Shape{field.items[2].number}
                                                                 : parse_shape(field.items[2]);
      const std::uint64_t width = type.dtype.itemsize();
      const std::uint64_t count = width == 0 ? 0 : ArraySpec{type.dtype, shape}.elements();

      if (label == "''" && is_void(type.dtype)) {
        to_canonical.push_back({Action::zero, size, width, count});
      } else if (!seen.insert(label).second) {
        fail("the field {} occurs twice.", label);
      }
      const auto nest = [&](std::vector<Patch>& inner, std::vector<Patch>& outer) {
        if (!inner.empty()) outer.push_back({Action::nested, size, width, count, std::move(inner)});
      };
      nest(type.to_native, to_native);
      nest(type.to_canonical, to_canonical);
      size = checked_itemsize(checked_add(size, checked_multiply(width, count)));
      name += fmt::format("{}({}, {}{})", name.empty() ? "" : ", ", label, format_descr(type.dtype),
                          shape.empty() ? "" : ", " + format_shape(shape));
    }
    return {DType(size, "[" + name + "]"), std::move(to_native), std::move(to_canonical)};
  }
};

std::vector<std::uint64_t> parse_shape(const Literal& shape) {
  if (shape.kind != Kind::tuple) fail("a shape is not a tuple.");
  if (shape.items.size() > max_axes) {
    fail("a shape has {} axes, and the limit is {}.", shape.items.size(), max_axes);
  }
  Shape lengths;
  lengths.reserve(shape.items.size());
  for (const Literal& length : shape.items) {
    if (length.kind != Kind::integer) fail("a shape holds something other than integers.");
    lengths.push_back(length.number);
  }
  return lengths;
}

StoredType parse_descr(const Literal& descr) { return DescrParser::parse(descr); }

StoredType parse_stored_type(std::string_view text) {
  text = trim(text);
  if (text.starts_with('[')) return parse_descr(parse_literal(text, Encoding::utf8));
  return DescrParser::type_string(text);
}

std::string format_descr(const DType& dtype) {
  if (dtype.scalar() == Scalar::opaque) {
    const std::string name = dtype.name();
    if (is_bit_type(name)) return fmt::format("'|V{}'", dtype.itemsize());
    return name.starts_with('[') ? name : "'" + name + "'";
  }
  const ScalarInfo& scalar = info(dtype.scalar());
  return fmt::format("'{}{}{}'", scalar.size == 1 ? '|' : '<', scalar.letter, scalar.size);
}

bool is_void(const DType& dtype) {
  return dtype.scalar() == Scalar::opaque && dtype.name().starts_with("|V");
}

bool is_bit_type(std::string_view name) {
  return std::ranges::find(bit_types, name, &BitType::name) != bit_types.end();
}

bool is_saved_as_void(const DType& dtype) {
  if (dtype.scalar() == Scalar::opaque) return is_bit_type(dtype.name());
  return info(dtype.scalar()).letter == 'V';
}

void apply_patches(std::span<const Patch> patches, std::byte* data, std::uint64_t count,
                   std::uint64_t itemsize) {
  if (patches.empty()) return;
  if (patches.size() == 1 && patches[0].width * patches[0].count == itemsize) {
    apply_to_words(patches[0], data, patches[0].count * count);
    return;
  }
  for (std::uint64_t i = 0; i < count; ++i) {
    for (const Patch& patch : patches) {
      apply_to_words(patch, data + i * itemsize + patch.offset, patch.count);
    }
  }
}

DType::DType(Scalar scalar) : scalar_(scalar), itemsize_(info(scalar).size) {
  if (scalar == Scalar::opaque) fail("an opaque dtype must be made by DType::parse.");
}

DType::DType(std::size_t itemsize, std::string opaque_name)
    : scalar_(Scalar::opaque), itemsize_(itemsize), opaque_name_(std::move(opaque_name)) {}

DType DType::parse(std::string_view text) { return parse_stored_type(text).dtype; }

std::string DType::name() const {
  return scalar_ == Scalar::opaque ? opaque_name_ : std::string(info(scalar_).name);
}

}  // namespace shardwise
