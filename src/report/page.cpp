#include "report/page.hpp"

#include <algorithm>

namespace shardwise::page {
namespace {

// Blue and orange, which colour-blind readers can tell apart, carry the meaning in charts.
constexpr std::string_view stylesheet = R"(
:root{color-scheme:light dark;--page:#fff;--panel:#f6f8fa;--ink:#1c2128;--faint:#59636e;
--line:#d8dee4;--pass:#17703a;--pass-wash:#eaf7ee;--fail:#b93509;--fail-wash:#fff2ec;
--good:#4a90c9;--bad:#dd5a12;--plain:#9aa5b1;--link:#0a5cb8}
@media(prefers-color-scheme:dark){:root{--page:#0f1318;--panel:#191f27;--ink:#e4e9ef;
--faint:#9aa5b1;--line:#303944;--pass:#5ccb7e;--pass-wash:#12261a;--fail:#ff9366;
--fail-wash:#2b1912;--good:#4f97d1;--bad:#f5803e;--plain:#647080;--link:#79b8ff}}
*{box-sizing:border-box}
body{margin:0 auto;padding:24px clamp(12px,3vw,32px) 48px;max-width:1180px;background:var(--page);
color:var(--ink);font:15px/1.5 system-ui,sans-serif;overflow-wrap:anywhere}
a{color:var(--link)}
code{font:.9em ui-monospace,Menlo,Consolas,monospace;unicode-bidi:isolate;white-space:pre-wrap}
header{padding:16px 20px;border-left:5px solid var(--pass);border-radius:6px;background:var(--pass-wash)}
header.failed{border-color:var(--fail);background:var(--fail-wash)}
header p,header ul{margin:6px 0 0}
ul{padding-left:20px}
h1{margin:2px 0 0;font-size:21px;font-weight:600;line-height:1.35}
h2{margin:32px 0 8px;font-size:18px;font-weight:600}
h3{margin:0;font-size:16px;font-weight:600}
.badge{padding:.15em .5em;border-radius:4px;font-size:.78em;font-weight:700;letter-spacing:.03em;
vertical-align:.08em;white-space:nowrap;color:var(--pass);background:var(--pass-wash)}
h1 .badge{color:var(--page);background:var(--pass)}
.badge.failed{color:var(--page);background:var(--fail)}
.note,dt,th,.legend{color:var(--faint);font-size:13px}
p{margin:8px 0}
article{margin:16px 0;padding:16px clamp(10px,2vw,20px);border:1px solid var(--line);border-radius:6px}
article:target{outline:2px solid var(--link)}
dl{display:flex;flex-wrap:wrap;gap:8px 32px;margin:14px 0}
dd{margin:0}
.scroll{overflow-x:auto}
table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}
th,td{padding:5px 10px;border-bottom:1px solid var(--line);text-align:left;white-space:nowrap;
vertical-align:baseline}
th{font-weight:600}
tr.failed{background:var(--fail-wash)}
.number{text-align:right}td.number{white-space:nowrap}
.name,.prose{min-width:14em;white-space:normal}
.names{display:flex;flex-wrap:wrap;gap:6px;margin:8px 0;padding:0;list-style:none}
.names li{padding:1px 8px;border-radius:4px;background:var(--panel)}
.charts{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(100%,380px),1fr));gap:0 32px}
figure{margin:14px 0}
figcaption,h4{margin:0;font-size:14px;font-weight:600}
.plot{padding:22px 20px 24px 62px}
.plot>svg{display:block;width:100%;overflow:visible}
text{font-size:11px;fill:var(--faint)}
.legend{display:flex;flex-wrap:wrap;gap:2px 16px;margin-top:4px}
.legend svg{margin:0 5px;vertical-align:-1px}
.grid{stroke:var(--line);shape-rendering:crispEdges}
.limit{stroke:var(--ink);stroke-dasharray:4 3}
.limit+text{fill:var(--ink);stroke:var(--page);stroke-width:3px;paint-order:stroke}
.good{fill:var(--good)}.bad{fill:var(--bad)}.plain{fill:var(--plain)}.ink{fill:var(--ink)}
@media(max-width:600px){th,td{padding:5px 6px;white-space:normal;overflow-wrap:normal}
.name,.prose{min-width:11em;overflow-wrap:anywhere}}
@media print{article,figure{break-inside:avoid}*{print-color-adjust:exact}}
)";

Markup class_of(Table::Kind kind) {
  switch (kind) {
    case Table::Kind::number:
      return Markup::of(R"( class="number")");
    case Table::Kind::name:
      return Markup::of(R"( class="name")");
    case Table::Kind::prose:
      return Markup::of(R"( class="prose")");
    case Table::Kind::text:
      break;
  }
  return {};
}

Markup class_if(bool failed) { return failed ? Markup::of(R"( class="failed")") : Markup(); }

}  // namespace

