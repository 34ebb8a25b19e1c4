"""`shardwise compare`, on files that NumPy and safetensors wrote."""

import html
import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from bench.tools.corpus import PEAK_KIB
from compare_oracle import assert_reports
from helpers import flip_bit, mentions, names_in, save_npy, save_shards, sparse_npy

INDEX = "model.safetensors.index.json"
ONES = np.ones(100)


@pytest.fixture
def files(tmp_path):
    """Saves two sides: an array as .npy, and a dict as .npz."""

    def save(name, side):
        if not isinstance(side, dict):
            return save_npy(tmp_path / f"{name}.npy", np.asarray(side))
        np.savez(tmp_path / f"{name}.npz", **side)
        return tmp_path / f"{name}.npz"

    return lambda actual, expected: (save("left", actual), save("right", expected))


@pytest.fixture
def compare(command, files):
    def run(actual, expected, *flags, passes):
        report = command.json("compare", *files(actual, expected), *flags, status=int(not passes))
        assert report["pass"] is passes
        return report

    return run


def weights(seed=0):
    rng = np.random.default_rng(seed)
    return {
        "embed.weight": rng.standard_normal((30, 8), np.float32),
        "layer.0.bias": rng.standard_normal(8).astype(np.float16),
        "layer.1.bias": rng.standard_normal(8),
        "steps": np.array(7),
    }


def save_model(folder, arrays):
    folder.mkdir()
    owners = {name: f"model-{i % 2 + 1:05}-of-00002.safetensors" for i, name in enumerate(arrays)}
    for file in set(owners.values()):
        part = {name: array for name, array in arrays.items() if owners[name] == file}
        safetensors.numpy.save_file(part, folder / file)
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": owners}))
    return folder


def verdicts(report):
    return {entry["name"]: entry["pass"] for entry in report["arrays"]}


def with_first(count, value):
    return np.concatenate([np.full(count, value), ONES[count:]])


@pytest.mark.parametrize(
    ("actual", "expected", "flags", "figures"),
    [
        (np.uint8([10, 10]), np.uint8([9, 14]), ["--atol", 3], {"mismatches": 1, "max_abs": 4}),
        ([2**62 + 1], [2**62], [], {"max_abs": 1, "max_ulp": None}),
        ([1.0, 0.0], [2.0, 0.0], [], {"max_rel": 0.5}),
        ([2e-20], [1e-20], ["--rtol", 1e-6], {"atol": 0}),
        ([np.nan], [-0.004], ["--atol", 1e9], {"actual_nan": 1, "max_abs": None}),
        ([np.nan], [np.nan], [], {"nonfinite_mismatches": 1, "min_atol": None}),
        ([np.nan], [1.0], ["--equal-nan"], {"nonfinite_mismatches": 1}),
        ([np.inf], [-np.inf], ["--rtol", 1e9], {"actual_inf": 1, "expected_inf": 1}),
        ([1.0], [np.inf], ["--rtol", 1], {"nonfinite_mismatches": 1}),
        (np.float16([60000]), np.float16([-60000]), [], {"max_abs": 120000}),
        ([1 + 3 * 2**-52], [1.0], ["--ulps", 2], {"max_ulp": 3, "rtol": 0, "atol": 0}),
        ([-0.0], [0.0], ["--exact"], {"mismatches": 1}),
        (np.float32([1]), [1.0], ["--exact"], {"actual_dtype": "float32"}),
        (["1"], [1], [], {"elements": 0}),
        (np.array([1], "M8[s]"), np.array([1], "M8[ms]"), [], {"elements": 0}),
    ],
)
def test_differences_that_are_easy_to_miss_fail(compare, actual, expected, flags, figures):
    (entry,) = compare(actual, expected, *flags, passes=False)["arrays"]
    assert {key: entry[key] for key in figures} == figures


@pytest.mark.parametrize(
    ("actual", "expected", "flags", "figures"),
    [
        ([-0.0, np.inf], [0.0, np.inf], [], {"max_ulp": 0, "cosine": None, "max_rel": None}),
        ([np.nan, 1], [np.nan, 1], ["--equal-nan"], {"equal_nan": True, "expected_nan": 1}),
        ([1 + 3 * 2**-52], [1.0], ["--ulps", 3], {"ulps": 3}),
        (np.float16([0.1]), [0.1], [], {"actual_dtype": "float16", "expected_dtype": "float64"}),
        (np.int8([3]), np.float32([3.000002]), [], {"rtol": 1.3e-6, "atol": 1e-5}),
        (2.5, 2.5, ["--exact"], {"exact": True, "elements": 1, "actual_shape": []}),
    ],
)
def test_differences_within_the_tolerance_pass(compare, actual, expected, flags, figures):
    (entry,) = compare(actual, expected, *flags, passes=True)["arrays"]
    assert {key: entry[key] for key in figures} == figures


