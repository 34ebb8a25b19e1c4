"""What a sweep says in the terminal, in JSON, in CSV and on its page."""

import csv
import math
import re
import shlex

import numpy as np
import pytest
from scipy import stats
from test_html_reports import AWKWARD, assert_self_contained, text_of

from browser import Browser
from sweep_rig import Rig, by_name

ENOUGH = {"rounds": 9, "finalists": 2, "confirm_rounds": 8}
# Up to 1% more, in a fixed sequence, so that every run has the same noise.
NOISE = "n=$(wc -l < calls); set -- $(($1 * (10000 + (n * n * 37 + n * 11) % 101)))"


@pytest.fixture
def rig(command, tmp_path):
    return Rig(command, tmp_path)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as tab:
        yield tab


def csv_rows(rig):
    [path] = rig.output.glob("*.csv")
    assert path.read_bytes().endswith(b"\r\n")
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, strict=True))


def table_row(text, name):
    [row] = [line for line in text.splitlines() if line.startswith(name + "  ")]
    return re.split(r"\s{2,}", row)


def test_the_figures_are_those_that_scipy_finds_in_what_the_program_printed(rig):
    rig.simple(f'{NOISE}; echo "$1" >> times', {"near": 10}, rounds=12, confirm_rounds=15)
    near = rig.run()["cases"][1]
    printed = map(int, rig.lines("times"))
    samples = [s | {"ms": ms} for s, ms in zip(rig.samples(), printed, strict=True)]
    for series, phase in enumerate(("screening", "confirmation")):
        times = [
            np.array([s["ms"] for s in samples if (s["series"], s["case"]) == (series, who)])
            for who in (0, 1)
        ]
        ratios = times[1] / times[0]
        most = max(np.sum(ratios < 1), np.sum(ratios > 1))
        assert near[phase]["rounds"] == len(ratios)
        assert near[phase]["ratio"] == pytest.approx(np.median(ratios), rel=1e-12)
        assert near[phase]["interval"] == list(stats.quantile_test(ratios).confidence_interval())
        assert near[phase]["p_value"] == pytest.approx(stats.binomtest(most, len(ratios)).pvalue)
    assert near["phase"] == "confirmation"
    assert near["confirmation"].items() <= near.items()


def test_the_four_forms_agree_on_the_winner_and_on_each_verdict(rig):
    cases = {"best": 9.83, "tie": 9.83, "same": 10, "slow": 20}
    rig.simple("echo hits=7", cases, counters=["hits"], check=["true"], **ENOUGH)
    report, text = rig.run(), rig.text()
    verdicts = {"best": "faster", "tie": "faster", "same": "equivalent", "slow": "slower"}
    assert by_name(report, "verdict") == {"control": None, **verdicts}
    roles = ["control", "winner", "finalist", "candidate", "candidate"]
    assert list(by_name(report, "role").values()) == roles
    assert (report["winner"], report["tied_with_winner"]) == ("best", ["tie"])
    assert (report["lowest_mean"], report["checked"], report["pass"]) == ("best", True, True)
    assert (report["twin"]["verdict"], report["twin"]["differs"]) == ("equivalent", False)
    assert report["samples"] == len(rig.lines())
    assert report["cases"][1]["measured"] == {"hits": 7}

    assert text.startswith("Winner: 'best', at -1.70% (95% interval -1.70% to -1.70%)")
    assert "smaller than the margin of 2%" in text
    assert "unchecked" not in text
    assert "Warning" not in text
    assert table_row(text, "(twin)")[2:6] == ["0%", "0% to 0%", "1.000", "(noise)"]
    assert table_row(text, "best")[-1] == "winner, lowest mean"
    assert {name: table_row(text, name)[5] for name in cases} == verdicts

    rows = csv_rows(rig)
    assert {row["name"]: row["verdict"] for row in rows} == {"control": "", **verdicts}
    assert [float(row["ratio"]) for row in rows[1:]] == [ms / 10 for ms in cases.values()]
    assert (rows[4]["params.ms"], float(rows[4]["measured.hits"])) == ("20", 7)
    page = text_of(rig.output / "report.html")
    assert text.splitlines()[0] in page
    assert "\\x" not in page


def test_a_finished_sweep_gives_the_same_bytes_again(rig):
    rig.simple(metric="wall")

    def reports():
        printed = rig.text(), rig.run()
        paths = [path for path in rig.output.iterdir() if path.suffix in {".csv", ".html", ".json"}]
        return printed, {path: path.read_bytes() for path in paths}

    assert reports() == reports()


@pytest.mark.parametrize(
    ("cases", "keys", "reason"),
    [
        ({"a": 5}, {"confirm_rounds": 5}, "too few rounds. A verdict on 1 finalist needs .* 6 or"),
        ({"a": 5, "b": 6}, {"finalists": 2}, "too few rounds. A verdict on 2 finalists .* 7 or"),
        ({"a": 20}, {}, "every finalist is slower"),
        ({"a": 10}, {}, "no finalist is better than equivalent"),
    ],
)
def test_it_says_why_there_is_no_winner(rig, cases, keys, reason):
    rig.simple(cases=cases, **keys)
    assert re.match(f"No winner: {reason}", rig.text())
    assert rig.run()["winner"] is None


