#include <algorithm>
#include <cmath>

#include "report/chart.hpp"
#include "report/document.hpp"
#include "tools/sweep/report_parts.hpp"

namespace shardwise::sweep {
namespace {

constexpr std::size_t most_rows = 100;
constexpr double line_height = 12;
constexpr double row_padding = 5;

/// Finite even for a ratio that has overflowed.
double log_of(double ratio) { return std::log(std::clamp(ratio, 1e-100, 1e100)); }

/// In logarithms, so that half the time and twice the time are equally far from the control.
struct Axis {
  double from;
  double to;

  [[nodiscard]] bool shows(double ratio) const {
    return log_of(ratio) >= from && log_of(ratio) <= to;
  }
  [[nodiscard]] double percent(double ratio) const {
    return 100 * std::clamp((log_of(ratio) - from) / (to - from), 0.0, 1.0);
  }
};

/// A case several times further from the control than most lies beyond the axis.
Axis choose_axis(const Report& report, const std::vector<std::size_t>& rows) {
  const double margin = std::max(report.cohort.protocol.margin, 0.001);
  std::vector<Estimate> estimates;
  std::vector<double> distances;
  std::vector<double> widths{0};
  for (const std::size_t who : rows) {
    const Finding& finding = finding_of(report, who);
    for (const auto& estimate : {finding.screening, finding.confirmation}) {
      if (!estimate) continue;
      estimates.push_back(*estimate);
      widths.push_back(log_of(estimate->high.value_or(1)) - log_of(estimate->low.value_or(1)));
    }
    if (who != twin || rows.size() == 1) {
      distances.push_back(std::abs(log_of(finding.estimate().value_or(Estimate()).median)));
    }
  }
  std::ranges::sort(distances);
  const double upper_quartile = distances[(distances.size() - 1) * 3 / 4];
  const double reach = 4 * std::max({upper_quartile, median(widths), margin});

  Axis axis{log_of(1 - margin), log_of(1 + margin)};
  for (const Estimate& estimate : estimates) {
    if (std::abs(log_of(estimate.median)) > reach) continue;
    axis.from =
        std::min(axis.from, std::max(log_of(estimate.low.value_or(estimate.median)), -reach));
    axis.to = std::max(axis.to, std::min(log_of(estimate.high.value_or(estimate.median)), reach));
  }
  const double room = (axis.to - axis.from) / 20;
  return {axis.from - room, axis.to + room};
}

/// Round percentages on a short axis, and powers of two on a long one.
Markup grid(const Axis& axis, double height) {
  constexpr int most_ticks = 8;
  const bool is_short = axis.to - axis.from < 1.5;
  const double rough = (std::exp(axis.to) - std::exp(axis.from)) / most_ticks;
  const double decade = std::pow(10, std::floor(std::log10(rough)));
  const double step = decade * (rough <= 2 * decade ? 2 : rough <= 5 * decade ? 5 : 10);
  const double doublings = std::ceil((axis.to - axis.from) / std::log(2) / most_ticks);
  Markup svg;
  for (int tick = -most_ticks; tick <= most_ticks; ++tick) {
    const double ratio = is_short ? 1 + tick * step : std::exp2(tick * doublings);
    if (ratio <= 0 || !axis.shows(ratio)) continue;
    const std::string label = tick == 0  ? "control"
                              : is_short ? fmt::format("{:+g}%", 100 * tick * step)
                              : tick > 0 ? fmt::format("{:g}x", ratio)
                                         : fmt::format("1/{:g}", 1 / ratio);
    svg += chart::x_label(axis.percent(ratio), height, label) +
           chart::vertical_line(tick == 0 ? "limit" : "grid", axis.percent(ratio), 0, height);
  }
  return svg;
}

/// The middle of a name that would not fit beside the plot is left out.
std::string axis_label(const std::string& name) {
  constexpr std::size_t kept = 14;
  std::vector<std::size_t> starts;
  for (std::size_t at = 0; at < name.size(); ++at) {
    if ((static_cast<unsigned char>(name[at]) & 0xC0) != 0x80) starts.push_back(at);
  }
  if (starts.size() <= 2 * kept + 1) return name;
  return name.substr(0, starts[kept]) + "…" + name.substr(starts[starts.size() - kept]);
}

std::string_view colour_of(std::size_t who, Verdict verdict) {
  if (who == twin) return "plain";
  if (verdict == Verdict::faster) return "good";
  return verdict == Verdict::slower ? "bad" : "plain";
}

Markup mark(const Axis& axis, const Estimate& estimate, double y) {
  const double x = axis.percent(estimate.median);
  if (!axis.shows(estimate.median)) {
    const std::string change = format_change(estimate.median);
    return Markup::of(R"(<text class="beyond" x="{}%" y="{}" text-anchor="{}">{}</text>)", x, y + 4,
                      x > 0 ? "end" : "start", x > 0 ? change + " →" : "← " + change);
  }
  const double from = axis.percent(estimate.low.value_or(estimate.median));
  const double to = axis.percent(estimate.high.value_or(estimate.median));
  return Markup::of(R"(<rect x="{:.2f}%" width="{:.2f}%" y="{}" height="2"/>)"
                    R"(<circle cx="{:.2f}%" cy="{}" r="4"/>)",
                    from, to - from, y - 1, x, y);
}

/// Draws a case from `y` down, and moves `y` past it.
Markup row(const Report& report, std::size_t who, const Axis& axis, double& y) {
  const Finding& finding = finding_of(report, who);
  const std::string name = name_of(report, who);
  const double top = y;
  y += row_padding;
  Markup marks;
  for (const auto& [phase, estimate] :
       {std::pair{"screening", finding.screening}, {"confirmation", finding.confirmation}}) {
    if (!estimate) continue;
    marks +=
        Markup::of(R"(<g class="{0} {1}"><title>{2}, {0}: {3} ({4}), {5}</title>{6}</g>)", phase,
                   colour_of(who, estimate->verdict), name, format_change(estimate->median),
                   format_interval(*estimate), verdict_name(estimate->verdict),
                   mark(axis, *estimate, y + line_height / 2));
    y += line_height;
  }
  y += row_padding;
  return Markup::of(
      R"(<g class="case{}">{}{}{}</g>)", who == report.conclusion.winner ? " winner" : "",
      chart::y_label((top + y) / 2, axis_label(name)), marks, chart::horizontal_line("grid", y));
}

}  // namespace

Markup interval_chart(const Report& report) {
  std::vector<std::size_t> rows = ranking(report);
  std::erase(rows, control);
  if (rows.empty()) return {};
  Markup left_out;
  if (rows.size() > most_rows + 1) {
    left_out = Markup::of("<span>The plot has the fastest {} of {} cases.</span>", most_rows,
                          doc::grouped(rows.size() - 1));
    rows.resize(most_rows + 1);
  }
  const Axis axis = choose_axis(report, rows);
  double height = 0;
  Markup marks;
  for (const std::size_t who : rows) marks += row(report, who, axis, height);

  const double margin = report.cohort.protocol.margin;
  const Markup band = Markup::of(R"(<rect class="band" x="{:.2f}%" width="{:.2f}%" height="{}"/>)",
                                 axis.percent(1 - margin),
                                 axis.percent(1 + margin) - axis.percent(1 - margin), height);
  const Markup legend =
      chart::swatch("good", "faster") + chart::swatch("bad", "slower") +
      chart::swatch("plain", "equivalent, undecided, or the twin, which shows the noise") +
      chart::swatch("band", fmt::format("margin of {:g}%", 100 * margin)) +
      Markup::of("<span>○ screening</span><span>● confirmation</span>");
  return chart::frame("intervals",
                      "Median change against the control, with its interval. Left is better.",
                      height, band + grid(axis, height) + marks, legend + left_out);
}

Markup interval_chart_style() {
  return Markup::of(
      ".intervals{{overflow-x:auto}}.intervals .plot{{padding:10px 24px 24px "
      "230px;min-width:650px}}"
      ".band{{fill:var(--plain);opacity:.2}}.case text{{font-size:12px;fill:var(--ink)}}"
      ".winner>text{{font-weight:700}}.case .beyond{{fill:inherit}}"
      "g.good{{stroke:var(--good)}}g.bad{{stroke:var(--bad)}}g.plain{{stroke:var(--plain)}}"
      ".case rect,.case text{{stroke:none}}"
      ".screening circle{{fill:var(--page);stroke-width:1.5}}.screening rect{{opacity:.6}}");
}

}  // namespace shardwise::sweep
