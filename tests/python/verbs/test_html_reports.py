"""The pages that `compare --html` and `parity --html` write."""

import html
import json
import os
import re

import numpy as np
import pytest

import shardwise as sw
from browser import Browser

# Each name, and the text that the page shows for it.
AWKWARD = {
    name: name
    for name in [
        "</title><script>document.title = 'ran'</script>",
        '"><img src="missing.png" onerror="document.title = 1">',
        "' onmouseover='1",
        "</style></svg><b>bold</b><!--",
        "&amp; &#60; {0} {}",
        "größe 重み 🙂",
    ]
} | {
    "bell\a line\n escape\x1b": r"bell\x07 line\x0a escape\x1b",
    "left\u202eright\u2066\x85": r"left\u202eright\u2066\u0085",
}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as tab:
        yield tab


@pytest.fixture
def compare_page(command, tmp_path):
    def write(actual, expected, *options, status=1):
        for side, arrays in (("actual", actual), ("expected", expected)):
            np.savez(tmp_path / f"{side}.npz", **arrays)
        page = tmp_path / "page.html"
        sides = tmp_path / "actual.npz", tmp_path / "expected.npz"
        command("compare", *sides, "--html", page, *options, status=status)
        return page

    return write


@pytest.fixture
def parity_page(command, tmp_path):
    def write(actual, expected, *options, status=1, **recorded):
        for side, run in (("actual", actual), ("expected", expected)):
            rows = [{"key": key, "probs": [p, 1 - p]} for key, p in run.items()]
            (tmp_path / f"{side}.json").write_text(json.dumps({"rows": rows, **recorded}))
        page = tmp_path / "page.html"
        sides = tmp_path / "actual.json", tmp_path / "expected.json"
        command("parity", *sides, "--html", page, *options, status=status)
        return page

    return write


def text_of(page):
    body = page.read_text(encoding="utf-8").partition("<body>")[2]
    return html.unescape(re.sub(r"<[^>]*>", "", body))


def tooltips(page, chart):
    figures = re.findall(rf'<figure class="{chart}">.*?</figure>', page.read_text())
    return re.findall(r"<title>(.*?)</title>", "".join(figures))


def planted(shape, index, value=1.0):
    actual = np.zeros(shape, np.float32)
    actual[index] = value
    return {"x": actual}, {"x": np.zeros(shape, np.float32)}


def assert_self_contained(browser, page):
    assert browser.each("script, img, b, link, iframe, object, embed, image, use") == []
    attributes = browser.each("*", "e.getAttributeNames()")
    assert not [name for names in attributes for name in names if name.startswith(("on", "src"))]
    assert all(browser.each("[href]", "!!document.querySelector(e.getAttribute('href'))"))
    assert browser.requests() == [page.as_uri()]
    assert browser.complaints() == []
    [policy] = browser.each("meta[http-equiv=Content-Security-Policy]", "e.content")
    assert policy.startswith("default-src 'none';")


@pytest.mark.parametrize(("value", "status", "verdict"), [(0, 0, "PASS"), (1, 1, "FAIL")])
def test_the_compare_page_leads_with_the_verdict(compare_page, value, status, verdict):
    page = compare_page(*planted(4, 1, value), status=status)
    assert text_of(page).split()[:2] == ["shardwise", "compare" + verdict]


def test_the_histogram_counts_every_element_in_its_power_of_two(compare_page):
    errors = np.array([0, 0, 0, 0.25, 0.3, 0.49, 8, np.nan])
    page = compare_page({"x": errors}, {"x": np.zeros(8)}, "--atol", 1)
    assert sorted(tooltips(page, "histogram")) == [
        "0.25 to 0.5: 3 elements",
        "8 to 16: 1 element",
        "NaN or infinite: 1 element",
        "equal: 3 elements",
    ]


def test_errors_of_every_size_are_merged_into_few_bars_and_none_is_lost(compare_page):
    errors = np.ldexp(1.0, np.arange(-1074, 1024))
    page = compare_page({"x": errors}, {"x": np.zeros_like(errors)})
    bars = tooltips(page, "histogram")
    assert len(bars) <= 48
    assert sum(int(bar.split()[-2]) for bar in bars) == errors.size
    assert not re.search(r'="-?(nan|inf)', page.read_text())


def test_a_page_of_many_arrays_keeps_the_late_failure_and_says_what_it_left_out(compare_page):
    expected = {f"layer{i}": np.zeros(2) for i in range(3000)}
    actual = {name: np.full(2, 1e-9) for name in expected} | {"layer2990": np.ones(2)}
    page = compare_page(actual, expected)
    text = text_of(page)
    assert "The first to fail is layer2990" in text
    assert "leaves out 2,000 of the 3,000 arrays, 0 of them failing" in text
    assert '<article id="array-2990">' in page.read_text()
    assert page.stat().st_size < 1_000_000


