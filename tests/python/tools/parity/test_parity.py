"""`shardwise parity`, against the same rules written with Python's json module and NumPy."""

import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

from helpers import mentions

NAN, INF = math.nan, math.inf


def row(key, probs=(0.75, 0.25), **more):
    return {"key": key, "probs": None if probs is None else list(probs), **more}


@pytest.fixture
def parity(command, tmp_path, monkeypatch):
    """Saves two runs (rows, a whole document, or bytes) and returns the JSON report."""
    monkeypatch.chdir(tmp_path)

    def run(actual, expected, *flags, status=0, arrays=None):
        for name, content in [("gpu.json", actual), ("cpu.json", expected)]:
            document = {"rows": content} if isinstance(content, list) else content
            Path(name).write_bytes(
                content if isinstance(content, bytes) else json.dumps(document).encode()
            )
        if arrays:
            np.savez("gpu.npz", **arrays[0])
            np.savez_compressed("cpu.npz", **arrays[1])
            flags = (*flags, "--arrays", "gpu.npz", "cpu.npz")
        report = command.json("parity", "gpu.json", "cpu.json", *flags, status=status)
        if status != 2:
            assert report["pass"] is (status == 0)
            assert bool(report["failures"]) is (status == 1)
        return report

    return run


def is_finite(r):
    return r.get("finite_h_sel", True) and r["probs"] is not None and np.isfinite(r["probs"]).all()


def oracle(actual, expected, states, partial):
    ours, theirs = ({r["key"]: r for r in run} for run in (actual, expected))
    shared = [key for key in ours if key in theirs]
    keys = [key for key in shared if is_finite(ours[key]) and is_finite(theirs[key])]
    dp = {key: np.abs(np.subtract(ours[key]["probs"], theirs[key]["probs"])) for key in keys}
    pooled = np.concatenate(list(dp.values()))
    totals = [dp[key].sum() / max(1, np.abs(theirs[key]["probs"]).sum()) for key in keys]
    hidden, too_far = {}, []
    for key in keys:
        a, e = (side.get(str(key)) for side in states)
        if a is not None and e is not None and a.shape == e.shape and np.isfinite([a, e]).all():
            a, e = a.astype(float), e.astype(float)
            hidden[key] = np.abs(a - e).max()
            if not np.allclose(a, e, rtol=0.05, atol=0.2 * np.sqrt(np.mean(e**2))):
                too_far.append(key)
    flips, near = [], []
    for key in keys:
        pair = ours[key], theirs[key]
        named = all("argmax_key" in r for r in pair)
        if len({r["argmax_key"] if named else np.argmax(r["probs"]) for r in pair}) == 2:
            gap = max(pair[1]["probs"]) - pair[1]["probs"][np.argmax(pair[0]["probs"])]
            (near if gap <= 0.02 else flips).append(key)
    complete = partial or len(shared) == len(ours) == len(theirs)
    sound = len(hidden) == len(shared) and not flips and pooled.max() <= 0.02
    sound = sound and max(totals) <= 0.1 and not too_far
    return {
        "pass": bool(complete and sound),
        "available": True,
        "questions": len(keys),
        "options": pooled.size,
        "argmax_agree": len(keys) - len(flips) - len(near),
        "max_abs_dp": pooled.max(),
        "max_total_dp": pytest.approx(max(totals), rel=1e-12, abs=0),
        "hidden_states_over_limit": too_far,
        "mean_abs_dp_all_options": pytest.approx(pooled.mean(), rel=1e-12, abs=0),
        "p95_abs_dp_all_options": pytest.approx(np.percentile(pooled, 95), rel=1e-12, abs=0),
        "h_sel_max_abs": max(hidden.values(), default=None),
        "h_sel_questions": len(hidden),
        "nonfinite_gpu_questions_excluded": sum(not is_finite(ours[key]) for key in shared),
        "missing_in_cpu": [key for key in ours if key not in theirs],
        "missing_in_gpu": [key for key in theirs if key not in ours],
        "flips": flips,
        "near_tie_flips": near,
        "bad_hidden_states": [key for key in keys if key not in hidden],
        "top10_by_dp": [
            {"key": k, "max_abs_dp_vs_cpu": dp[k].max(), "h_sel_max_abs_vs_cpu": hidden.get(k)}
            for k in sorted(keys, key=lambda key: -dp[key].max())[:10]
        ],
    }


