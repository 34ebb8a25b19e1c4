#include "shardwise/compare.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "common.hpp"
#include "sets.hpp"
#include "shardwise/parity.hpp"
#include "verbs/compare/report.hpp"
#include "verbs/spread.hpp"

namespace shardwise::cli {
namespace {

std::vector<Parameter> report_parameters(std::vector<Parameter> others) {
  others.push_back({Kind::option, "--out", "Also write the JSON report, to this file", "F.json"});
  others.push_back({Kind::option, "--html", "Also write a page, to this file", "F.html"});
  others.push_back({Kind::flag, "--overwrite", "Replace those files if they exist"});
  return others;
}

/// Writes a comparison's files, and words it in the form that was asked for.
template <class Report>
Outcome report_outcome(const Report& report, const Arguments& arguments, ReportFiles& files) {
  files.write(report);
  if (arguments.has("--json")) return {{}, {}, report.passed, {}, {}, to_json(report)};
  return {{}, to_text(report), report.passed};
}

std::vector<Parameter> tolerance_parameters() {
  return {
      {Kind::option, "--rtol", "Relative tolerance (default: by type, or 0 beside --atol)", "R"},
      {Kind::option, "--atol",
       "Absolute tolerance (default: by type and scale, or 0 beside --rtol)", "A"},
      {Kind::option, "--ulps", "Forgive so many steps of the less precise float type", "N"},
      {Kind::flag, "--exact", "Require the same types and bits"},
      {Kind::flag, "--equal-nan", "Let NaN match NaN"},
      {Kind::option, "--outliers", "Allow so many finite mismatches in each array", "N|P%"}};
}

/// What `arguments` leave out is as in `tolerance`, except that the first four options go together.
Tolerance parse_tolerance(const Arguments& arguments, Tolerance tolerance = {}) {
  const Tolerance rule{arguments.real("--rtol"), arguments.real("--atol"),
                       arguments.number("--ulps"), arguments.has("--exact")};
  if (rule.rtol || rule.atol || rule.ulps || rule.exact) {
    tolerance.rtol = rule.rtol;
    tolerance.atol = rule.atol;
    tolerance.ulps = rule.ulps;
    tolerance.exact = rule.exact;
  }
  tolerance.equal_nan = tolerance.equal_nan || arguments.has("--equal-nan");
  if (const auto text = arguments.text("--outliers")) {
    const bool is_share = text->ends_with('%');
    const auto percent = is_share ? parse_real(text->substr(0, text->size() - 1)) : 0.0;
    const auto count = is_share ? 0 : parse_typed_number(*text);
    if (!percent || !count) {
      fail("--outliers must be a count or a share, as in 10 or 0.1%, not {}.", excerpt(*text));
    }
    tolerance.outliers = *count;
    tolerance.outlier_fraction = *percent / 100;
  }
  return tolerance;
}

/// "PATTERN:rtol=1e-2,equal-nan"
std::pair<std::string, Tolerance> parse_named(const std::string& text, const Tolerance& general) {
  const auto refuse = [&] {
    fail(
        "--tolerance must be a name or pattern, a colon, and some of rtol=R, atol=A, ulps=N, "
        "exact, equal-nan and outliers=N, with commas between; not {}.",
        excerpt(text));
  };
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos) refuse();
  const auto known = tolerance_parameters();
  Arguments arguments;
  for (const std::string_view part : split(std::string_view(text).substr(colon + 1), ',')) {
    const std::size_t equals = part.find('=');
    const bool has_value = equals != std::string_view::npos;
    std::string name = fmt::format("--{}", trim(part.substr(0, equals)));
    std::ranges::replace(name, '_', '-');
    const auto found = std::ranges::find(known, name, &Parameter::name);
    if (found == known.end() || has_value == (found->kind == Kind::flag)) refuse();
    arguments.set(name, {std::string(has_value ? trim(part.substr(equals + 1)) : "")});
  }
  return {text.substr(0, colon), parse_tolerance(arguments, general)};
}

Outcome run_compare(const Arguments& arguments, const Execution& execution) {
  CompareOptions options{.tolerance = parse_tolerance(arguments),
                         .partial = arguments.has("--partial"),
                         .map = arguments.has("--html"),
                         .execution = execution,
                         .selection = chosen_selection(arguments),
                         .common_names = arguments.has("--common-names")};
  std::vector sources{arguments.at("ACTUAL"), arguments.at("EXPECTED")};
  const auto baseline = arguments.text("--baseline");
  if (baseline) {
    if (os::is_same_file(*baseline, sources.front()))
      fail_on(*baseline, "is both ACTUAL and the baseline, so it would excuse its own errors.");
    sources.push_back(*baseline);
  }
  if (const auto factor = arguments.real("--noise-factor")) {
    if (!baseline) fail("--noise-factor needs --baseline.");
    options.noise_factor = *factor;
  }
  if (const auto name = arguments.text("--expected-as")) options.expected_as = DType::parse(*name);
  for (const std::string& text : arguments.all("--tolerance")) {
    options.tolerance_by_name.push_back(parse_named(text, options.tolerance));
  }
  std::optional<ReportFiles> files;
  if (arguments.ranks().rank() == 0) {
    files.emplace(arguments.text("--out"), arguments.text("--html"), arguments.has("--overwrite"),
                  sources);
  }
  const auto comparison =
      compare_sources(arguments.at("ACTUAL"), arguments.at("EXPECTED"), baseline,
                      open_options(arguments, execution), options, arguments.ranks());
  if (!comparison) return {};
  Outcome outcome = report_outcome(*comparison, arguments, *files);
  if (os::is_same_file(arguments.at("ACTUAL"), arguments.at("EXPECTED"))) {
    outcome.warnings.push_back(
        fmt::format("both sides are {}.", printable(arguments.at("ACTUAL"))));
  }
  return outcome;
}

Outcome run_parity(const Arguments& arguments, const Execution& execution) {
  const ParityOptions defaults;
  const ParityOptions options{.max_dp = arguments.real("--max-dp").value_or(defaults.max_dp),
                              .max_h_sel = arguments.real("--max-h-sel"),
                              .near_tie = arguments.real("--near-tie").value_or(defaults.near_tie),
                              .partial = arguments.has("--partial"),
                              .require_backend = arguments.text("--require-backend"),
                              .execution = execution};
  RunFiles actual{arguments.at("ACTUAL")};
  RunFiles expected{arguments.at("EXPECTED")};
  if (const auto arrays = arguments.all("--arrays"); !arrays.empty()) {
    actual.arrays = arrays.at(0);
    expected.arrays = arrays.at(1);
  }
  ReportFiles files(arguments.text("--out"), arguments.text("--html"), arguments.has("--overwrite"),
                    {actual.rows, expected.rows});
  const ParityReport report = parity(actual, expected, options);
  Outcome outcome = report_outcome(report, arguments, files);
  outcome.warnings = report.warnings;
  return outcome;
}

}  // namespace

