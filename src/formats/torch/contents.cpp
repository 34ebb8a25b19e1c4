#include "formats/torch/contents.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "array/descr.hpp"
#include "base/fail.hpp"
#include "base/scalars.hpp"
#include "base/text.hpp"

namespace shardwise::torch {
namespace {

using ValueKind = Value::Kind;

constexpr std::size_t max_nesting = 200;
/// Containers may be shared, so a few hundred bytes could otherwise mean 2**100 names.
constexpr std::uint64_t max_names = 1'000'000;
constexpr std::uint64_t max_bytes_of_names = 100'000'000;
/// A larger container with no array in it, such as a vocabulary, is listed as one value.
constexpr std::size_t most_plain_items = 256;

constexpr std::string_view save_plain_tensors =
    "Open the file with torch.load, and save plain tensors in dicts or lists, as a module's "
    "state_dict() has them.";

bool is_numpy_array(std::string_view function) {
  return function.starts_with("numpy.") &&
         (function.ends_with("._reconstruct") || function.ends_with("._frombuffer"));
}

/// For each value, whether array data can be reached from it. It searches backwards from the data,
/// so that each reference is followed once.
std::vector<bool> find_holders(const Pickle& pickle) {
  const auto for_each_reference = [&](const auto& visit) {
    for (const Value& value : pickle.values()) {
      for (const Value* item : value.items) visit(value.id, item->id);
      if (value.state != nullptr) visit(value.id, value.state->id);
    }
  };
  std::vector<std::uint32_t> starts(pickle.values().size() + 1);
  for_each_reference([&](std::uint32_t /*from*/, std::uint32_t to) { ++starts[to]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::uint32_t> parents(starts.back());
  for_each_reference([&](std::uint32_t from, std::uint32_t to) { parents[--starts[to]] = from; });

  std::vector<bool> holds(pickle.values().size());
  std::vector<std::uint32_t> pending;
  const auto mark = [&](std::uint32_t id) {
    if (!holds[id]) pending.push_back(id);
    holds[id] = true;
  };
  for (const Value& value : pickle.values()) {
    if (value.kind == ValueKind::persistent || is_numpy_array(value.callee())) mark(value.id);
  }
  while (!pending.empty()) {
    const std::uint32_t id = pending.back();
    pending.pop_back();
    for (std::uint32_t i = starts[id]; i < starts[id + 1]; ++i) mark(parents[i]);
  }
  return holds;
}

std::optional<DType> dtype_of_storage(const Value& global) {
  using Row = std::pair<std::string_view, Scalar>;
  constexpr auto rows = std::to_array<Row>({{"FloatStorage", Scalar::float32},
                                            {"BFloat16Storage", Scalar::bfloat16},
                                            {"HalfStorage", Scalar::float16},
                                            {"DoubleStorage", Scalar::float64},
                                            {"LongStorage", Scalar::int64},
                                            {"IntStorage", Scalar::int32},
                                            {"ShortStorage", Scalar::int16},
                                            {"CharStorage", Scalar::int8},
                                            {"ByteStorage", Scalar::uint8},
                                            {"UntypedStorage", Scalar::uint8},
                                            {"BoolStorage", Scalar::boolean},
                                            {"ComplexFloatStorage", Scalar::complex64},
                                            {"ComplexDoubleStorage", Scalar::complex128}});
  if (global.kind != ValueKind::global || !global.text.starts_with("torch.")) return std::nullopt;
  const auto* row =
      std::ranges::find(rows, global.text.substr(global.text.rfind('.') + 1), &Row::first);
  return row == rows.end() ? std::nullopt : std::optional<DType>(row->second);
}

/// The call that makes a tensor's data, within those that make it a parameter or a subclass.
struct Rebuild {
  std::string_view function;
  const Value* arguments;
  /// The Python attributes that the outer calls would set.
  std::vector<const Value*> attributes{};
};

Rebuild unwrap(const Value& call) {
  Rebuild rebuild{call.callee(), call.items[1]};
  constexpr int most_wrappers = 4;
  for (int i = 0; i < most_wrappers; ++i) {
    const bool has_state = rebuild.function == "torch._utils._rebuild_parameter_with_state";
    if (has_state || rebuild.function == "torch._utils._rebuild_parameter") {
      const auto given = rebuild.arguments->as_sequence(has_state ? 4 : 1);
      if (given[0]->kind != ValueKind::call || given[0]->state != nullptr) break;
      if (has_state) rebuild.attributes.push_back(given[3]);
      rebuild.function = given[0]->callee();
      rebuild.arguments = given[0]->items[1];
    } else if (rebuild.function == "torch._tensor._rebuild_from_type_v2" ||
               rebuild.function == "torch._tensor._rebuild_from_type") {
      const auto given = rebuild.arguments->as_sequence(4);
      if (given[0]->kind != ValueKind::global) break;
      rebuild.attributes.push_back(given[3]);
      rebuild.function = given[0]->text;
      rebuild.arguments = given[2];
    } else {
      break;
    }
  }
  return rebuild;
}

/// What to say of a call that is not read as a tensor.
Skipped describe_call(std::string_view function, bool holds_data) {
  if (function == "torch._utils._rebuild_meta_tensor_no_storage")
    return {{}, "a tensor on the meta device, which has no values"};
  const std::string object =
      function.empty() ? "a Python object" : fmt::format("a {} object", printable(function));
  if (!holds_data) return {{}, object};
  if (function == "torch._utils._rebuild_sparse_tensor")
    return {{}, "a sparse tensor", "Open the file with torch.load, and save its .to_dense()."};
  if (function == "torch._utils._rebuild_qtensor")
    return {{}, "a quantized tensor", "Open the file with torch.load, and save its .dequantize()."};
  if (function == "torch._utils._rebuild_nested_tensor")
    return {{}, "a nested tensor", "Open the file with torch.load, and save its .unbind()."};
  if (function == "torch._utils._rebuild_wrapper_subclass")
    return {{}, "a tensor subclass that wraps others, such as a DTensor", save_plain_tensors};
  if (is_numpy_array(function)) {
    return {{},
            "a pickled NumPy array",
            "Open the file with torch.load, and save it as a tensor (torch.from_numpy)."};
  }
  if (function.starts_with("__torch__.")) {
    return {{},
            "a TorchScript module",
            "Open it in a PyTorch that has torch.jit.load, and save the module's state_dict()."};
  }
  return {{}, object + " with arrays inside", save_plain_tensors};
}

std::string_view describe_plain(const Value& value) {
  switch (value.kind) {
    case ValueKind::none:
      return "None";
    case ValueKind::boolean:
      return "a bool";
    case ValueKind::string:
      return "a string";
    case ValueKind::bytes:
      return "bytes";
    case ValueKind::global:
      return "the name of a Python class, function or dtype";
    case ValueKind::persistent:
      return "a bare storage";
    case ValueKind::set:
      return "a set";
    case ValueKind::dict:
      return value.items.empty() ? "an empty dict" : "a large dict with no arrays in it";
    case ValueKind::list:
    case ValueKind::tuple:
      return value.items.empty() ? "an empty list" : "a long list with no arrays in it";
    default:
      return "a number";
  }
}

/// As `str` gives it. Empty for a key that has no such plain name.
std::optional<std::string> name_of_key(const Value& key) {
  if (key.kind == ValueKind::string) return std::string(key.text.substr(0, max_name_bytes + 1));
  if (key.kind == ValueKind::integer) return std::to_string(key.number);
  if (key.kind == ValueKind::boolean) return key.number != 0 ? "True" : "False";
  if (key.kind == ValueKind::none) return "None";
  return std::nullopt;
}

class Flattener {
 public:
  explicit Flattener(const Pickle& pickle) : holds_data_(find_holders(pickle)) {}

  Contents flatten(const Value& root) && {
    // The first walk only counts, so that too many names are refused before any is kept.
    walk(root);
    is_counting_ = false;
    names_ = bytes_of_names_ = 0;
    walk(root);
    contents_.is_bare = root.kind == ValueKind::call && !contents_.tensors.empty();
    return std::move(contents_);
  }

 private:
  [[nodiscard]] bool holds_data(const Value* value) const {
    return value != nullptr && holds_data_[value->id];
  }

  void count_name() {
    bytes_of_names_ += name_.size();
    if (++names_ > max_names) fail("it has more than the limit of {} names.", max_names);
    if (name_.size() > max_name_bytes || bytes_of_names_ > max_bytes_of_names) {
      fail("its names are over the limit of {} bytes each, or {} in all.", max_name_bytes,
           format_bytes(max_bytes_of_names));
    }
  }

  void walk(const Value& value) {
    count_name();
    const std::size_t step = value.kind == ValueKind::dict ? 2 : 1;
    if ((step == 1 && !value.is_sequence()) || value.items.empty() ||
        (!holds_data(&value) && value.items.size() > step * most_plain_items)) {
      if (!is_counting_) add_leaf(value);
      return;
    }
    if (std::ranges::find(path_, &value) != path_.end())
      return skip({{}, "a reference to a container that holds it"});
    if (path_.size() == max_nesting)
      fail("it is nested deeper than the limit of {} levels.", max_nesting);

    const std::size_t outer = name_.size();
    path_.push_back(&value);
    for (std::size_t i = 0; i < value.items.size(); i += step) {
      const auto key = step == 2 ? name_of_key(*value.items[i]) : std::to_string(i);
      if (path_.size() > 1) name_ += '.';
      if (key) {
        name_ += *key;
        walk(*value.items[i + step - 1]);
      } else {
        name_ += fmt::format("<key {}>", i / 2);
        skip_unnamed(holds_data(value.items[i]) || holds_data(value.items[i + 1]));
      }
      name_.resize(outer);
    }
    path_.pop_back();
    if (holds_data(value.state)) skip_attributes();
  }

  void skip_unnamed(bool has_data) {
    count_name();
    skip({{},
          "under a key that is neither a string nor an integer",
          has_data ? "Open the file with torch.load, and save it with strings for keys." : ""});
  }

  void skip_attributes() {
    const std::size_t outer = name_.size();
    name_ += name_.empty() ? "__dict__" : ".__dict__";
    skip({{}, "Python attributes with arrays inside", save_plain_tensors});
    name_.resize(outer);
  }

  void skip(Skipped skipped) {
    if (is_counting_) return;
    skipped.name = name_;
    contents_.skipped.push_back(std::move(skipped));
  }

  void add_leaf(const Value& value) {
    if (value.kind != ValueKind::call) {
      return skip(
          {{}, std::string(describe_plain(value)), holds_data(&value) ? save_plain_tensors : ""});
    }
    const Rebuild rebuild = unwrap(value);
    const bool has_dtype = rebuild.function == "torch._utils._rebuild_tensor_v3";
    const bool is_tensor = has_dtype || rebuild.function == "torch._utils._rebuild_tensor_v2" ||
                           rebuild.function == "torch._utils._rebuild_tensor";
    // A state would replace the tensor's data, and items would be assigned into it.
    if (!is_tensor || value.state != nullptr || value.items.size() > 2)
      return skip(describe_call(rebuild.function, holds_data(&value)));
    add_tensor(rebuild.arguments->as_sequence(has_dtype ? 7 : 4), has_dtype);
    if (std::ranges::any_of(rebuild.attributes, [&](auto* one) { return holds_data(one); }))
      skip_attributes();
  }

  /// (storage, offset, shape, strides, requires_grad, hooks, [dtype,] [flags])
  void add_tensor(std::span<const Value* const> given, bool has_dtype) {
    if (given[0]->kind != ValueKind::persistent) fail("{} has no storage.", excerpt(name_));
    // ("storage", class, key, device, elements)
    const auto storage = given[0]->items[0]->as_sequence(5);
    const Value& type = has_dtype ? *given[6] : *storage[1];
    auto dtype = has_dtype ? dtype_of(type) : dtype_of_storage(type);
    if (!dtype) {
      return skip({{},
                   fmt::format("a tensor of the type {}", excerpt(type.text)),
                   "Open the file with torch.load, and save it in another type."});
    }
    if (storage[2]->as_string().size() > max_name_bytes / 16)
      fail("the storage of {} has too long a name.", excerpt(name_));
    Tensor tensor{name_,
                  std::string(storage[2]->text),
                  std::move(*dtype),
                  given[1]->as_unsigned(),
                  given[2]->as_shape(),
                  given[3]->as_shape()};
    if (tensor.strides.size() != tensor.shape.size())
      fail("{} has not one stride for each axis.", excerpt(name_));
    const std::size_t flags = has_dtype ? 7 : 6;
    if (given.size() > flags && !take_flags(*given[flags], tensor)) {
      return skip({{},
                   "a tensor with flags that change its values",
                   "Open the file with torch.load, and save its .clone()."});
    }
    contents_.tensors.push_back(std::move(tensor));
  }

  /// False if the stored values need more than a change of sign.
  static bool take_flags(const Value& flags, Tensor& tensor) {
    if (flags.kind == ValueKind::none) return true;
    const Value* conj = flags.find("conj");
    const Value* neg = flags.find("neg");
    const std::size_t known = (conj != nullptr ? 1 : 0) + (neg != nullptr ? 1 : 0);
    if (flags.kind != ValueKind::dict || flags.items.size() != 2 * known) return false;
    // PyTorch goes by whether the key is there.
    tensor.is_conjugated = conj != nullptr;
    tensor.is_negated = neg != nullptr;
    const char letter = info(tensor.dtype.scalar()).letter;
    const bool is_float = letter == 'f' || tensor.dtype.scalar() == Scalar::bfloat16;
    return known == 0 || letter == 'c' || (is_float && !tensor.is_conjugated);
  }

  std::vector<bool> holds_data_;
  bool is_counting_ = true;
  std::uint64_t names_ = 0;
  std::uint64_t bytes_of_names_ = 0;
  std::string name_;
  /// The containers that are being walked, outermost first.
  std::vector<const Value*> path_;
  Contents contents_;
};

}  // namespace

Contents find_contents(const Pickle& pickle) { return Flattener(pickle).flatten(pickle.root()); }

std::optional<DType> dtype_of(const Value& global) {
  constexpr std::string_view module = "torch.";
  if (global.kind != ValueKind::global || !global.text.starts_with(module)) return std::nullopt;
  const std::string_view name = global.text.substr(module.size());
  const auto* scalar = std::ranges::find(scalars, name, &ScalarInfo::name);
  if (scalar != scalars.end() && scalar->scalar != Scalar::opaque) return scalar->scalar;
  return is_bit_type(name) ? std::optional(DType::parse(name)) : std::nullopt;
}

}  // namespace shardwise::torch