def random_run(rng, truth, noise, fault_rate):
    rows, states = [], {}
    for key, (exact, state) in truth.items():
        probs = np.round(exact + rng.normal(0, noise, exact.size), rng.choice([3, 17]))
        r = row(key, probs.tolist(), note={"key": [None, "NaN"]})
        if rng.random() < 0.7:
            r["argmax_key"] = "ABCDEFG"[probs.argmax()]
        saved = (state + rng.normal(0, noise, state.size)).astype(rng.choice(["f2", "f4"]))
        fault = rng.integers(7) if rng.random() < fault_rate else None
        if fault == 0:
            r["probs"][-1] = rng.choice([NAN, INF, -INF])
        elif fault == 1:
            r["probs"] = None
        elif fault == 2:
            r["finite_h_sel"] = False
        elif fault == 3:
            saved[0] = rng.choice([NAN, INF])
        if fault != 4:
            rows.append(r)
        if fault != 5:
            states[str(key)] = saved[None] if fault == 6 else saved
    return [rows[i] for i in rng.permutation(len(rows))], states


@pytest.mark.parametrize("seed", range(36))
def test_the_report_is_what_numpy_computes(parity, seed):
    rng = np.random.default_rng(seed)
    truth = {
        (i if i % 3 else f"q/{i} é"): (rng.dirichlet([9] * rng.integers(2, 8)), rng.normal(size=9))
        for i in range(rng.integers(10, 120))
    }
    noise, fault_rate, partial = [0, 0.002, 0.03][seed % 3], [0, 0.1][seed % 2], seed % 4 == 3
    actual, ours = random_run(rng, truth, noise, fault_rate)
    expected, theirs = random_run(rng, truth, 0, fault_rate)
    wanted = oracle(actual, expected, (ours, theirs), partial)
    flags = ["--partial"] * partial
    report = parity(actual, expected, *flags, arrays=(ours, theirs), status=int(not wanted["pass"]))
    assert {name: report[name] for name in wanted} == wanted


@pytest.mark.parametrize(
    ("actual", "expected", "reason"),
    [
        ([], [], "neither"),
        ([], [row("a")], "actual run has no rows"),
        ([row("a")], b"[]", "expected run has no rows"),
        ([row("a")], [row("b")], "no key in common"),
        ([row("a", None)], [row("a", None)], "non-finite"),
    ],
)
def test_comparing_nothing_fails_even_if_partial(parity, actual, expected, reason):
    report = parity(actual, expected, "--partial", status=1)
    assert report["available"] is False
    assert mentions(report["reason"], reason)
    assert report["max_abs_dp"] is None


@pytest.mark.parametrize(
    "fields",
    [
        '"probs": null',
        '"probs": [NaN, 0.25]',
        '"probs": [0.75, -Infinity]',
        '"probs": [0.75, null]',
        '"probs": [9e308, 0.25]',
        '"probs": [0.75, Infinity]',
        '"finite_h_sel": false, "probs": [0.75, 0.25]',
        '"probs": [], "finite_h_sel": false',
    ],
    ids=range(8),
)
def test_a_non_finite_row_fails_the_run_on_either_side(parity, fields):
    good = [row("a"), row("b")]
    bad = f'[{json.dumps(row("a"))}, {{"key": "b", {fields}}}]'.encode()
    report = parity(bad, good, "--max-dp", "1e300", status=1)
    assert (report["nonfinite_gpu_questions_excluded"], report["questions"]) == (1, 1)
    report = parity(good, bad, status=1)
    assert (report["nonfinite_gpu_questions_excluded"], report["nonfinite_in_cpu"]) == (0, ["b"])


def test_partial_leaves_out_a_non_finite_row_that_expected_lacks(parity):
    report = parity([row("a"), row("b", None)], [row("a"), row("c")], "--partial")
    assert (report["missing_in_cpu"], report["missing_in_gpu"]) == (["b"], ["c"])
    assert report["nonfinite_gpu_questions_excluded"] == 0


def test_numbers_at_the_ends_of_float64(parity):
    tiny = b'{"key": 1, "probs": [1, 1e-999, 0.' + b"0" * 400 + b"1e5, 5e-324]}"
    assert parity(tiny, [row(1, [1, 0, 0, 0])])["max_abs_dp"] == 5e-324
    parity([row(1, [1e308])], [row(1, [-1e308])], "--max-dp", "1e308", status=1)