def layers(count=40):
    """Expected values of very different scales, a baseline, and a run that fails from layer 30."""
    rng = np.random.default_rng(0)
    names = [f"net.{layer}.{part}" for layer in range(count) for part in ("attn", "mlp")]
    expected = {name: 10.0 ** (at % 5) * rng.standard_normal(500) for at, name in enumerate(names)}

    def run(error_at):
        return {
            name: (x + error_at(at) * x.std() * rng.uniform(-1, 1, 500)).astype("f4")
            for at, (name, x) in enumerate(expected.items())
        }

    return run(lambda at: 4e-3 if at >= 60 else 1e-3), expected, run(lambda at: 1e-3)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.fixture
def layers_page(tmp_path):
    actual, expected, baseline = layers()
    sw.compare(actual, expected, baseline=baseline, html=tmp_path / "layers.html")
    return tmp_path / "layers.html"


@pytest.mark.parametrize("has_baseline", [False, True])
def test_the_chart_has_each_arrays_relative_error_or_its_noise_ratio(tmp_path, has_baseline):
    actual, expected, baseline = layers()
    page = tmp_path / "page.html"
    sw.compare(actual, expected, baseline=baseline if has_baseline else None, html=page)
    drawn = {tip.split(": ")[0]: float(tip.split()[1]) for tip in tooltips(page, "profile")}
    assert drawn == pytest.approx(
        {
            name: rms(actual[name] - x) / rms(baseline[name] - x if has_baseline else x)
            for name, x in expected.items()
        },
        rel=0.01,
    )
    assert ("limit 3" in text_of(page)) == has_baseline
    assert "N in net.N" in text_of(page)


def test_an_array_that_fails_by_its_ratio_has_no_cell_in_the_colour_of_a_match(layers_page):
    first = re.search(r"<article.*?</article>", layers_page.read_text(), re.DOTALL)[0]
    assert set(re.findall(r'<path class="(.)', first)) == {"n"}


def test_a_partial_page_lists_the_names_and_rows_left_out(compare_page):
    actual = {"x": np.ones(1234), "extra": np.ones(1)}
    text = text_of(compare_page(actual, {"x": np.ones(4)}, "--partial", status=0))
    assert re.search(r"the last 1230 rows of actual.*Only in actual \(1\).*extra", text, re.DOTALL)


def test_rows_left_out_are_named_though_failures_fill_the_table(compare_page):
    actual = {f"l{index}": np.ones(2) for index in range(1100)}
    expected = {name: np.zeros(2) for name in actual} | {"l1090": np.ones(3)}
    assert "l1090" in text_of(compare_page(actual, expected, "--partial")).split("left out (1)")[1]


def test_bytes_that_are_not_utf8_are_spelled_out(command, tmp_path):
    path = tmp_path / os.fsdecode(b"a\xff\xc0\xbc\xed\xa0\x80\xe2\x82.npy")
    np.save(path, np.ones(2))
    command("compare", path, path, "--html", tmp_path / "page.html", errors="replace")
    assert r"a\xff\xc0\xbc\xed\xa0\x80\xe2\x82.npy" in text_of(tmp_path / "page.html")


def test_a_page_of_many_rows_stays_small_and_keeps_the_one_bad_row(parity_page):
    expected = {f"q{i}": 0.75 for i in range(20_000)}
    actual = dict.fromkeys(expected, 0.751) | {"q12345": 0.875}
    page = parity_page(actual | {f"new{i}": 0.5 for i in range(5000)}, expected)
    assert "q12345: 0.125 (worst of rows 12,250 to 12,374)" in tooltips(page, "profile")
    assert "And 4,900 more" in text_of(page)
    assert page.stat().st_size < 100_000


@pytest.mark.large
@pytest.mark.parametrize("width", [360, 1200])
def test_the_first_failure_is_on_the_first_screen_and_the_chart_points_at_it(
    browser, layers_page, width
):
    browser.open(layers_page, width=width)
    box = "e.getBoundingClientRect().toJSON()"
    assert browser.each("h3 code")[0] == "net.30.attn"
    assert browser.each("h3", box)[0]["bottom"] < 600
    shown = browser.each("td.name", "e.checkVisibility() && e.textContent")
    assert [name for name in shown if name] == list(layers()[0])[60:]
    assert len(shown) == 80

    bar = browser.each(".profile .plot .bad", box)[0]
    marks = [browser.each(".pointer text", box)[0]]
    labels = browser.each(".profile text[text-anchor=middle]", f"[e.textContent, {box}]")
    marks += [place for text, place in labels if text == "30"]
    middles = [(one["left"] + one["right"]) / 2 for one in (bar, *marks)]
    assert middles == pytest.approx([middles[0]] * 3, abs=1.5)
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    assert_self_contained(browser, layers_page)


