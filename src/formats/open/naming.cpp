#include "formats/open/naming.hpp"

#include <regex>

#include "base/fail.hpp"
#include "base/os/file.hpp"
#include "base/text.hpp"

namespace shardwise {
namespace {

/// std::regex recurses for each character, of the expression and of the text.
constexpr std::size_t longest_renamed = 1024;

std::regex compile_rule(const std::string& expression) {
  if (expression.size() > longest_renamed)
    fail("rename's expression is over the limit of {} bytes.", longest_renamed);
  // These mean the start and the end in Python, and would be plain letters here.
  for (std::size_t at = 0; (at = expression.find('\\', at)) != npos; at += 2) {
    if (expression[at + 1] == 'A' || expression[at + 1] == 'Z')
      fail("rename's expression {} has \\A or \\Z.\nWrite ^ or $.", excerpt(expression));
  }
  try {
    return std::regex(expression);
  } catch (const std::regex_error& error) {
    fail(
        "rename's expression {} is not valid: {}\nThe syntax is ECMAScript's, with no look-behind, "
        "named groups or flags.",
        excerpt(expression), error.what());
  }
}

/// From Python's spelling of groups, \1 or \g<1>, to that of `std::regex_replace`.
std::string replacement_format(const std::string& text, std::size_t groups) {
  if (groups > 0 && std::regex_search(text, std::regex(R"(\$\d)")))
    fail(R"(rename's text {} has a $ before a digit. Write \1 for the first group.)",
         excerpt(text));
  std::string format;
  for (std::string_view rest = text; !rest.empty();) {
    if (!rest.starts_with('\\') || rest.starts_with("\\\\")) {
      format.append(rest.front() == '$' ? 2 : 1, rest.front());
      rest.remove_prefix(rest.starts_with('\\') ? 2 : 1);
      continue;
    }
    const bool is_long = rest.starts_with("\\g<");
    rest.remove_prefix(is_long ? 3 : 1);
    const std::size_t end = is_long ? rest.find('>') : rest.size() > 1 && is_digit(rest[1]) ? 2 : 1;
    const auto group = end == npos ? std::nullopt : parse_unsigned(rest.substr(0, end));
    if (!group || *group > std::min<std::size_t>(groups, 99)) {
      fail(R"(rename's text {} has a \ that names no group. Its expression has {}.)", excerpt(text),
           format_count(groups, "group"));
    }
    format += *group == 0 ? "$&" : fmt::format("${:02}", *group);
    rest.remove_prefix(end + (is_long ? 1 : 0));
  }
  return format;
}

}  // namespace

std::vector<std::size_t> NameFinder::find(const std::string& pattern) {
  for (std::size_t i = positions_.size(); i < names_.size(); ++i) positions_.emplace(names_[i], i);
  std::vector<std::size_t> found;
  for (auto [same, end] = positions_.equal_range(pattern); same != end; ++same)
    found.push_back(same->second);
  if (!found.empty() || pattern.find_first_of("*?[\\") == npos) return found;
  for (std::size_t i = 0; i < names_.size(); ++i) {
    if (os::name_matches(pattern, names_[i])) found.push_back(i);
  }
  return found;
}

void rename_all(std::vector<std::string>& names,
                const std::vector<std::pair<std::string, std::string>>& rules) {
  for (const auto& [expression, text] : rules) {
    const std::regex compiled = compile_rule(expression);
    const std::string format = replacement_format(text, compiled.mark_count());
    for (std::string& name : names) {
      if (name.size() > longest_renamed) {
        fail("the name {} is over the limit of {} bytes for renaming.", excerpt(name),
             longest_renamed);
      }
      name = std::regex_replace(name, compiled, format);
    }
  }
}

}  // namespace shardwise