@pytest.mark.parametrize(
    ("ours", "theirs", "probs", "agree"),
    [
        ("A", "B", (0.75, 0.25), False),
        ("A", "A", (0.25, 0.75), True),
        (1, "1", (0.75, 0.25), False),
        (True, "true", (0.75, 0.25), False),
        (1, 1.0, (0.25, 0.75), True),
        (None, None, (0.25, 0.75), False),
        (NAN, NAN, (0.25, 0.75), False),
        (None, "B", (0.5, 0.5), True),
    ],
)
def test_answers_are_names_if_both_rows_have_one_and_else_positions(
    parity, ours, theirs, probs, agree
):
    actual, expected = [row("a", probs, argmax_key=ours)], [row("a", argmax_key=theirs)]
    report = parity(actual, expected, "--max-dp", 1, status=int(not agree))
    assert report["flips"] == ([] if agree else ["a"])


def test_only_the_expected_run_decides_a_near_tie(parity):
    close, clear = [row("a", [0.5, 0.375])], [row("a", [0.125, 0.75])]
    flags = "--max-dp", 0.375, "--near-tie", 0.125  # Each limit is met exactly.
    report = parity(clear, close, *flags)
    assert (report["flips"], report["near_tie_flips"], report["argmax_agree"]) == ([], ["a"], 0)
    assert parity(close, clear, *flags, status=1)["flips"] == ["a"]
    lone = [[row("a", [1], argmax_key=name)] for name in "AB"]
    assert parity(*lone, "--near-tie", 9, status=1)["flips"] == ["a"]


def test_names_that_differ_only_in_half_a_surrogate_pair_differ(parity):
    names = "caf\udce9", "caf\udce8"
    assert parity(*([row("a", argmax_key=name)] for name in names), status=1)["flips"] == ["a"]
    assert len(parity(*([row(name)] for name in names), status=1)["missing_in_cpu"]) == 1
    both = [row(name) for name in names]
    assert parity(both, both)["questions"] == 2


def follow_advice(command, *flags):
    words = "parity", "gpu.json", "cpu.json", *flags
    last = command(*words, status=1).stdout.splitlines()[-1]
    assert command(*words, *last.removeprefix("It would pass with").split()).stdout[:4] == "PASS"


def rows_of(matrix):
    return [row(key, probs.tolist()) for key, probs in enumerate(matrix)]


def softmax(logits):
    weights = np.exp(logits.astype(float))
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("spread", [0.1, 0.5])
def test_unrelated_runs_over_many_classes_fail(parity, command, spread):
    ours, theirs = softmax(spread * np.random.default_rng(0).standard_normal((2, 200, 1000)))
    report = parity(rows_of(ours), rows_of(theirs), status=1)
    assert report["max_abs_dp"] < 0.02
    assert report["max_total_dp"] == pytest.approx(np.abs(ours - theirs).sum(-1).max())
    assert mentions(report["failures"], "add up")
    follow_advice(command)


def test_small_differences_that_add_up_fail_although_the_answer_stays(parity, command):
    theirs = np.r_[0.5, np.tile([0.001, 0], 500)]
    report = parity(rows_of([np.r_[0.5, theirs[:0:-1]]]), rows_of([theirs]), status=1)
    assert (report["argmax_agree"], report["max_total_dp"]) == (1, pytest.approx(1))
    follow_advice(command)


@pytest.mark.parametrize("to_probs", [softmax, lambda x: 1 / (1 + np.exp(-x.astype(float)))])
def test_rounded_logits_of_many_classes_or_labels_pass(parity, to_probs):
    logits = np.random.default_rng(1).standard_normal((50, 1000))
    report = parity(rows_of(to_probs(logits.astype(bfloat16))), rows_of(to_probs(logits)))
    assert report["max_total_dp"] > 0


def test_a_changed_answer_is_excused_only_if_the_new_one_is_among_the_tied(parity, command):
    theirs = [row("a", [0.345, 0.34, 0.315])]
    assert parity([row("a", [0.34, 0.345, 0.315])], theirs)["near_tie_flips"] == ["a"]
    assert parity([row("a", [0.333, 0.333, 0.334])], theirs, status=1)["flips"] == ["a"]
    follow_advice(command)


@pytest.mark.parametrize(("second", "status"), [(0.008, 0), (0.007, 1)])
def test_an_option_under_half_as_likely_as_the_best_is_not_tied(parity, second, status):
    rest = [0.001] * 977
    parity([row("a", [second, 0.015, *rest])], [row("a", [0.015, second, *rest])], status=status)


