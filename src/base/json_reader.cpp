#include "base/json_reader.hpp"

#include <rapidjson/reader.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "base/fail.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace shardwise {

/// RapidJSON's input. It is told to parse in place, so that it copies no number, but the strings
/// that it unescapes go to a buffer and leave the text as it is.
struct JsonStream {
  using Ch = char;
  /// The parser works on copies of the stream, so what it shares with the handler lies outside.
  struct Strings {
    char* room;           ///< For the next one.
    std::size_t end = 0;  ///< Of the last one, in the text.
  };

  // NOLINTBEGIN(readability-identifier-naming): RapidJSON's names
  [[nodiscard]] char Peek() const { return *next; }  // A std::string ends with a null.
  char Take() { return *next++; }
  [[nodiscard]] std::size_t Tell() const { return next - begin; }
  char* PutBegin() { return out = strings->room; }
  void Put(char c) { *out++ = c; }
  std::size_t PutEnd(const char* start) const {
    strings->end = Tell();
    return out - start;
  }
  // NOLINTEND(readability-identifier-naming)

  const char* begin;
  const char* next;
  Strings* strings;
  char* out = nullptr;
};

}  // namespace shardwise

/// Lets the parser keep the stream in registers within a string or a number.
template <>
struct rapidjson::StreamTraits<shardwise::JsonStream> {
  static constexpr int copyOptimization = 1;  // NOLINT(readability-identifier-naming)
};

namespace shardwise {
namespace {

/// For a number that float64 cannot hold: whether that is because it is so large.
bool is_huge(std::string_view number) {
  const std::string_view mantissa = number.substr(0, number.find_first_of("eE"));
  const auto point = static_cast<double>(std::min(mantissa.find('.'), mantissa.size()));
  const double places = point - static_cast<double>(mantissa.find_first_of("123456789"));
  if (mantissa.size() == number.size()) return places > 0;
  const std::string_view exponent = number.substr(mantissa.size() + 1);
  const auto power = parse_real(exponent);
  return power ? places + *power > 0 : !exponent.starts_with('-');
}

std::string_view expected_instead_of(rapidjson::ParseErrorCode error, bool at_backslash) {
  switch (error) {
    case rapidjson::kParseErrorObjectMissName:
      return "a name in double quotes";
    case rapidjson::kParseErrorObjectMissColon:
      return "':'";
    case rapidjson::kParseErrorObjectMissCommaOrCurlyBracket:
      return "',' or '}'";
    case rapidjson::kParseErrorArrayMissCommaOrSquareBracket:
      return "',' or ']'";
    case rapidjson::kParseErrorNumberTooBig:
      return "a number within the range of float64";
    case rapidjson::kParseErrorNumberMissFraction:
    case rapidjson::kParseErrorNumberMissExponent:
      return "a digit";
    default:  // The rest are faults in a string.
      return at_backslash ? "a valid escape" : "a closing quote";
  }
}

}  // namespace

/// RapidJSON's handler.
class JsonReader::Events : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Events> {
 public:
  using Type = JsonToken::Type;

  Events(JsonReader& reader, const std::function<bool(const JsonToken&)>& visit)
      : reader_(reader), visit_(visit) {}

  rapidjson::ParseResult parse() {
    // Numbers come as text, since RapidJSON's own conversion does not always round correctly.
    constexpr unsigned flags = rapidjson::kParseInsituFlag | rapidjson::kParseNumbersAsStringsFlag |
                               rapidjson::kParseNanAndInfFlag | rapidjson::kParseStopWhenDoneFlag;
    return rapidjson::Reader().Parse<flags>(stream_, *this);
  }

  // NOLINTBEGIN(readability-identifier-naming): RapidJSON's names
  bool Null() { return emit(Type::null, {}, stream_.Tell()); }
  bool Bool(bool value) { return emit(Type::boolean, value ? "true" : "false", stream_.Tell()); }
  bool RawNumber(const char* /*text*/, std::size_t length, bool /*copy*/) {
    const std::string_view number(stream_.next, length);
    // RapidJSON also takes "Inf", "-NaN" and "NaN.2".
    if (!is_digit(number[number.starts_with('-') ? 1 : 0]) && number != "NaN" &&
        number != "Infinity" && number != "-Infinity") {
      reader_.unexpected("a JSON value");
    }
    return emit(Type::number, number, stream_.Tell() + length);
  }
  bool String(const char* text, std::size_t length, bool /*copy*/) {
    return emit(Type::string, {text, length}, strings_.end);
  }
  bool Key(const char* text, std::size_t length, bool /*copy*/) {
    name_ = {text, length};
    strings_.room += length;
    reader_.at_ = strings_.end;
    return true;
  }
  bool StartObject() { return start(Type::object); }
  bool StartArray() { return start(Type::list); }
  bool EndObject(std::size_t /*count*/) { return end(); }
  bool EndArray(std::size_t /*count*/) { return end(); }
  // NOLINTEND(readability-identifier-naming)

