#include "base/toml.hpp"

#include <sstream>
#include <utility>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "base/toml_library.hpp"

namespace shardwise {
namespace {

constexpr int max_toml_depth = 200;

[[noreturn]] void fail_for_depth() {
  fail("it is nested deeper than the limit of {} levels.", max_toml_depth);
}

Json convert(const toml::node& node, int depth) {
  if (depth > max_toml_depth) fail_for_depth();
  if (const auto* table = node.as_table()) {
    Json::Object members;
    for (const auto& [key, value] : *table) {
      members.emplace_back(key.str(), convert(value, depth + 1));
    }
    return members;
  }
  if (const auto* array = node.as_array()) {
    Json::List items;
    for (const toml::node& item : *array) items.push_back(convert(item, depth + 1));
    return items;
  }
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* integer = node.as_integer()) return integer->get();
  if (const auto* real = node.as_floating_point()) return real->get();
  if (const auto* flag = node.as_boolean()) return flag->get();

  std::ostringstream text;
  if (const auto* date = node.as_date()) text << date->get();
  if (const auto* time = node.as_time()) text << time->get();
  if (const auto* both = node.as_date_time()) text << both->get();
  return text.str();
}

}  // namespace

Json parse_toml(std::string bytes) {
  const std::string text = decode_text(std::move(bytes));
  if (text.size() > max_toml_bytes) {
    fail("it is longer than the limit of {}.", format_bytes(max_toml_bytes));
  }
  try {
    return convert(toml::parse(text), 0);
  } catch (const toml::parse_error& error) {
    // The parser has a limit of its own, which is higher than ours.
    if (error.description().find("TOML_MAX_NESTED") != std::string_view::npos) fail_for_depth();
    fail("line {}, column {} is not valid TOML. {}.", error.source().begin.line,
         error.source().begin.column, printable(error.description()));
  }
}

}  // namespace shardwise