@pytest.mark.parametrize(
    ("ours", "theirs", "status"),
    [
        ((0.505, 0.495), (0.505, 0.495), 1),
        ((0.5, 0.5), (0.505, 0.495), 0),
        ((0.505, 0.495), (0.5, 0.5), 0),
    ],
)
def test_another_name_for_the_same_best_option_is_no_tie(parity, ours, theirs, status):
    parity([row("a", ours, argmax_key="A")], [row("a", theirs, argmax_key="B")], status=status)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
def test_the_default_limit_on_a_hidden_state_follows_its_scale(parity, command, scale):
    state, other = scale * np.random.default_rng(2).standard_normal((2, 768))
    state[5] = 100 * scale  # Language models have a few such elements.
    other[5] = state[5]
    rows, theirs = [row("a"), row("b")], {"a": state, "b": 1e3 * state}
    rounded = {key: one.astype(bfloat16).astype("f4") for key, one in theirs.items()}
    parity(rows, rows, arrays=(rounded, theirs))
    for wrong in (-state, 0 * state, 1.5 * state, other):
        report = parity(rows, rows, arrays=(rounded | {"a": wrong}, theirs), status=1)
        assert report["hidden_states_over_limit"] == ["a"]
    follow_advice(command, "--arrays", "gpu.npz", "cpu.npz")


def test_a_number_and_a_string_are_different_keys(parity):
    report = parity([row(1), row(2.0), row(2**70)], [row("1"), row(2), row(2**70 + 1)], status=1)
    assert (report["missing_in_cpu"], report["missing_in_gpu"]) == ([1, 2**70], ["1", 2**70 + 1])
    assert mentions(report["warnings"], "number", "string")
    both, states = [row(1), row("1")], {"1": np.ones(2)}
    assert mentions(parity(both, both, arrays=(states, states), status=2), "gpu.npz", "two rows")


@pytest.mark.parametrize(
    ("ours", "theirs", "cause"),
    [
        (None, np.ones(2), "actual hidden state is missing"),
        (np.ones(2), None, "expected hidden state is missing"),
        (None, None, "missing"),
        (np.array([1, INF]), np.array([1, INF]), "actual hidden state is not finite"),
        (np.ones(2), np.array([1, NAN]), "expected hidden state is not finite"),
        (np.ones((1, 2)), np.ones(2), "shapes"),
        (np.ones(0), np.ones(0), "no numbers"),
        (np.array(["x"]), np.array(["x"]), "no numbers"),
    ],
)
def test_a_hidden_state_that_cannot_be_compared_fails_the_run(parity, ours, theirs, cause):
    states = [{"a": np.ones(3)} | ({} if s is None else {"b": s}) for s in (ours, theirs)]
    rows = [row("a"), row("b")]
    report = parity(rows, rows, "--partial", arrays=states, status=1)
    assert mentions(report["failures"], cause, "'b'")
    assert (report["questions"], report["h_sel_questions"], report["h_sel_max_abs"]) == (2, 1, 0)


def test_a_limit_on_hidden_states_replaces_the_default(parity):
    rows, states = [row("a")], ({"a": np.array([3.0])}, {"a": np.array([1.0])})
    assert parity(rows, rows, arrays=states, status=1)["h_sel_max_abs"] == 2
    parity(rows, rows, "--max-h-sel", 2, arrays=states)
    parity(rows, rows, "--max-h-sel", 1.99, arrays=states, status=1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--max-dp", "nan"], "--max-dp"),
        (["--near-tie", "inf"], "--near-tie"),
        (["--max-h-sel", "1"], "--arrays"),
        (["--require-backend", " "], "needs a name"),
        (["--arrays", "one.npy", "one.npy"], "one.npy is one array"),
    ],
)
def test_options_that_would_check_nothing_are_refused(parity, flags, words):
    np.save("one.npy", np.ones(2))
    assert mentions(parity([row("array")], [row("array")], *flags, status=2), words)


@pytest.mark.parametrize(
    ("recorded", "required", "status"),
    [
        ("cuda", "cuda", 0),
        (" CUDA:0", "Cuda ", 0),
        ("cuda:0", "cuda:1", 1),
        ("cuda", "cuda:1", 1),
        ("cuda_stub", "cuda", 1),
        ("cpu", "cuda", 1),
        (None, "cuda", 1),
    ],
)
def test_the_required_back_end_is_the_actual_runs(parity, recorded, required, status):
    actual = {"rows": [row("a")], "backend": recorded}
    expected = {"backend": required, "rows": [row("a")]}
    parity(actual, expected, "--require-backend", required, status=status)