@pytest.mark.parametrize("flags", [[], ["--partial"], ["--outliers", "99%"]])
@pytest.mark.parametrize(
    "shapes", [((3, 1), (3, 4)), ((2, 6), (3, 4)), ((4,), (1, 4)), ((), (1,)), ((0, 4), (3, 4))]
)
def test_shapes_are_never_broadcast_or_flattened(compare, shapes, flags):
    (entry,) = compare(*map(np.ones, shapes), *flags, passes=False)["arrays"]
    assert (entry["actual_shape"], entry["expected_shape"]) == tuple(map(list, shapes))
    assert entry["elements"] == 0
    assert entry["reason"]


@pytest.mark.parametrize("flags", [[], ["--partial"]])
@pytest.mark.parametrize(
    "sides",
    [
        (np.ones(0), np.ones(0)),
        (np.ones((3, 0)), np.ones((3, 0))),
        ({"x": np.ones(0)}, {"x": np.ones(0)}),
        ({"x": ONES}, {"y": ONES}),
        ({}, {}),
    ],
)
def test_comparing_no_element_fails(compare, sides, flags):
    report = compare(*sides, *flags, passes=False)
    assert sum(entry["elements"] for entry in report["arrays"]) == 0


def test_an_array_that_is_empty_on_both_sides_does_not_fail_the_others(compare):
    arrays = {"x": ONES, "none": np.ones((0, 3))}
    assert verdicts(compare(arrays, arrays, passes=True)) == {"x": True, "none": True}


def test_a_name_on_one_side_fails_unless_partial(compare):
    actual, expected = {"z": ONES, "new": ONES, "a": ONES}, {"a": ONES, "old": ONES, "z": ONES}
    for flags in [], ["--partial"]:
        report = compare(actual, expected, *flags, passes=bool(flags))
        assert (report["only_in_actual"], report["only_in_expected"]) == (["new"], ["old"])
        assert list(verdicts(report).items()) == [("z", True), ("a", True)]
        assert report["partial"] is bool(flags)


def test_partial_compares_the_rows_that_both_have(compare):
    long = np.arange(40.0).reshape(10, 4)
    compare(long[:7], long, passes=False)
    compare(long[1:8], long, "--partial", passes=False)
    for sides, left_out in ((long[:7], long), (0, 3)), ((long, long[:7]), (3, 0)):
        (entry,) = compare(*sides, "--partial", passes=True)["arrays"]
        assert (entry["actual_rows_left_out"], entry["expected_rows_left_out"]) == left_out
        assert entry["elements"] == 28


@pytest.mark.parametrize(
    ("actual", "budget", "passes"),
    [
        (with_first(3, 9.0), "3", True),
        (with_first(4, 9.0), "3", False),
        (with_first(29, 9.0), "29%", True),  # 0.29 * 100 is less than 29 in float64.
        (with_first(30, 9.0), "29%", False),
        (with_first(1, 9.0), "0.9%", False),
        (with_first(1, np.nan), "50", False),
        (with_first(1, np.inf), "50%", False),
        (with_first(100, 9.0), "1000", False),
    ],
)
def test_outliers_excuse_only_some_finite_mismatches(compare, actual, budget, passes):
    (entry,) = compare(actual, ONES, "--outliers", budget, passes=passes)["arrays"]
    assert entry["mismatches"] == np.sum(actual != 1)


def test_the_last_tolerance_that_matches_a_name_replaces_the_others(compare):
    names = ["embed", "layer.0", "layer.1", "a:b[0]"]
    patterns = ["layer.*:rtol=1e-2,atol=0", "layer.1:ulps=2,equal-nan", "a:b[0]:outliers=1,exact"]
    flags = [word for pattern in patterns for word in ("--tolerance", pattern)]
    actual, expected = dict.fromkeys(names, with_first(1, 1.005)), dict.fromkeys(names, ONES)
    report = compare(actual, expected, "--atol", 0.5, *flags, passes=False)
    keys = ("pass", "rtol", "atol", "exact", "equal_nan")
    assert [tuple(entry[key] for key in keys) for entry in report["arrays"]] == [
        (True, 0, 0.5, False, False),
        (True, 1e-2, 0, False, False),
        (False, 0, 0, False, True),
        (True, 0, 0, True, False),
    ]


