#include "formats/name_range.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/text.hpp"

namespace shardwise {

std::uint64_t NameRange::count() const {
  return std::min<std::uint64_t>(std::max(first, last) - std::min(first, last), max_size) + 1;
}

std::string NameRange::number(std::uint64_t index) const {
  return fmt::format("{:0{}}", first <= last ? first + index : first - index, width);
}

std::optional<NameRange> find_range(std::string_view text, std::size_t from) {
  constexpr std::size_t none = std::string_view::npos;
  const auto is_padded = [](std::string_view end) { return end.size() > 1 && end[0] == '0'; };
  for (std::size_t open = text.find('{', from); open != none; open = text.find('{', open + 1)) {
    const std::size_t close = text.find_first_not_of("0123456789.", open + 1);
    if (close == none || text[close] != '}') continue;
    const std::string_view inside = text.substr(open + 1, close - open - 1);
    const std::size_t dots = inside.find("..");
    if (dots == none) continue;
    const std::string_view low = inside.substr(0, dots);
    const std::string_view high = inside.substr(dots + 2);
    const auto first = parse_unsigned(low);
    const auto last = parse_unsigned(high);
    if (!first || !last) continue;
    return NameRange{open, close + 1, *first, *last,
                     is_padded(low) || is_padded(high) ? std::max(low.size(), high.size()) : 1};
  }
  return std::nullopt;
}

}  // namespace shardwise