def test_one_lucky_sample_gets_the_lowest_mean_but_does_not_win(rig):
    lucky = 'if [ "$1" = 11 ] && mkdir once 2>/dev/null; then echo ms=1; exit; fi'
    rig.simple(lucky, {"lucky": 11})
    report = rig.run()
    assert (report["winner"], report["lowest_mean"]) == (None, "lucky")
    assert "would pick 'lucky', which these rounds do not confirm" in rig.text()


def test_a_winner_whose_output_nothing_checked_is_labelled(rig):
    rig.simple()
    assert rig.text().startswith("Winner (unchecked): 'fast'")
    assert rig.run()["checked"] is False
    assert "Winner (unchecked)" in text_of(rig.output / "report.html")


def test_a_failure_comes_with_its_cause_its_logs_and_a_remedy_that_works(rig):
    rig.simple('[ "$1" = 7 ] && printf "no memory\\377!" && exit 9', {"-it's $bad": 7, "fast": 5})
    text = rig.text(status=1)
    assert re.search(r"-it's \$bad  crashed  .*no memory", text)
    [logs] = re.findall(r"\S+/cases/\S+", text)
    assert "no memory" in (rig.output / logs / "sample.log").read_text(errors="replace")
    assert "1 case failed" in text
    assert "--retry" in text
    assert "no memory" in csv_rows(rig)[1]["detail"]
    assert "no memory" in text_of(rig.output / "report.html")

    after = rig.text(*shlex.split(text[text.index("--accept") :].splitlines()[0]))
    assert "crashed (accepted)" in after
    assert "--accept" not in after
    case = rig.run()["cases"][1]
    assert (case["accepted"], case["verdict"], case["ratio"]) == (True, None, None)


def test_a_failed_control_leaves_no_figures(rig):
    rig.simple('[ "$1" = 10 ] && exit 9')
    text = rig.text(status=1)
    assert text.startswith("No winner: the control did not pass (crashed)")
    assert "--accept" not in text
    assert rig.run(status=1)["twin"] is None
    assert "<figure" not in (rig.output / "report.html").read_text()


def test_names_are_neither_formulas_in_the_csv_nor_commands_to_the_terminal(rig):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\tx", "\rx", " =1"]
    others = ['a,"b"', "two\nlines", "\x1b[2Jwiped", "größe"]
    rig.simple(cases=dict.fromkeys(formulas + others, 5), rounds=1)
    text = rig.text()
    assert not re.search(r"[\x00-\x09\x0b-\x1f]", text)
    assert "\nlines" not in text
    assert list(by_name(rig.run()))[1:] == formulas + others
    assert [row["name"] for row in csv_rows(rig)][1:] == [f"'{name}" for name in formulas] + others


def test_extreme_ratios_leave_valid_json_and_a_drawable_plot(rig):
    rig.simple(cases={"huge": "1e300", "tiny": "1e-320"}, control={"params": {"ms": "1e-10"}})
    assert rig.run()["winner"] == "tiny"
    assert not re.search(r'="-?(nan|inf)', (rig.output / "report.html").read_text())


@pytest.mark.large
def test_names_stay_text_on_a_page_that_fetches_nothing(rig, browser):
    rig.simple(cases=dict.fromkeys(AWKWARD, 5), rounds=1)
    rig.run()
    page = rig.output / "report.html"
    browser.open(page)
    assert_self_contained(browser, page)
    assert set(AWKWARD.values()) <= set(browser.each("td code"))
    assert browser.evaluate("document.title").startswith("Winner (unchecked): '</title><script>")


@pytest.mark.large
def test_the_plot_is_logarithmic_and_one_far_case_does_not_squash_it(rig, browser):
    cases = {"a": 90, "b": 96, "c": 104, "d": 112, "far": 5000}
    rig.simple(NOISE, cases, control={"params": {"ms": 100}}, **ENOUGH)
    report = {case["name"]: case for case in rig.run()["cases"]}
    browser.open(rig.output / "report.html")
    assert browser.each(".case > text") == ["(twin)", *cases]
    assert browser.each(".winner > text") == ["a"]
    assert len(browser.each(".confirmation")) == 3
    [beyond] = browser.each(".beyond")
    assert re.fullmatch(r"(49\.\d|50(\.\d)?)x →", beyond)

    def edges(selector):
        return browser.each(selector, "[e.getBBox().x, e.getBBox().x + e.getBBox().width]")

    [[origin, _]], [band] = edges(".limit"), edges(".plot .band")
    bars = edges(".screening rect")[1:]
    scale = (bars[0][0] - origin) / math.log(report["a"]["screening"]["interval"][0])
    intervals = [report[name]["screening"]["interval"] for name in "abcd"]
    expected = origin + scale * np.log([*intervals, [0.98, 1.02]])
    np.testing.assert_allclose([*bars, band], expected, atol=0.5)
    assert bars[-1][1] - bars[0][0] > 0.8 * browser.each(".plot > svg", "e.clientWidth")[0]

    browser.open(rig.output / "report.html", width=375)
    assert browser.evaluate("document.documentElement.scrollWidth") <= 375
