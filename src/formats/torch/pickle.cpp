// A pickle is a program for a stack machine, whose opcodes Python's pickletools.py describes. Each
// makes at most one value and copies none, so time and memory follow the pickle's length.

#include "formats/torch/pickle.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "array/descr.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace shardwise::torch {
namespace {

constexpr std::uint64_t max_opcodes = 40'000'000;
constexpr std::size_t max_global_bytes = 256;
/// Callers look up a few keys in each of many dicts, which might all be one large dict.
constexpr std::size_t max_fields = 256;

struct Instruction {
  unsigned char opcode = 0;
  std::uint64_t number = 0;
  std::string_view text{};
  std::string_view second_line{};
};

class Instructions {
 public:
  explicit Instructions(std::string_view bytes) : rest_(bytes) {}

  Instruction next() {
    const auto opcode = static_cast<unsigned char>(take(1).front());
    switch (opcode) {
      case 'K':   // BININT1
      case 'h':   // BINGET
      case 'q':   // BINPUT
      case 0x80:  // PROTO
        return {opcode, integer(1)};
      case 'M':  // BININT2
        return {opcode, integer(2)};
      case 'J':  // BININT
      case 'j':  // LONG_BINGET
      case 'r':  // LONG_BINPUT
        return {opcode, integer(4)};
      case 'G':   // BINFLOAT
      case 0x95:  // FRAME
        return {opcode, integer(8)};
      case 'U':   // SHORT_BINSTRING
      case 'C':   // SHORT_BINBYTES
      case 0x8A:  // LONG1
      case 0x8C:  // SHORT_BINUNICODE
        return {opcode, 0, take(integer(1))};
      case 'T':   // BINSTRING
      case 'B':   // BINBYTES
      case 'X':   // BINUNICODE
      case 0x8B:  // LONG4
        return {opcode, 0, take(integer(4))};
      case 0x8D:  // BINUNICODE8
      case 0x8E:  // BINBYTES8
      case 0x96:  // BYTEARRAY8
        return {opcode, 0, take(integer(8))};
      case 'I':  // INT
      case 'L':  // LONG
        return {opcode, 0, line()};
      case 'c':  // GLOBAL
        return {opcode, 0, line(), line()};
      default:
        return {opcode};
    }
  }

 private:
  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) fail("its pickle is cut short.");
    rest_.remove_prefix(size);
    return {rest_.data() - size, size};
  }

  std::uint64_t integer(std::size_t size) {
    std::uint64_t value = 0;
    std::memcpy(&value, take(size).data(), size);
    return value;
  }

  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

  std::string_view rest_;
};

/// Counts before anything is built.
void require_few_opcodes(std::string_view bytes) {
  if (bytes.size() <= max_opcodes) return;
  Instructions instructions(bytes);
  for (std::uint64_t count = 1; instructions.next().opcode != '.'; ++count) {
    if (count == max_opcodes)
      fail("its pickle has more than the limit of {} opcodes.", max_opcodes);
  }
}

}  // namespace

class Pickle::Machine {
 public:
  explicit Machine(Pickle& pickle) : pickle_(pickle) {}

  const Value* run() {
    Instructions instructions(pickle_.bytes_);
    for (Instruction next; (next = instructions.next()).opcode != '.';) step(next);
    return pop();
  }

 private:
  using Kind = Value::Kind;
  using Items = std::vector<const Value*>;

