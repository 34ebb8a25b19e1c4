#include "report/document.hpp"

#include <cmath>

#include "base/text.hpp"

namespace shardwise {

std::string Markup::escape(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (c == '&' || c == '<' || c == '>' || c == '"' || c == '\'') {
      escaped += fmt::format("&#{};", int{c});
    } else {
      escaped += c;
    }
  }
  return escaped;
}

namespace doc {

Phrase name(std::string_view text) {
  return {std::string(text), Markup::of("<code>{}</code>", shortened(text))};
}

Phrase badge(bool passed) {
  return passed ? Phrase("ok", Markup::of(R"(<span class="badge">PASS</span>)"))
                : Phrase("FAIL", Markup::of(R"(<span class="badge failed">FAIL</span>)"));
}

Phrase verdict(bool passed, std::string_view sentence) {
  return Phrase(passed ? "PASS:" : "FAIL:", badge(passed).markup) + " " + sentence;
}

Phrase link(std::string_view id, const Phrase& phrase) {
  return {phrase.text, Markup::of(R"(<a href="#{}">{}</a>)", id, phrase.markup)};
}

Phrase page_only(const Phrase& phrase) { return {"", phrase.markup}; }

std::string shortened(std::string_view text) {
  constexpr std::size_t kept = 120;
  if (text.size() <= 2 * kept + 8) return std::string(text);
  const auto start_of_character = [text](std::size_t at) {
    for (int i = 0; i < 3 && (static_cast<unsigned char>(text[at]) & 0xC0) == 0x80; ++i) --at;
    return at;
  };
  return fmt::format("{}…{}", text.substr(0, start_of_character(kept)),
                     text.substr(start_of_character(text.size() - kept)));
}

std::string grouped(std::uint64_t count) {
  std::string digits = std::to_string(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string figure(std::optional<double> value) {
  return value ? fmt::format("{:.3g}", *value) : "-";
}

std::string rounded_up(double value) {
  for (double raised = value;; raised = std::nextafter(raised * 1.0005, HUGE_VAL)) {
    std::string text = figure(raised);
    const auto read_back = parse_real(text);
    if (!read_back) return fmt::format("{}", value);
    if (*read_back >= value) return text;
  }
}

}  // namespace doc
}  // namespace shardwise