def test_a_run_against_itself_is_warned_of(parity, command):
    gpu, cpu = ({"device": name, "rows": [row("a")]} for name in ["H100", "EPYC"])
    assert mentions(parity(gpu, gpu)["warnings"], "same device", "H100")
    assert parity(gpu, cpu, arrays=[{"a": np.ones(1)}] * 2)["warnings"] == []
    os.symlink("gpu.json", "link.json")
    result = command("parity", "gpu.json", "link.json", "--arrays", "cpu.npz", "./cpu.npz")
    assert mentions(result.stderr, "rows are the same file", "states are the same file")


ROWS = [
    row("NaN", [0.5, 0.5], rows=[1], text='Infinity, "probs": [NaN] \\ \ud800', huge=10**300),
    row("é🙂/\t", [0.125, 0.875], loss=NAN, nested={"rows": [{"key": -INF}]}),
    row(-3, [1, 0]),
]
LINES = [json.dumps(r) for r in ROWS]
WHOLE = json.dumps({"key": "run", "probs": "softmax", "rows": ROWS, "seconds": INF}, indent=2)
SAVED = {
    "pretty": WHOLE.encode(),
    "list": json.dumps(ROWS, separators=",:").encode(),
    "sorted": json.dumps(ROWS, sort_keys=True, indent="\t").encode(),
    "lines": "\n".join(LINES).encode(),
    "blank lines": ("\r\n" + "\r\n \r\n".join(LINES) + "\r\n\r\n").encode(),
    "mark": WHOLE.encode("utf-8-sig"),
    "powershell": WHOLE.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": ("\ufeff" + "\n".join(LINES)).encode("utf-16-be"),
    "unescaped": WHOLE.replace("\\u00e9\\ud83d\\ude42/", "é🙂\\/").encode(),
    "exponents": WHOLE.replace("0.125", "1.25E-1").replace(": Infinity", ": 1e+308").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_rows_gives_the_same_report(parity, form):
    expected = [row("NaN", [0.5, 0.49]), row("é🙂/\t", [0.12, 0.88]), row(-3, [1, 0])]
    clean = parity([row(r["key"], r["probs"]) for r in ROWS], expected)
    assert clean["questions"] == 3
    assert parity(SAVED[form], expected) == clean


@pytest.mark.parametrize("only", ROWS, ids=range(3))
def test_one_line_alone_is_a_run(parity, only):
    assert parity(json.dumps(only).encode(), [only])["questions"] == 1


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ('{"key": "a", "probs": [1]}', ["key 'a'", "repeated", "row 1"]),
        ('{"key": "b"}', ["key 'b'", '"probs" is missing']),
        ('{"probs": [1]}', ['"key" is missing']),
        ('{"key": "b", "probs": []}', ["key 'b'", "empty"]),
        ('{"key": "b", "probs": ["0.5"]}', ["key 'b'", "a number", '"0.5"']),
        ('{"key": "b", "probs": [true]}', ["a number", "true"]),
        ('{"key": "b", "probs": [[1]]}', ["a number"]),
        ('{"key": "b", "probs": 1}', ["a list"]),
        ('{"key": "b", "probs": [NaN], "probs": [1]}', ["twice"]),
        ('{"key": "b", "probs": [1], "finite_h_sel": "false"}', ["finite_h_sel"]),
        ('{"key": "b", "probs": [1], "argmax_key": []}', ["argmax_key"]),
        ('{"key": null, "probs": [1]}', ["whole number", "null"]),
        ('{"key": 1.5, "probs": [1]}', ["whole number", "1.5"]),
        ('{"key": "b", "probs": [1,]}', ["a JSON value"]),
        ('{"key": "b", "probs": [01]}', ["',' or ']'"]),
        ('{"key": "b", "probs": [1], "x": "\\q"}', ["escape"]),
        ('{"key": "b", "probs": [1], "x": nan}', ["nan"]),
        ("{'key': 'b'}", ["double quotes"]),
        ('{"x": ' + "[" * 5000, ["200 levels"]),
        ("[1]", ["an object"]),
        ('{"key": "b", "probs": [1e999]}', ["range of float64", "1e999"]),
        ('{"key": "b", "probs": [NaN.5]}', [".5"]),
        ('{"key": "b", "probs": [-Inf]}', ["a JSON value", "-Inf"]),
    ],
    ids=range(23),
)
def test_a_malformed_row_is_named_with_its_file(parity, second, words):
    first = json.dumps(row("a"))
    for text in [f"{first}\n{second}\n", f'{{"rows": [{first},\n{second}]}}']:
        error = parity([row("a")], text.encode(), status=2)["error"]
        assert mentions(error, "cpu.json", "row 2", "line 2", *words), error


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"{}", '{"rows"'),
        (b'{"results": [{"key": "a", "probs": [1]}]}', '{"rows"'),
        (b'{"rows": null}', "a list"),
        (b'{"rows": [], "rows": []}', "twice"),
        (b'{"rows": []}\n{"rows": []}', "end of the file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\3\4", "--arrays"),
    ],
)
def test_a_file_that_is_not_a_run_says_what_it_is(parity, content, words):
    assert mentions(parity(content, [row("a")], status=2)["error"], "gpu.json", words)