void add_compare_commands(std::vector<Command>& commands) {
  commands.push_back(
      {"parity",
       "Compare two runs of a model on the same questions",
       {"shardwise parity gpu.json cpu.json",
        "shardwise parity gpu.json cpu.json --arrays gpu.npz cpu.npz --require-backend cuda"},
       report_parameters({
           {Kind::positional, "ACTUAL", "The rows of the run under test, as JSON or JSON Lines"},
           {Kind::positional, "EXPECTED", "The rows of the run that is trusted"},
           {Kind::pair, "--arrays", "Each run's hidden states, named by key", "A.npz E.npz"},
           {Kind::flag, "--partial", "Let a key be in one run alone"},
           {Kind::option, "--max-dp",
            "The limit on a probability's error (default: 0.02); a row's sum may be 5 times it",
            "X"},
           {Kind::option, "--max-h-sel",
            "The limit on a hidden state's error (default: by its scale)", "X"},
           {Kind::option, "--near-tie",
            "Let an answer change to one this close to the best (default: 0.02)", "X"},
           {Kind::option, "--require-backend", "Fail unless ACTUAL records this back end", "NAME"},
       }),
       run_parity});
  std::vector<Parameter> parameters{
      {Kind::positional, "ACTUAL", "An array or a set; --rename and --transpose apply to it"},
      {Kind::positional, "EXPECTED", "The same for the reference"}};
  std::ranges::move(tolerance_parameters(), std::back_inserter(parameters));
  parameters.insert(
      parameters.end(),
      {{Kind::repeated, "--tolerance", "Another tolerance for the arrays that a pattern matches",
        "NAME:K=V,..."},
       {Kind::option, "--baseline",
        "A trusted run at ACTUAL's precision, whose errors set the tolerance", "SOURCE"},
       {Kind::option, "--noise-factor", "Allow so many times the baseline's error (default: 3)",
        "X"},
       {Kind::flag, "--common-names", "Compare only the names that both sides have"},
       {Kind::flag, "--partial", "Compare the names and the rows that both sides have"},
       {Kind::option, "--expected-as", "Cast EXPECTED's floats to this type first", "T"},
       stored_as_parameter(),
       allow_gaps_parameter(),
       no_verify_parameter()});
  commands.push_back(
      {"compare",
       "Say whether two sets of arrays agree and, if not, where",
       {"shardwise compare gpu_out/ cpu_out.npy",
        "shardwise compare new.npz old.npz --atol 1e-4 --tolerance 'logits:atol=0.01' --html "
        "diff.html"},
       report_parameters(selection_parameters(std::move(parameters))),
       run_compare,
       false,
       Spread::all_ranks});
}

}  // namespace shardwise::cli