 private:
  bool emit(Type type, std::string_view text, std::size_t end) {
    const bool go_on = visit_({type, text, name_, depth_});
    name_ = {};
    strings_.room = reader_.strings_.get();
    reader_.at_ = end;
    return go_on;
  }

  bool start(Type type) {
    if (depth_ == Json::max_depth) {
      fail("it is nested deeper than the limit of {} levels.", Json::max_depth);
    }
    const bool go_on = emit(type, {}, stream_.Tell());
    ++depth_;
    return go_on;
  }

  bool end() {
    --depth_;
    reader_.at_ = stream_.Tell();
    return emit(Type::end, {}, stream_.Tell());
  }

  JsonReader& reader_;
  const std::function<bool(const JsonToken&)>& visit_;
  std::size_t depth_ = 0;
  JsonStream::Strings strings_{reader_.strings_.get()};
  JsonStream stream_{reader_.text_.data(), reader_.text_.data() + reader_.at_, &strings_};
  std::string_view name_;
};

void JsonReader::read(const std::function<bool(const JsonToken&)>& visit) {
  const rapidjson::ParseResult result = Events(*this, visit).parse();
  const rapidjson::ParseErrorCode error = result.Code();
  if (error == rapidjson::kParseErrorNone || error == rapidjson::kParseErrorTermination) return;
  const std::size_t fault = result.Offset();
  if (error == rapidjson::kParseErrorValueInvalid || error == rapidjson::kParseErrorDocumentEmpty) {
    // In a word such as "nan", the fault is at the first wrong letter. Quote the whole word.
    unexpected_at(std::min(fault, next_token()), "a JSON value");
  }
  unexpected_at(fault, expected_instead_of(error, text_.substr(fault).starts_with('\\')));
}

bool JsonReader::at_end() {
  at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
  return at_ == text_.size();
}

std::size_t JsonReader::next_token() const {
  const std::size_t next = text_.find_first_not_of(" \t\r\n,:", at_);
  return next == npos ? at_ : next;
}

void JsonReader::unexpected(std::string_view wanted) { unexpected_at(next_token(), wanted); }

void JsonReader::unexpected_at(std::size_t offset, std::string_view wanted) {
  at_ = offset;
  if (at_ == text_.size()) fail("{} was expected, but the text ends. It may be cut short.", wanted);
  std::string_view found = text_.substr(at_, 24);
  found = found.substr(0, found.find_first_of("\r\n"));
  // Where the limit splits a character, leave all of it out.
  while (found.size() > 1 && at_ + found.size() < text_.size() &&
         (text_[at_ + found.size()] & 0xC0) == 0x80) {
    found.remove_suffix(1);
  }
  fail("{} was expected, not {}.", wanted, found.empty() ? "the end of the line" : excerpt(found));
}

std::size_t JsonReader::line() const {
  return 1 + static_cast<std::size_t>(std::ranges::count(text_.substr(0, at_), '\n'));
}

double number_value(std::string_view number) {
  double value = 0;
  // This reads "NaN" and "Infinity" too.
  if (std::from_chars(number.data(), number.data() + number.size(), value).ec == std::errc()) {
    return value;
  }
  value = is_huge(number) ? std::numeric_limits<double>::infinity() : 0.0;
  return number.starts_with('-') ? -value : value;
}

bool is_integer(std::string_view number) {
  return std::ranges::all_of(number, [](char c) { return is_digit(c) || c == '-'; });
}

void unescape_lone_surrogates(std::string& text) {
  constexpr std::size_t size = 6;
  const auto code_at = [&](std::size_t at) {
    const std::string_view escape = std::string_view(text).substr(at, size);
    return escape.starts_with("\\u") ? parse_unsigned(escape.substr(2), 16).value_or(0) : 0;
  };
  std::string before;
  std::size_t copied = 0;
  for (std::size_t at = text.find('\\'); at != npos; at = text.find('\\', at + 2)) {
    const std::uint64_t code = code_at(at);
    if ((code & 0xFC00) == 0xD800 && (code_at(at + size) & 0xFC00) == 0xDC00) {
      at += size;
    } else if ((code & 0xF800) == 0xD800) {
      append_utf8(before.append(text, copied, at - copied), static_cast<char32_t>(code));
      copied = at + size;
    }
  }
  if (copied > 0) text = std::move(before.append(text, copied));
}

}  // namespace shardwise