@pytest.mark.parametrize(
    ("flags", "fragment"),
    [
        *((["--rtol", value], "--rtol") for value in ("-1", "nan", "inf", "1e-3x", "")),
        (["--atol", "1e999"], "--atol"),
        (["--ulps", "1.5"], "--ulps"),
        *((["--outliers", value], "outlier") for value in ("-1", "101%", "0.5", "%")),
        (["--exact", "--atol", "1"], "exact"),
        (["--tolerance", "typo*:rtol=1"], "typo*"),
        (["--tolerance", "x:rtoll=1"], "rtoll"),
        (["--tolerance", "x:rtol=-1"], "rtol"),
        (["--tolerance", "x:exact,ulps=1"], "exact"),
        (["--tolerance", "x"], "--tolerance"),
        (["--stored-as", "float7"], "float7"),
    ],
)
def test_a_bad_option_is_an_error(command, files, flags, fragment):
    report = command.json("compare", *files({"x": ONES}, {"x": ONES}), *flags, status=2)
    assert mentions(report["error"], fragment)


def test_sets_are_matched_by_name_in_any_container(command, tmp_path):
    actual, expected = weights(1), weights()
    np.savez_compressed(tmp_path / "run.npz", **dict(reversed(actual.items())))
    safetensors.numpy.save_file(actual, tmp_path / "run.safetensors")
    folder, reference = save_model(tmp_path / "run", actual), save_model(tmp_path / "ref", expected)
    for source in tmp_path / "run.npz", tmp_path / "run.safetensors", folder, folder / INDEX:
        report = command.json("compare", source, reference, status=1)
        assert verdicts(report) == {name: name == "steps" for name in expected}
        for entry in report["arrays"]:
            assert_reports(entry, actual[entry["name"]], expected[entry["name"]])


def test_one_member_is_compared_with_shards(command, files, tmp_path):
    archive, _ = files(weights(), weights())
    folder = save_shards(tmp_path / "shards", np.split(weights()["embed.weight"], [3, 20]))
    assert command.json("compare", f"{archive}:embed.weight", folder)["arrays"][0]["equal"] == 240
    (folder / "shard_0002.npy").rename(folder / "shard_0003.npy")
    command("compare", f"{archive}:embed.weight", folder, status=2)
    command("compare", f"{archive}:embed.weight", folder, "--allow-gaps")


@pytest.mark.parametrize(
    ("index", "fragment"),
    [
        ("{", INDEX),
        ("[]", INDEX),
        ('{"metadata": {}}', "weight_map"),
        ('{"weight_map": {"steps": 3}}', INDEX),
        ('{"weight_map": {"steps": "lost.safetensors"}}', "lost.safetensors"),
        ('{"weight_map": {"ghost": "model-00001-of-00002.safetensors"}}', "00001-of-00002"),
        ('{"weight_map": {"steps": "../ref/model-00002-of-00002.safetensors"}}', "../ref"),
    ],
)
def test_a_broken_model_index_is_an_error(command, tmp_path, index, fragment):
    folder, reference = (save_model(tmp_path / name, weights()) for name in ("run", "ref"))
    (folder / INDEX).write_text(index)
    assert mentions(command("compare", folder, reference, "--partial", status=2).stderr, fragment)


def test_a_tensor_that_the_index_omits_is_an_error(command, tmp_path):
    folder = save_model(tmp_path / "run", weights())
    index = json.loads((folder / INDEX).read_text())
    del index["weight_map"]["steps"]
    (folder / INDEX).write_text(json.dumps(index))
    assert mentions(command("compare", folder, folder, status=2).stderr, INDEX, "steps")


def test_stored_as_names_the_void_arrays_and_leaves_the_others(compare):
    expected = {"w": np.linspace(1, 2, 50, dtype=np.float32), "ids": np.arange(5, dtype=np.int16)}
    actual = {**expected, "w": expected["w"].astype(ml_dtypes.bfloat16)}
    compare(actual, expected, passes=False)
    for entry in compare(actual, expected, "--stored-as", "bfloat16", passes=True)["arrays"]:
        assert_reports(entry, actual[entry["name"]], expected[entry["name"]])


def test_input_that_cannot_be_read_is_an_error_and_leaves_no_report(command, files, tmp_path):
    archive, good = files({"x": np.ones(1000)}, {"x": np.ones(1000)})
    flip_bit(archive, 4000)
    short = save_npy(tmp_path / "short.npy", ONES)
    short.write_bytes(short.read_bytes()[:-1])
    before = names_in(tmp_path)
    for bad in archive, short, tmp_path / "absent.npy":
        flags = ["--atol", 1e300, "--out", tmp_path / "r.json", "--html", tmp_path / "r.html"]
        assert bad.name in command("compare", bad, good, *flags, status=2).stderr
        assert names_in(tmp_path) == before


