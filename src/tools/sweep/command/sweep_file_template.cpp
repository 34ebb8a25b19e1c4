#include "tools/sweep/command/sweep_file_template.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "base/toml.hpp"

namespace shardwise::sweep {
namespace {

constexpr std::string_view escaping = "For a brace itself, write {{ or }}.";

struct Piece {
  std::string_view text;
  bool is_placeholder = false;
};

std::vector<Piece> pieces_of(std::string_view whole, std::string_view key) {
  std::vector<Piece> pieces;
  for (std::string_view rest = whole; !rest.empty();) {
    std::size_t length = std::min(rest.find_first_of("{}"), rest.size());
    if (length > 0) {
      pieces.push_back({rest.substr(0, length)});
    } else if (rest.starts_with("{{") || rest.starts_with("}}")) {
      pieces.push_back({rest.substr(0, 1)});
      length = 2;
    } else {
      const std::size_t end = rest.find_first_of("{}", 1);
      if (rest.front() == '}' || end == std::string_view::npos || rest[end] != '}') {
        fail("'{}' has an unmatched brace, at {}.\n{}", key, excerpt(rest), escaping);
      }
      pieces.push_back({rest.substr(1, end - 1), true});
      length = end + 1;
    }
    rest.remove_prefix(length);
  }
  return pieces;
}

std::string without_nul(std::string word, std::string_view key) {
  if (word.find('\0') != std::string::npos) {
    fail("'{}' has a NUL character in {}, which no argument or path can.", key, excerpt(word));
  }
  return word;
}

}  // namespace

std::set<std::string> placeholders_in(std::string_view text, std::string_view key) {
  std::set<std::string> names;
  for (const auto& [name, is_placeholder] : pieces_of(text, key)) {
    if (is_placeholder && name != "dir" && name != "shared") names.emplace(name);
  }
  return names;
}

std::string Filler::word(std::string_view text, std::string_view key) {
  return without_nul(fill(text, key, false), key);
}

Argv Filler::words(const Argv& texts, std::string_view key) {
  Argv all;
  for (const std::string& text : texts) {
    const auto pieces = pieces_of(text, key);
    const Json* value =
        pieces.size() == 1 && pieces.front().is_placeholder ? find(pieces.front().text) : nullptr;
    if (const auto* list = value != nullptr ? value->get_if<Json::List>() : nullptr) {
      for (const Json& item : *list) all.push_back(without_nul(spend(text_of(item)), key));
    } else {
      all.push_back(word(text, key));
    }
  }
  return all;
}

std::string Filler::content(std::string_view text, std::string_view key) {
  return fill(text, key, true);
}

std::string Filler::fill(std::string_view text, std::string_view key, bool takes_lists) {
  std::string filled = spend("");
  for (const auto& [piece, is_placeholder] : pieces_of(text, key)) {
    if (!is_placeholder) {
      filled += spend(std::string(piece));
    } else if (piece == "dir" || piece == "shared") {
      filled += spend(piece == "dir" ? paths_.own : paths_.shared);
    } else if (const Json* value = find(piece)) {
      if (!takes_lists && value->get_if<Json::List>() != nullptr) {
        fail("{} is a list, so in '{}' it must be a whole argument, and not part of {}.",
             excerpt(piece), key, excerpt(text));
      }
      filled += spend(text_of(*value));
    } else {
      std::vector<std::string_view> known{"dir", "shared"};
      for (const auto& param : params_) known.emplace_back(param.first);
      fail("'{}' asks for {}, which is not a parameter of the control. {}\n{}", key, excerpt(piece),
           suggest(piece, known), escaping);
    }
  }
  return filled;
}

const Json* Filler::find(std::string_view name) const {
  const auto found = std::ranges::find(params_, name, &Json::Object::value_type::first);
  return found == params_.end() ? nullptr : &found->second;
}

std::string Filler::spend(std::string text) {
  const std::uint64_t cost = text.size() + 8;  // An empty argument is not free.
  if (cost > room_) {
    fail("its cases are too large once their placeholders are filled in: the limit is 32 MiB.");
  }
  room_ -= cost;
  return text;
}

}  // namespace shardwise::sweep
