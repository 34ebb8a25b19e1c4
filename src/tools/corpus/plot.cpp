#include "tools/corpus/plot.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/arithmetic.hpp"
#include "base/text.hpp"
#include "formats/place.hpp"
#include "report/markup.hpp"
#include "tools/corpus/synth/families/families.hpp"

namespace shardwise::corpus {
namespace {

constexpr std::size_t default_panels = 12;
constexpr std::size_t most_panels = 200;
constexpr std::size_t panels_across = 2;
constexpr std::size_t margin = 16;
constexpr std::size_t axis_width = 44;
constexpr std::size_t plot_width = 520;
constexpr std::size_t plot_height = 72;
constexpr std::size_t caption_height = 36;
constexpr std::size_t panel_width = axis_width + plot_width + margin;
constexpr std::size_t panel_height = caption_height + plot_height + margin;

/// The first rows, but with one and then two of each rarer family if the corpus has them anywhere.
std::vector<std::uint64_t> choose_rows(const Corpus& corpus) {
  constexpr std::uint64_t most_probes = 4096;
  const std::uint64_t stride = divide_up(corpus.size(), most_probes) | 1;
  std::vector<std::uint64_t> rows;
  for (const std::size_t turn : {1, 2}) {
    std::map<std::string, std::size_t> seen;
    for (std::uint64_t row = 0; row < corpus.size() && rows.size() < default_panels;
         row += stride) {
      if (++seen[corpus.family(row)] == turn) rows.push_back(row);
    }
  }
  for (std::uint64_t row = 0; row < corpus.size() && rows.size() < default_panels; ++row) {
    if (std::ranges::find(rows, row) == rows.end()) rows.push_back(row);
  }
  std::ranges::sort(rows);
  return rows;
}

std::string_view colour_of(const std::string& family) {
  const auto found = std::ranges::find(families(), family, &FamilyInfo::name);
  return found == families().end() ? "#555555" : found->colour;
}

/// Each column of pixels keeps its lowest and highest value, in their order, so no spike is lost.
/// The line breaks where values are not finite.
std::string trace(std::span<const float> values, float low, float high) {
  const std::size_t steps = std::min(values.size(), plot_width);
  std::string path;
  bool pen_down = false;
  for (std::size_t step = 0; step < steps; ++step) {
    std::vector<float> part;
    std::copy_if(&values[step * values.size() / steps],
                 values.data() + (step + 1) * values.size() / steps, std::back_inserter(part),
                 [](float value) { return std::isfinite(value); });
    if (part.empty()) {
      pen_down = false;
      continue;
    }
    const auto [lowest, highest] = std::ranges::minmax_element(part);
    const std::size_t x = steps == 1 ? 0 : step * plot_width / (steps - 1);
    for (const auto point : {std::min(lowest, highest), std::max(lowest, highest)}) {
      const double share = high > low ? (double{high} - *point) / (double{high} - low) : 0.5;
      path += fmt::format("{}{} {:.1f}", pen_down ? " " : "M", x, share * plot_height);
      pen_down = true;
    }
  }
  return path;
}

Markup panel(const Corpus& corpus, std::uint64_t row) {
  const std::string family = corpus.family(row);
  std::vector<float> values(static_cast<std::size_t>(corpus.lengths()[row]));
  const Window whole{row, 0, values.size()};
  corpus.read({&whole, 1}, values);
  float low = HUGE_VALF;
  float high = -HUGE_VALF;
  for (const float value : values) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
  }

  const std::string formula = corpus.formula(row);
  constexpr std::size_t characters_that_fit = 86;
  Markup svg = Markup::of(
      R"(<text y="-22"><tspan font-weight="bold" fill="{}">{}</tspan> row {}, {} values, scale factor {:.3g}</text>)"
      R"(<text y="-7" font-size="11"{}>{}</text><rect width="{}" height="{}" fill="#f6f8fa"/>)",
      colour_of(family), family, row, values.size(), corpus.scale_factors()[row],
      formula.size() > characters_that_fit
          ? Markup::of(R"( textLength="{}" lengthAdjust="spacingAndGlyphs")", plot_width)
          : Markup(),
      formula, plot_width, plot_height);
  if (low > high) return svg;
  return svg +
         Markup::of(
             R"(<g font-size="10" text-anchor="end"><text x="-4" y="8">{:.3g}</text><text x="-4" y="{}">{:.3g}</text></g>)"
             R"(<path fill="none" stroke="{}" stroke-width="0.8" stroke-linejoin="round" d="{}"/>)",
             high, plot_height, low, colour_of(family), trace(values, low, high));
}

std::string svg_path(const std::string& path) {
  if (!has_extension(path, ".svg"))
    fail_on(shown(path), "must end in .svg, since the picture is an SVG file.");
  return path;
}

}  // namespace

Picture::Picture(const std::string& path, bool overwrite)
    : file_(svg_path(path), os::replace_if(overwrite)) {}

std::vector<std::uint64_t> Picture::draw(const Corpus& corpus, std::vector<std::uint64_t> rows) {
  if (rows.empty()) rows = choose_rows(corpus);
  if (rows.empty()) fail("the corpus has no rows to draw.");
  if (rows.size() > most_panels)
    fail("{} rows are over the limit of {} for one picture.", rows.size(), most_panels);

  Markup svg = Markup::of(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" width="{0}" height="{1}" )"
      R"(font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#444444">)"
      "\n<rect width=\"{0}\" height=\"{1}\" fill=\"white\"/>\n",
      std::min(panels_across, rows.size()) * panel_width + margin,
      divide_up(rows.size(), panels_across) * panel_height + margin);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    svg += Markup::of("<g transform=\"translate({} {})\">{}</g>\n",
                      margin + i % panels_across * panel_width + axis_width,
                      margin + i / panels_across * panel_height + caption_height,
                      panel(corpus, rows[i]));
  }
  file_.commit_text(svg.source() + "</svg>\n");
  return rows;
}

std::vector<std::uint64_t> plot(const Corpus& corpus, const std::string& path,
                                const PlotOptions& options) {
  return Picture(path, options.overwrite).draw(corpus, options.rows);
}

}  // namespace shardwise::corpus