  void step(const Instruction& instruction) {
    const auto& [opcode, number, text, second_line] = instruction;
    switch (opcode) {
      case 0x80:  // PROTO
        if (number > 5) fail("its pickle has protocol {}, and the last that is read is 5.", number);
        return;
      case 0x95:  // FRAME
        return;
      case '(':  // MARK
        return marks_.push_back(stack_.size());
      case '0':  // POP
        if (!marks_.empty() && marks_.back() == stack_.size()) return marks_.pop_back();
        pop();
        return;
      case '1':  // POP_MARK
        pop_marked();
        return;
      case '2':  // DUP
        return stack_.push_back(&top());
      case 'q':
      case 'r':
        return remember(number);
      case 0x94:  // MEMOIZE
        return remember(memo_.size());
      case 'h':
      case 'j':
        if (number >= memo_.size() || memo_[number] == nullptr)
          fail("its pickle refers to a value that it has not made.");
        return stack_.push_back(memo_[number]);

      case 'N':
        return push({.kind = Kind::none});
      case 0x88:  // NEWTRUE
      case 0x89:  // NEWFALSE
        return push({.kind = Kind::boolean, .number = opcode == 0x88 ? 1 : 0});
      case 'K':
      case 'M':
      case 'J':
        return push({.kind = Kind::integer, .number = static_cast<std::int32_t>(number)});
      case 0x8A:
      case 0x8B:
        return push(from_twos_complement(text));
      case 'I':
      case 'L':
        return push(from_decimal(text));
      case 'G':
        return push({.kind = Kind::other_number});
      case 'U':
      case 'T':
      case 'X':
      case 0x8C:
      case 0x8D:
        return push({.kind = Kind::string, .text = text});
      case 'B':
      case 'C':
      case 0x8E:
      case 0x96:
        return push({.kind = Kind::bytes, .text = text});

      case ')':  // EMPTY_TUPLE
        return push({.kind = Kind::tuple});
      case 0x85:  // TUPLE1
      case 0x86:
      case 0x87:
        return push({.kind = Kind::tuple, .items = pop_last(opcode - 0x84U)});
      case 't':  // TUPLE
        return push({.kind = Kind::tuple, .items = pop_marked()});
      case ']':  // EMPTY_LIST
        return push({.kind = Kind::list});
      case '}':  // EMPTY_DICT
        return push({.kind = Kind::dict});
      case 0x8F:  // EMPTY_SET
        return push({.kind = Kind::set});
      case 0x91:  // FROZENSET
        return push({.kind = Kind::set, .items = pop_marked()});
      case 'a':  // APPEND
        return extend(Kind::list, pop_last(1));
      case 'e':  // APPENDS
        return extend(Kind::list, pop_marked());
      case 's':  // SETITEM
        return extend(Kind::dict, pop_last(2));
      case 'u':  // SETITEMS
        return extend(Kind::dict, pop_marked());
      case 0x90:  // ADDITEMS
        return extend(Kind::set, pop_marked());

      case 'c':
        return push_global(text, second_line);
      case 0x93: {  // STACK_GLOBAL
        const Items names = pop_last(2);
        return push_global(names[0]->as_string(), names[1]->as_string());
      }
      case 'R':   // REDUCE
      case 0x81:  // NEWOBJ
        return push_call(pop_last(2));
      case 0x92:  // NEWOBJ_EX
        return push_call(pop_last(3));
      case 'b': {  // BUILD
        const Value* state = pop();
        top().state = state;
        return;
      }
      case 'Q':  // BINPERSID
        return push({.kind = Kind::persistent, .items = pop_last(1)});
      default:
        fail("its pickle has the opcode {:#04x}, which torch.save does not write.", opcode);
    }
  }