@pytest.mark.large
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_only_what_passes_is_blue_and_only_what_fails_is_orange(browser, layers_page, scheme):
    browser.open(layers_page, scheme=scheme)

    def hues(selector, style):
        found = set()
        for colour in browser.each(selector, f"getComputedStyle(e).{style}"):
            red, _, blue = map(int, re.findall(r"\d+", colour)[:3])
            found.add("blue" if blue > red + 40 else "orange" if red > blue + 40 else "grey")
        return found

    assert hues(".badge:not(.failed)", "color") == hues(".good", "fill") == {"blue"}
    assert hues(".badge.failed", "backgroundColor") == hues(".bad", "fill") == {"orange"}
    assert hues("a", "color") == hues(".histogram rect", "fill") == {"grey"}


@pytest.mark.large
def test_hints_come_before_the_first_failure_and_are_copied_whole(browser, tmp_path):
    name = "<b>two  spaces & 'quotes' " + "long" * 100
    square = np.arange(64.0).reshape(8, 8)
    report = sw.compare({name: square.T}, {name: square}, html=tmp_path / "page.html")
    browser.open(tmp_path / "page.html", width=360)
    assert browser.each(".hints p", "e.innerText") == report.to_dict()["hints"] != []
    assert browser.each(".hints, article", "e.tagName") == ["ASIDE", "ARTICLE"]
    assert browser.evaluate("document.documentElement.scrollWidth") <= 360
    assert_self_contained(browser, tmp_path / "page.html")


@pytest.mark.large
def test_array_names_stay_text(browser, compare_page):
    actual = {name: np.ones(3) for name in AWKWARD} | {"<b>alone": np.ones(1)}
    page = compare_page(actual, {name: np.zeros(3) for name in AWKWARD})
    browser.open(page)
    assert browser.each("td.name code") == list(AWKWARD.values())
    assert browser.each("h3 code") == list(AWKWARD.values())
    assert [tip.rpartition(": ")[0] for tip in browser.each(".profile title")] == list(
        AWKWARD.values()
    )
    assert browser.each(".names li") == ["<b>alone"]
    assert_self_contained(browser, page)


@pytest.mark.large
def test_keys_and_devices_stay_text(browser, parity_page):
    device = "</td><script>1</script>"
    page = parity_page(dict.fromkeys(AWKWARD, 0.9), dict.fromkeys(AWKWARD, 0.1), device=device)
    browser.open(page)
    assert browser.each(".names li") == list(AWKWARD.values())
    assert browser.each("td code").count(device) == 2
    assert len(browser.each(".histogram, .profile")) == 2
    assert_self_contained(browser, page)


@pytest.mark.large
@pytest.mark.parametrize(
    ("shape", "index", "value", "across", "down"),
    [
        ((1000, 700), (800, 100), 1.0, 100 / 700, 0.8),
        ((4, 50, 300), (1, 10, 299), np.nan, 1.0, 60 / 200),
        ((5, 3), (4, 1), 1.0, 0.5, 0.9),
    ],
)
def test_the_map_paints_a_planted_error_where_it_lies(
    browser, compare_page, shape, index, value, across, down
):
    browser.open(compare_page(*planted(shape, index, value)))
    box = "e.getBoundingClientRect().toJSON()"
    [area] = browser.each(".map .plot .blank", box)
    [cell] = browser.each(".cells path", box)
    assert cell["width"] * cell["height"] < area["width"] * area["height"] / 10
    assert cell["left"] - 2 <= area["left"] + across * area["width"] <= cell["right"] + 2
    assert cell["top"] - 2 <= area["top"] + down * area["height"] <= cell["bottom"] + 2

    [tip] = browser.each(".cells title")
    corners = [json.loads(corner) for corner in re.findall(r"\[.*?\]", tip)]
    assert corners[0] <= list(index) <= corners[-1]
    assert corners[0][-1] <= index[-1] <= corners[-1][-1]


@pytest.mark.large
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_matches_mismatches_and_nan_have_colours_of_their_own(browser, compare_page, scheme):
    actual = np.array([[1e-9, 1], [np.nan, 0]])
    browser.open(compare_page({"x": actual}, {"x": np.zeros((2, 2))}), scheme=scheme)
    fills = browser.each(".cells path, .map .plot .blank", "getComputedStyle(e).fill")
    assert len(set(fills)) == 4


@pytest.mark.large
def test_a_very_long_name_is_shortened_and_does_not_widen_a_narrow_page(browser, compare_page):
    name = "start" + "é" * 20_000 + "end"
    browser.open(compare_page({name: np.ones((9, 9))}, {name: np.zeros((9, 9))}), width=360)
    [shown] = browser.each("h3 code")
    assert re.fullmatch("starté{1,99}…é{1,99}end", shown)
    assert browser.evaluate("document.documentElement.scrollWidth") <= 360
