#include <algorithm>

#include "report/document.hpp"

namespace shardwise::doc {
namespace {

// Blue passes and orange fails, which colour-blind readers can tell apart. Nothing else has a hue,
// not even a link. In the ramps, muted blues (d0 to d5) stand against strong oranges (m0 to m5), so
// that the faintest mismatch stands out from any match. Greys (n0 to n5) are errors with no
// verdict.
constexpr std::string_view stylesheet = R"(
:root{color-scheme:light dark;--page:#fff;--panel:#f6f8fa;--ink:#1c2128;--faint:#59636e;
--line:#d8dee4;--pass:#175f9e;--pass-wash:#ebf4fc;--fail:#b93509;--fail-wash:#fff2ec;
--good:#4a90c9;--bad:#dd5a12;--plain:#9aa5b1}
@media(prefers-color-scheme:dark){:root{--page:#0f1318;--panel:#191f27;--ink:#e4e9ef;
--faint:#9aa5b1;--line:#303944;--pass:#7ab8ec;--pass-wash:#122233;--fail:#ff9366;
--fail-wash:#2b1912;--good:#4f97d1;--bad:#f5803e;--plain:#647080}}
*{box-sizing:border-box}
body{margin:0 auto;padding:24px clamp(12px,3vw,32px) 48px;max-width:1180px;background:var(--page);
color:var(--ink);font:15px/1.5 system-ui,sans-serif;overflow-wrap:anywhere}
a{color:inherit}
code{font:.9em ui-monospace,Menlo,Consolas,monospace;unicode-bidi:isolate;white-space:pre-wrap}
header{padding:16px 20px;border-left:5px solid var(--pass);border-radius:6px;background:var(--pass-wash)}
header.failed{border-color:var(--fail);background:var(--fail-wash)}
header p,header ul{margin:6px 0 0}
ul{padding-left:20px}
h1{margin:2px 0 0;font-size:21px;font-weight:600;line-height:1.35}
h2{margin:32px 0 8px;font-size:18px;font-weight:600}
h3{margin:0;font-size:16px;font-weight:400}h3 code{font-weight:600}
.badge{padding:.15em .5em;border-radius:4px;font-size:.78em;font-weight:700;letter-spacing:.03em;
vertical-align:.08em;white-space:nowrap;color:var(--pass);background:var(--pass-wash)}
h1 .badge{color:var(--page);background:var(--pass)}
.badge.failed{color:var(--page);background:var(--fail)}
.note,dt,th,.legend{color:var(--faint);font-size:13px}
p{margin:8px 0}
article{margin:16px 0;padding:16px clamp(10px,2vw,20px);border:1px solid var(--line);border-radius:6px}
article:target{outline:2px solid var(--ink)}
.hints{margin:16px 0;padding:8px 20px;border-left:5px solid var(--ink);border-radius:6px;background:var(--panel)}
.hints h2{margin:6px 0 0;font-size:16px}.hints p{white-space:pre-wrap}
summary{cursor:pointer}.section>summary{margin:32px 0 8px}summary h2{display:inline}
dl{display:flex;flex-wrap:wrap;gap:8px 32px;margin:14px 0}
dd{margin:0}
.scroll{overflow-x:auto}
table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}
th,td{padding:5px 10px;border-bottom:1px solid var(--line);text-align:left;white-space:nowrap;
vertical-align:baseline}
th{font-weight:600}
article table{max-width:640px}article td{padding-block:2px}
tr.failed{background:var(--fail-wash)}
.number{text-align:right}td.number{white-space:nowrap}
.name,.prose{min-width:14em;white-space:normal}.number~.prose{min-width:8em;width:8em}td.name a{text-underline-offset:3px}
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
.pointer text{fill:var(--ink);font-weight:600}
.profile .plot .good{shape-rendering:crispEdges}.profile .plot .bad{stroke:var(--bad)}
.profile .plot .ink{stroke:var(--ink)}
.blank{fill:var(--panel);stroke:var(--plain)}
.cells{shape-rendering:crispEdges}.cells rect{fill:transparent}
.map circle{fill:none;stroke:var(--ink);stroke-width:1.5}
.d0{fill:#dbe9f6}.d1{fill:#c4dbef}.d2{fill:#abcbe7}.d3{fill:#90b9de}.d4{fill:#74a6d3}.d5{fill:#5892c7}
.n0{fill:#e1e5ea}.n1{fill:#cdd3da}.n2{fill:#b8c0c9}.n3{fill:#a2acb7}.n4{fill:#8c97a4}.n5{fill:#76828f}
.m0{fill:#fdb43c}.m1{fill:#f99825}.m2{fill:#ef7a15}.m3{fill:#de5c0c}.m4{fill:#c54208}.m5{fill:#a32c06}
@media(prefers-color-scheme:dark){
.d0{fill:#1c3149}.d1{fill:#213e5d}.d2{fill:#264b72}.d3{fill:#2c5988}.d4{fill:#33689e}.d5{fill:#3b78b5}
.n0{fill:#2a323c}.n1{fill:#37414d}.n2{fill:#45505d}.n3{fill:#535f6e}.n4{fill:#626f7f}.n5{fill:#728091}
.m0{fill:#b8480f}.m1{fill:#d05c12}.m2{fill:#e67318}.m3{fill:#f58c24}.m4{fill:#fca636}.m5{fill:#ffc04d}}
@media(max-width:600px){h1{font-size:17px}header,.hints{padding-inline:12px}table{font-size:12px}
.plot{padding-right:12px}dl{gap:6px 20px}th,td{padding:5px 6px;white-space:normal;overflow-wrap:normal}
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

Markup html_of(const Paragraph& paragraph) {
  const Markup& text = paragraph.phrase.markup;
  return text.empty() ? text : Markup::of("<p>{}</p>\n", text);
}

Markup html_of(const Note& note) {
  const Markup& text = note.phrase.markup;
  return text.empty() ? text : Markup::of("<p class=\"note\">{}</p>\n", text);
}

Markup html_of(const Bullets& bullets) {
  Markup items;
  for (const std::string& item : bullets.items) items += Markup::of("<li>{}</li>", item);
  return items.empty() ? items : Markup::of("<ul>{}</ul>\n", items);
}

Markup html_of(const Hints& hints) {
  Markup items;
  for (const std::string& item : hints.items) items += html_of(Paragraph{item});
  if (items.empty()) return items;
  return Markup::of("<aside class=\"hints\"><h2>{}</h2>\n{}</aside>\n",
                    hints.items.size() == 1 ? "Hint" : "Hints", items);
}

Markup html_of(const Facts& facts) {
  Markup items;
  for (const Fact& fact : facts) {
    if (fact.value.markup.empty()) continue;
    items += Markup::of("<div><dt>{}</dt><dd>{}</dd></div>", fact.label, fact.value.markup);
  }
  return items.empty() ? items : Markup::of("<dl>{}</dl>\n", items);
}

Markup count_of_rest(std::size_t shown, std::size_t total) {
  if (total <= shown) return {};
  return html_of(
      Note{fmt::format("And {} more, which the JSON report has.", grouped(total - shown))});
}

Markup html_of(const Table& table) {
  if (table.rows.empty()) return {};
  Markup headings;
  std::vector<Markup> cells(table.rows.size());
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    const auto cell = [&](const Table::Row& row) { return row.cells.at(column).markup; };
    if (std::ranges::all_of(table.rows, &Markup::empty, cell)) continue;
    const auto& [heading, kind] = table.columns[column];
    headings += Markup::of("<th{}>{}</th>", class_of(kind), heading.markup);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      cells[i] += Markup::of("<td{}>{}</td>", class_of(kind), cell(table.rows[i]));
    }
  }
  Markup rows;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    rows += Markup::of("<tr{}>{}</tr>\n", class_if(table.rows[i].failed), cells[i]);
  }
  return Markup::of(R"({}<div class="scroll"><table><thead><tr>{}</tr></thead>)"
                    "<tbody>\n{}</tbody></table></div>\n{}",
                    table.caption.empty() ? Markup() : Markup::of("<h4>{}</h4>", table.caption),
                    headings, rows, count_of_rest(table.rows.size(), table.total));
}

Markup html_of(const Names& names) {
  constexpr std::size_t most_unfolded = 12;
  constexpr std::size_t most_names = 100;
  if (names.count == 0) return {};
  const auto list = [&](std::size_t from, std::size_t to) {
    Markup items;
    for (std::size_t i = from; i < std::min(names.count, to); ++i) {
      items += Markup::of("<li>{}</li>", name(names.at(i)).markup);
    }
    return Markup::of("<ul class=\"names\">{}</ul>\n", items);
  };
  Markup shown = list(0, most_unfolded);
  if (names.count > most_unfolded) {
    shown += Markup::of("<details><summary class=\"note\">{} more</summary>{}{}</details>\n",
                        grouped(names.count - most_unfolded), list(most_unfolded, most_names),
                        count_of_rest(most_names, names.count));
  }
  return Markup::of("<h2>{} ({})</h2>\n{}{}", names.label, grouped(names.count),
                    html_of(Note{names.meaning}), shown);
}

Markup html_of(const Charts& charts) {
  const Markup drawn = charts.draw();
  return drawn.empty() ? drawn : Markup::of("<div class=\"charts\">{}</div>\n", drawn);
}

Markup html_of(const std::vector<Block>& blocks) {
  Markup all;
  for (const Block& block : blocks) {
    all += std::visit([](const auto& one) { return html_of(one); }, block);
  }
  return all;
}

Markup html_of(const Section& section) {
  Markup body = html_of(section.blocks);
  const Markup& heading = section.heading.markup;
  if (body.empty() || heading.empty()) return body;
  if (section.is_folded) {
    return Markup::of("<details class=\"section\"><summary><h2>{}</h2></summary>\n{}</details>\n",
                      heading, body);
  }
  return section.id.empty() ? Markup::of("<section><h2>{}</h2>\n{}</section>\n", heading, body)
                            : Markup::of("<article id=\"{}\"><h3>{}</h3>{}</article>\n", section.id,
                                         heading, body);
}

}  // namespace

std::string render_html(const Document& document) {
  Markup body = Markup::of("<header{}><div class=\"note\">{}</div><h1>{}</h1>{}</header>\n",
                           class_if(!document.passed), document.command, document.headline.markup,
                           html_of(document.summary));
  for (const Section& section : document.sections) body += html_of(section);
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
                     Markup(document.title).source(), stylesheet, document.style.source(),
                     body.source());
}

}  // namespace shardwise::doc