def test_a_failing_comparison_still_writes_its_reports(command, files, tmp_path):
    sides = files({"<b>x": with_first(1, np.nan)}, {"<b>x": ONES})
    out, page = tmp_path / "r.json", tmp_path / "r.html"
    printed = command.json("compare", *sides, "--out", out, "--html", page, status=1)
    assert json.loads(out.read_text()) == printed == command.json("compare", *sides, status=1)
    assert "<b>x" in html.unescape(page.read_text())
    assert "<b>x" not in page.read_text()


@pytest.mark.parametrize(("taken", "free"), [("--out", "--html"), ("--html", "--out")])
def test_an_existing_report_is_refused_before_the_input_is_opened(command, tmp_path, taken, free):
    (tmp_path / "old.txt").write_text("precious")
    arguments = ["absent.npy", "absent.npy", taken, "old.txt", free, "new.txt"]
    message = command("compare", *arguments, status=2, cwd=tmp_path).stderr
    assert "old.txt" in message
    assert "absent.npy" not in message
    assert (tmp_path / "old.txt").read_text() == "precious"
    assert names_in(tmp_path) == ["old.txt"]


def test_one_file_cannot_hold_both_reports(command, files, tmp_path):
    command("compare", *files(ONES, ONES), "--out", "r", "--html", "./r", status=2, cwd=tmp_path)
    assert not (tmp_path / "r").exists()


def test_the_text_gives_the_verdict_first_and_then_where_to_look(command, files):
    assert command("compare", *files(ONES, ONES)).stdout.startswith("PASS")
    actual = {**weights(), "extra": ONES}
    actual["embed.weight"][17, 5] = 123.25
    text = command("compare", *files(actual, weights()), status=1).stdout
    assert text.startswith("FAIL")
    assert mentions(text, "embed.weight", "[17, 5]", "123.25", "extra", "1 of 240")


def test_a_name_cannot_send_control_codes_to_the_terminal(command, files):
    sides = files({"a\x1b[2J\nPASS": ONES, "b\x1b[2J": ONES}, {"a\x1b[2J\nPASS": 2 * ONES})
    text = command("compare", *sides, status=1).stdout
    assert "\x1b" not in text
    assert "\nPASS" not in text


@pytest.mark.parametrize("fortran_order", [False, True])
def test_memory_does_not_grow_with_the_files(command, tmp_path, fortran_order):
    shape, paths = (2**16, 2**10), [tmp_path / "a.npy", tmp_path / "e.npy"]
    sparse_npy(paths[0], shape, "float32", fortran_order)[-1, -1] = 0.25
    sparse_npy(paths[1], shape, "float32")
    flags = [
        "--atol",
        1,
        "--threads",
        8,
        "--out",
        tmp_path / "r.json",
        "--html",
        tmp_path / "r.html",
    ]
    argv = [sys.executable, "-c", PEAK_KIB, *command.argv("compare", *paths, *flags)]
    assert int(subprocess.check_output(argv)) < 128 * 1024
    (entry,) = json.loads((tmp_path / "r.json").read_text())["arrays"]
    assert (entry["equal"], entry["worst"][0]["index"]) == (2**26 - 1, [2**16 - 1, 2**10 - 1])


def test_overwrite_replaces_both_reports(command, files, tmp_path):
    out, page = tmp_path / "r.json", tmp_path / "r.html"
    flags = ["--out", out, "--html", page]
    command("compare", *files(2 * ONES, ONES), *flags, status=1)
    assert "--overwrite" in command("compare", *files(ONES, ONES), *flags, status=2).stderr
    printed = command.json("compare", *files(ONES, ONES), *flags, "--overwrite")
    assert json.loads(out.read_text()) == printed
    assert "<title>PASS" in page.read_text()


def test_overwrite_replaces_nothing_that_a_source_leads_to(command, tmp_path):
    save_model(tmp_path / "model", weights())
    np.savez(tmp_path / "a.npz", x=ONES)
    command("reshard", "a.npz:x", "saved", cwd=tmp_path)
    (tmp_path / "link").symlink_to("a.npz")
    for source, name in [
        ("a.npz", "link"),
        ("a.npz:x", "a.npz"),
        ("saved/*.npy", "saved/shard_0000.npy"),
        ("saved", "saved/_shardwise.json"),
        ("model", f"model/{INDEX}"),
        (f"model/{INDEX}", "model/model-00001-of-00002.safetensors"),
    ]:
        before = (tmp_path / name).read_bytes()
        for flags in [], ["--overwrite"]:
            words = "compare", source, source, "--out", name, *flags
            assert mentions(command(*words, status=2, cwd=tmp_path).stderr, name, "never replaces")
        assert (tmp_path / name).read_bytes() == before