std::string document(std::string_view title, const Markup& body, const Markup& style) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}</title>
<style>{}{}</style>
</head>
<body>
{}</body>
</html>
)",
                     escape_markup(title), stylesheet, style.source(), body.source());
}

Markup verdict(std::string_view command, bool passed, const Markup& sentence, const Markup& more) {
  return Markup::of("<header{}><div class=\"note\">{}</div><h1>{} {}</h1>{}</header>\n",
                    class_if(!passed), command, badge(passed), sentence, more);
}

Markup badge(bool passed) {
  return passed ? Markup::of(R"(<span class="badge">PASS</span>)")
                : Markup::of(R"(<span class="badge failed">FAIL</span>)");
}

Markup section(std::string_view heading, const Markup& body) {
  return Markup::of("<section><h2>{}</h2>\n{}</section>\n", heading, body);
}

Markup note(const Markup& text) { return Markup::of("<p class=\"note\">{}</p>\n", text); }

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

Markup name(std::string_view text) { return Markup::of("<code>{}</code>", shortened(text)); }

std::string grouped(std::uint64_t count) {
  std::string digits = std::to_string(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

Markup name_list(std::string_view heading, std::string_view meaning, std::size_t count,
                 const std::function<std::string_view(std::size_t)>& name_at) {
  constexpr std::size_t most_names = 100;
  if (count == 0) return {};
  Markup items;
  for (std::size_t i = 0; i < std::min(count, most_names); ++i) {
    items += Markup::of("<li>{}</li>", name(name_at(i)));
  }
  Markup body = note(meaning) + Markup::of("<ul class=\"names\">{}</ul>\n", items);
  if (count > most_names) {
    body += note(Markup::of("And {} more.", grouped(count - most_names)));
  }
  return section(fmt::format("{} ({})", heading, grouped(count)), body);
}

Markup facts(const std::vector<Fact>& facts) {
  Markup items;
  for (const auto& [label, value] : facts) {
    items += Markup::of("<div><dt>{}</dt><dd>{}</dd></div>", label, value);
  }
  return Markup::of("<dl>{}</dl>\n", items);
}

void Table::add(const std::vector<Markup>& cells, bool failed) {
  Markup row;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const std::size_t span = i + 1 == cells.size() ? columns_.size() - i : 1;
    row += span > 1 ? Markup::of(R"(<td colspan="{}" class="prose">{}</td>)", span, cells[i])
                    : Markup::of("<td{}>{}</td>", class_of(columns_.at(i).kind), cells[i]);
  }
  rows_ += Markup::of("<tr{}>{}</tr>\n", class_if(failed), row);
}

Markup Table::markup() const {
  Markup headings;
  for (const auto& [heading, kind] : columns_) {
    headings += Markup::of("<th{}>{}</th>", class_of(kind), heading);
  }
  return Markup::of(
      "<div class=\"scroll\"><table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table></div>\n",
      headings, rows_);
}

Markup chart(std::string_view kind, std::string_view caption, double height, const Markup& svg,
             const Markup& legend) {
  return Markup::of(R"(<figure class="{0}"><figcaption>{1}</figcaption><div class="plot">)"
                    R"(<svg height="{2}" role="img" aria-label="{1}">{3}</svg></div>)"
                    "<div class=\"legend\">{4}</div></figure>\n",
                    kind, caption, height, svg, legend);
}

Markup side_by_side(const Markup& charts) {
  return charts.empty() ? Markup() : Markup::of("<div class=\"charts\">{}</div>\n", charts);
}

Markup x_label(double percent, double height, std::string_view text) {
  return Markup::of(R"(<line class="grid" x1="{0:.2f}%" x2="{0:.2f}%" y1="{1}" y2="{2}"/>)"
                    R"(<text x="{0:.2f}%" y="{3}" text-anchor="middle">{4}</text>)",
                    percent, height, height + 5, height + 17, text);
}

Markup y_label(double y, std::string_view text) {
  return Markup::of(R"(<line class="grid" x1="-4" x2="0" y1="{0:.1f}" y2="{0:.1f}"/>)"
                    R"(<text x="-7" y="{1:.1f}" text-anchor="end">{2}</text>)",
                    y, y + 4, text);
}

Markup swatch(std::string_view css_class, std::string_view meaning) {
  return Markup::of(
      R"(<span><svg width="11" height="11"><rect class="{}" width="11" height="11"/></svg>{}</span>)",
      css_class, meaning);
}

}  // namespace shardwise::page
