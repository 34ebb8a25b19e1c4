#include "base/json.hpp"

#include <cmath>
#include <new>
#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "base/json_reader.hpp"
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

/// Makes a tree of strict JSON: no NaN or Infinity, and only valid UTF-8.
class Builder {
 public:
  explicit Builder(const std::string& text) : text_(text), reader_(text) {}

  Json build() && {
    try {
      reader_.read([&](const JsonToken& token) {
        take(token);
        return true;
      });
      // Some writers pad a header with nulls.
      if (!reader_.at_end() && text_[reader_.offset()] != '\0') {
        reader_.unexpected("the end of the text");
      }
    } catch (const Error& error) {
      if (open_.size() == Json::max_depth) throw;
      const std::size_t line_start = text_.substr(0, reader_.offset()).rfind('\n') + 1;
      fail("it is not valid JSON: at line {}, column {}, {}", reader_.line(),
           reader_.offset() - line_start + 1, error.what());
    }
    return std::move(root_);
  }

 private:
  using Type = JsonToken::Type;

  struct Container {
    bool is_object;
    Json::List items{};
    Json::Object members{};
  };

  void take(const JsonToken& token) {
    if (!is_utf8(token.name) || !is_utf8(token.text)) reader_.unexpected("text in UTF-8");
    if (token.type == Type::end) {
      Container last = std::move(open_.back());
      open_.pop_back();
      return add(last.is_object ? Json(std::move(last.members)) : Json(std::move(last.items)));
    }
    if (!open_.empty() && open_.back().is_object) {
      open_.back().members.emplace_back(token.name, Json());
    }
    if (token.type == Type::list || token.type == Type::object) {
      open_.push_back({token.type == Type::object});
    } else {
      add(scalar(token));
    }
  }

  Json scalar(const JsonToken& token) {
    if (token.type == Type::null) return {};
    if (token.type == Type::boolean) return token.text == "true";
    if (token.type == Type::string) return token.text;
    if (token.text == "-0") return 0;
    if (is_integer(token.text)) return Json::Integer{std::string(token.text)};
    const double value = number_value(token.text);
    if (!std::isfinite(value)) reader_.unexpected("a finite number");
    return value;
  }

  void add(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (open_.back().is_object) {
      open_.back().members.back().second = std::move(value);
    } else {
      open_.back().items.push_back(std::move(value));
    }
  }

  std::string_view text_;
  JsonReader reader_;
  std::vector<Container> open_;
  Json root_;
};

// nlohmann-json writes strings and reals. Stored recipes are hashed, and other libraries choose
// other digits for some reals.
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
    return Builder(text).build();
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