def test_lists_of_different_lengths_name_the_key(parity):
    error = parity([row("q7", [1, 0, 0])], [row("q7")], "--partial", status=2)["error"]
    assert mentions(error, "'q7'", "gpu.json", "cpu.json", "length 3", "length 2")


def test_a_file_cut_anywhere_is_an_error(parity):
    rows = [row("é", [1e-7], finite_h_sel=True), row(2, [-INF])]
    text = json.dumps({"rows": rows}).encode()
    for size in range(len(text)):
        assert "gpu.json" in parity(text[:size], rows, "--partial", status=2)["error"]
    assert mentions(parity(text[:-3], rows, status=2), "row 2", "key 2", "cut short")


def test_the_limits_that_the_text_offers_do_pass(parity, command):
    actual = [row("a", [0.31234, 0.68766]), row("extra")]
    states = {"a": np.array([1.0001])}, {"a": np.zeros(1)}
    parity(actual, [row("a", [0.6, 0.4])], "--max-h-sel", 1, arrays=states, status=1)
    words = "parity", "gpu.json", "cpu.json", "--arrays", "gpu.npz", "cpu.npz"
    lines = command(*words, "--max-h-sel", 1, status=1).stdout.splitlines()
    assert lines[0].startswith("FAIL")
    offer = "--max-dp 0.288 --max-h-sel 1.01 --near-tie 0.2 --partial"
    assert lines[-1] == f"It would pass with {offer}"
    assert command(*words, *offer.split()).stdout.startswith("PASS")


def test_the_text_escapes_keys_and_cuts_long_lists(parity, command):
    keys = [f"\x1b[2J\nPASS {i} " + "x" * 500 for i in range(1000)]
    report = parity([row(key, None) for key in keys], [row(key) for key in keys], status=1)
    assert report["nonfinite_in_gpu"] == keys
    text = command("parity", "gpu.json", "cpu.json", status=1).stdout
    assert mentions(text, "\\x1b[2J\\x0aPASS 0", "995 more", "No limits")
    assert "\x1b" not in text
    assert len(text) < 2000


def test_reports_are_written_on_failure_and_not_replaced_unasked(parity):
    report = parity([row("a")], [row("b")], "--out", "r.json", "--html", "r.html", status=1)
    assert json.loads(Path("r.json").read_text()) == report
    assert "FAIL" in Path("r.html").read_text()
    for flag, name in [("--out", "r.json"), ("--html", "r.html")]:
        before = Path(name).read_bytes()
        assert name in parity(b"not even read", [], flag, name, status=2)["error"]
        assert Path(name).read_bytes() == before
    parity(b"[", [], "--out", "never.json", status=2)
    assert not Path("never.json").exists()


def test_overwrite_replaces_a_report_but_no_input(parity):
    rows, states = [row("a")], [{"a": np.ones(2)}] * 2
    Path("r.json").write_text("old")
    report = parity(rows, rows, "--out", "r.json", "--overwrite")
    assert json.loads(Path("r.json").read_text()) == report
    for name in ("./gpu.json", "cpu.json", "gpu.npz", "cpu.npz"):
        error = parity(rows, rows, "--html", name, "--overwrite", arrays=states, status=2)["error"]
        assert mentions(error, name, "never replaces")
        assert b"<html" not in Path(name).read_bytes()
