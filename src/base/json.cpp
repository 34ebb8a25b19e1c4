#include "base/json.hpp"

#include <cmath>
#include <new>
#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

constexpr int one_line = -1;
/// Two bytes of text can make a value of forty. A manifest of the most shards has 30 million.
constexpr std::uint64_t max_values = 40'000'000;

/// Counts before anything is built. A value follows a comma, or is the first in its container.
void require_few_values(std::string_view text) {
  if (text.size() <= max_values) return;
  std::uint64_t values = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (!in_string && (c == ',' || c == '[' || c == '{') && ++values > max_values) {
      fail("it has more than the limit of {} values.", max_values);
    }
  }
}

/// Receives the parser's events.
class Builder {
 public:
  bool null() { return add({}); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& text) {
    const bool is_integer = text.find_first_not_of("-0123456789") == std::string::npos;
    return is_integer ? add(Json::Integer{text}) : add(value);
  }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(nlohmann::json::binary_t& /*never in text*/) { return false; }

  bool start_object(std::size_t /*size*/) { return start(); }
  bool start_array(std::size_t /*size*/) { return start(); }
  bool key(std::string& name) {
    open_.back().members.emplace_back(std::move(name), Json());
    return true;
  }
  bool end_object() { return finish(std::move(open_.back().members)); }
  bool end_array() { return finish(std::move(open_.back().items)); }

  static bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                          const nlohmann::json::exception& error) {
    std::string_view message = error.what();
    message.remove_prefix(message.find(' ') + 1);  // "[json.exception.parse_error.101] "
    fail("it is not valid JSON: {}.", printable(message.substr(0, 200)));
  }

  Json take() { return std::move(root_); }

 private:
  struct Container {
    Json::List items;
    Json::Object members;
  };

  bool start() {
    if (open_.size() == Json::max_depth) {
      fail("it is nested deeper than the limit of {} levels.", Json::max_depth);
    }
    open_.emplace_back();
    return true;
  }

  bool finish(Json container) {
    open_.pop_back();
    return add(std::move(container));
  }

  bool add(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (open_.back().members.empty()) {
      open_.back().items.push_back(std::move(value));
    } else {
      open_.back().members.back().second = std::move(value);
    }
    return true;
  }

  std::vector<Container> open_;
  Json root_;
};

std::string quote(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Writes a list's or an object's entries, one a line at the two outer levels of a file.
template <class Entries, class WriteEntry>
void write_entries(std::string& out, const Entries& entries, int depth, const WriteEntry& write) {
  const bool lines = depth != one_line && depth < 2 && !entries.empty();
  const auto new_line = [&](int level) { out.append("\n").append(2UL * level, ' '); };
  for (const auto& entry : entries) {
    if (&entry != entries.data()) out += lines ? "," : ", ";
    if (lines) new_line(depth + 1);
    write(entry, lines ? depth + 1 : one_line);
  }
  if (lines) new_line(depth);
}

}  // namespace

Json Json::parse(std::string bytes) {
  const std::string text = decode_text(std::move(bytes));
  require_few_values(text);
  try {
    Builder builder;
    nlohmann::json::sax_parse(text.data(), text.data() + text.size(), &builder);
    return builder.take();
  } catch (const std::bad_alloc&) {
    throw Error(ErrorKind::out_of_memory,
                fmt::format("there is too little memory to parse its {} of JSON.",
                            format_bytes(text.size())));
  }
}

void Json::write(std::string& out, int depth) const {
  if (const auto* flag = get_if<bool>()) {
    out += *flag ? "true" : "false";
  } else if (const auto* integer = get_if<Integer>()) {
    out += integer->digits;
  } else if (const auto* real = get_if<double>(); real != nullptr && std::isfinite(*real)) {
    out += nlohmann::json(*real).dump();
  } else if (const auto* text = get_if<std::string>()) {
    out += quote(*text);
  } else if (const auto* list = get_if<List>()) {
    out += '[';
    write_entries(out, *list, depth, [&](const Json& item, int inner) { item.write(out, inner); });
    out += ']';
  } else if (const auto* object = get_if<Object>()) {
    out += '{';
    write_entries(out, *object, depth, [&](const auto& member, int inner) {
      out.append(quote(member.first)).append(": ");
      member.second.write(out, inner);
    });
    out += '}';
  } else {
    out += "null";
  }
}

std::string Json::dump() const {
  std::string out;
  write(out, one_line);
  return out;
}

std::string Json::dump_file() const {
  std::string out;
  write(out, 0);
  return out + '\n';
}

template <class T>
const T& Json::expect(std::string_view wanted) const {
  const T* value = get_if<T>();
  if (value == nullptr) fail("{} was expected, not {}.", wanted, excerpt(dump()));
  return *value;
}

std::uint64_t Json::as_unsigned() const {
  const auto value = parse_unsigned(expect<Integer>("a whole number").digits);
  if (!value) fail("{} is not between 0 and 2**64 - 1.", excerpt(dump()));
  return *value;
}

std::vector<std::uint64_t> Json::as_unsigned_list() const {
  std::vector<std::uint64_t> values;
  for (const Json& item : as_list()) values.push_back(item.as_unsigned());
  return values;
}

const std::string& Json::as_string() const { return expect<std::string>("a string"); }
const Json::List& Json::as_list() const { return expect<List>("a list"); }
const Json::Object& Json::as_object() const { return expect<Object>("an object"); }

const Json* Json::find(std::string_view key) const {
  const Json* found = nullptr;
  for (const auto& [name, value] : as_object()) {
    if (name == key) found = &value;
  }
  return found;
}

const Json& Json::at(std::string_view key) const {
  const Json* found = find(key);
  if (found == nullptr) fail("the key \"{}\" is missing.", key);
  return *found;
}

}  // namespace shardwise