  static Value from_twos_complement(std::string_view bytes) {
    if (bytes.size() > sizeof(std::int64_t)) return {.kind = Kind::other_number};
    std::int64_t number = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&number, bytes.data(), bytes.size());
    return {.kind = Kind::integer, .number = number};
  }

  static Value from_decimal(std::string_view text) {
    if (text == "00" || text == "01") return {.kind = Kind::boolean, .number = text[1] - '0'};
    const auto number = parse_unsigned(text.substr(0, text.find('L')));
    if (!number || !std::in_range<std::int64_t>(*number)) return {.kind = Kind::other_number};
    return {.kind = Kind::integer, .number = static_cast<std::int64_t>(*number)};
  }

  void push(Value value) {
    value.id = static_cast<std::uint32_t>(pickle_.values_.size());
    stack_.push_back(&pickle_.values_.emplace_back(std::move(value)));
  }

  void push_global(std::string_view module, std::string_view name) {
    if (module.size() + name.size() > max_global_bytes)
      fail("its pickle names a global of more than the limit of {} bytes.", max_global_bytes);
    push({.kind = Kind::global,
          .text = pickle_.globals_.emplace_back(fmt::format("{}.{}", module, name))});
  }

  void push_call(Items items) {
    Value call{.kind = Kind::call, .items = std::move(items)};
    // The one argument of a defaultdict is its factory.
    const bool is_dict =
        call.items.size() == 2 && call.items[1]->kind == Kind::tuple &&
        call.items[1]->items.size() <= 1 &&
        (call.callee() == "collections.defaultdict" ||
         (call.callee() == "collections.OrderedDict" && call.items[1]->items.empty()));
    push(is_dict ? Value{.kind = Kind::dict} : std::move(call));
  }

  void extend(Kind kind, const Items& items) {
    Value& container = top();
    if ((container.kind != kind && container.kind != Kind::call) ||
        (kind == Kind::dict && items.size() % 2 != 0)) {
      fail("its pickle puts items into a value that cannot take them.");
    }
    container.items.insert(container.items.end(), items.begin(), items.end());
  }

  void remember(std::uint64_t index) {
    // Python numbers them as it goes, from 0 or 1.
    if (index > pickle_.values_.size()) fail("its pickle numbers more values than it has made.");
    if (index >= memo_.size()) memo_.resize(index + 1);
    memo_[index] = &top();
  }

  void require_depth(std::size_t count) const {
    if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < count)
      fail("its pickle takes a value from an empty stack.");
  }

  Value& top() {
    require_depth(1);
    return *stack_.back();
  }

  const Value* pop() {
    const Value* value = &top();
    stack_.pop_back();
    return value;
  }

  Items pop_last(std::size_t count) {
    require_depth(count);
    Items items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_marked() {
    if (marks_.empty()) fail("its pickle ends a group that it has not begun.");
    Items items = pop_last(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  Pickle& pickle_;
  std::vector<Value*> stack_;
  std::vector<std::size_t> marks_;
  std::vector<Value*> memo_;
};

Pickle::Pickle(std::string bytes) : bytes_(std::move(bytes)) {
  require_few_opcodes(bytes_);
  try {
    root_ = Machine(*this).run();
  } catch (const std::bad_alloc&) {
    values_.clear();
    throw Error(ErrorKind::out_of_memory,
                fmt::format("there is too little memory to parse its {} of pickle.",
                            format_bytes(bytes_.size())));
  }
}

std::string_view Value::callee() const {
  return kind == Kind::call && items[0]->kind == Kind::global ? items[0]->text : std::string_view();
}

const Value* Value::find(std::string_view key) const {
  const Value* dict = kind == Kind::call ? state : this;
  if (dict == nullptr || dict->kind != Kind::dict) return nullptr;
  if (dict->items.size() > 2 * max_fields)
    fail("its pickle has an object of more than the limit of {} fields.", max_fields);
  // Of repeated keys the last counts, as in Python.
  for (std::size_t end = dict->items.size(); end > 0; end -= 2) {
    const Value& name = *dict->items[end - 2];
    if (name.kind == Kind::string && name.text == key) return dict->items[end - 1];
  }
  return nullptr;
}

const Value& Value::at(std::string_view key) const {
  const Value* found = find(key);
  if (found == nullptr) fail("its pickle lacks the field '{}'.", key);
  return *found;
}

std::uint64_t Value::as_unsigned() const {
  if (kind != Kind::integer || number < 0) fail("its pickle has a size that is not a count.");
  return static_cast<std::uint64_t>(number);
}

std::string_view Value::as_string() const {
  if (kind != Kind::string) fail("its pickle has a name that is not a string.");
  return text;
}

std::span<const Value* const> Value::as_sequence(std::size_t least) const {
  if (!is_sequence()) fail("its pickle has another value where a tuple belongs.");
  if (items.size() < least)
    fail("its pickle has a tuple of {} where {} belong.", format_count(items.size(), "item"),
         least);
  return items;
}

Shape Value::as_shape() const {
  const auto lengths =
      (callee() == "torch.Size" ? items[1]->as_sequence(1)[0] : this)->as_sequence();
  if (lengths.size() > max_axes)
    fail("a shape has {} axes, and the limit is {}.", lengths.size(), max_axes);
  Shape shape(lengths.size());
  std::ranges::transform(lengths, shape.begin(), &Value::as_unsigned);
  return shape;
}

}  // namespace shardwise::torch
