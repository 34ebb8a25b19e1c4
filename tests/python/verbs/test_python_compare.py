"""`sw.compare`, `sw.assert_close` and `sw.parity`. The rules are tested through the command."""

import collections
import importlib
import io
import json
import pickle
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from test_python_processes import run

import shardwise as sw
from device_helpers import on_fake_gpus
from helpers import names_in, refused, save_shards

DATA = np.arange(1, 61, dtype=np.float32).reshape(20, 3)
CHANGED = DATA.copy()
CHANGED[7, 2] += 0.5


def entries(comparison):
    return {entry["name"]: entry for entry in comparison.to_dict()["arrays"]}


def assert_finds_the_change(actual, expected=CHANGED, **options):
    comparison = sw.compare(actual, expected, atol=0, **options)
    [entry] = comparison.to_dict()["arrays"]
    assert (bool(comparison), entry["mismatches"], entry["max_abs"]) == (False, 1, 0.5)
    assert entry["worst"][0]["index"] == [7, 2]


class Producer:
    """An array that has nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_the_result_is_what_the_command_gives(command, tmp_path):
    actual, expected = tmp_path / "a.npz", tmp_path / "e.npz"
    np.savez(actual, w=CHANGED, b=DATA, extra=DATA)
    np.savez(expected, w=DATA, b=DATA)
    comparison = sw.compare(actual, expected, rtol=1e-3, ulps=2, partial=True)
    arguments = ["compare", actual, expected, "--rtol", 1e-3, "--ulps", 2, "--partial"]
    assert comparison.to_dict() == command.json(*arguments, status=1)
    assert f"{comparison}\n" == command(*arguments, status=1).stdout
    assert (comparison.passed, bool(comparison)) == (False, False)
    assert repr(comparison).startswith("<shardwise.Comparison FAIL")
    copy = pickle.loads(pickle.dumps(comparison))
    assert (bool(copy), str(copy), copy.to_dict()) == (False, str(comparison), comparison.to_dict())


@pytest.mark.parametrize(
    "make",
    [
        np.asfortranarray,
        lambda a: a.astype(">f8"),
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: a.astype(ml_dtypes.bfloat16),
        np.ndarray.tolist,
        Producer,
    ],
)
def test_memory_is_read_as_its_values_in_any_form(make):
    assert_finds_the_change(make(DATA))


def test_sources_and_open_arrays_are_sides(tmp_path):
    folder = save_shards(tmp_path / "emb", [DATA[:5], DATA[5:]])
    [(_, tile)] = sw.load_tiles(folder, ["cpu"])
    for side in (folder, sorted(folder.iterdir()), sw.open(folder), tile):
        assert_finds_the_change(side)
        assert_finds_the_change({"x": side}, {"x": CHANGED})
    (folder / "shard_0001.npy").rename(folder / "shard_0002.npy")
    with refused("shard_0001", kind=sw.Error):
        sw.compare(folder, DATA)
    assert sw.compare(folder, DATA, allow_gaps=True)
    assert sw.compare({"x": folder}, {"x": DATA}, allow_gaps=True)


@on_fake_gpus
def test_an_array_on_a_gpu_is_copied_back(tmp_path):
    on_gpu = sw.load(save_shards(tmp_path / "emb", [DATA]), backend="cuda:1")
    assert_finds_the_change(on_gpu)
    assert_finds_the_change(Producer(on_gpu))


def test_scalars_are_compared_exactly():
    assert sw.compare(2**62, np.int64(2**62))
    assert not sw.compare(2**62 + 1, 2**62)
    assert not sw.compare(1.0, [1.0])


def test_strided_arrays_and_open_archives_are_not_copied(tmp_path):
    array = np.ones((2048, 1024), ">f4")
    np.savez(tmp_path / "a.npz", x=array.T)
    with np.load(tmp_path / "a.npz") as archive:
        tracemalloc.start()
        passed = sw.compare(archive, {"x": array.T}).passed
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert passed
    assert peak < array.nbytes / 10


def test_an_open_archive_is_compared_as_it_was_opened(tmp_path):
    buffer = io.BytesIO()
    np.savez(buffer, x=DATA)
    (tmp_path / "a.npz").write_bytes(buffer.getvalue())
    assert_finds_the_change(np.load(io.BytesIO(buffer.getvalue())), {"x": CHANGED})
    with np.load(tmp_path / "a.npz") as archive:
        np.savez(tmp_path / "b.npz", x=CHANGED)
        (tmp_path / "b.npz").replace(tmp_path / "a.npz")
        assert_finds_the_change(archive, {"x": CHANGED})
    with refused("actual", "closed"):
        sw.compare(archive, {"x": DATA})


@pytest.mark.parametrize("name", ["run.npz", "run.bin"])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_open_archive_that_was_written_over_is_refused(tmp_path, name, save):
    def write(array):
        with (tmp_path / name).open("wb") as file:
            save(file, x=array)

    write(DATA)
    with np.load(tmp_path / name) as before:
        kept = dict(before)
        write(DATA)
        assert sw.compare({"x": DATA}, before)
        write(CHANGED)
        with refused("expected", name, "rewritten", "dict(np.load("):
            sw.compare({"x": CHANGED}, before)
    assert_finds_the_change(kept, {"x": CHANGED})


def test_an_archive_that_was_written_over_and_moved_is_refused(tmp_path):
    np.savez(tmp_path / "run.npz", x=np.zeros(10_000))
    with np.load(tmp_path / "run.npz") as before:
        np.savez(tmp_path / "run.npz", x=np.ones(10_000))
        with refused("expected['x']", "rewritten"):
            sw.compare((tmp_path / "run.npz").rename(tmp_path / "new.npz"), before)


def test_keys_are_matched_as_text_and_never_merged():
    assert sorted(entries(sw.compare({0: DATA, (1, 2): DATA}, {(1, 2): DATA, "0": DATA}))) == [
        "(1, 2)",
        "0",
    ]
    with refused("expected", "[1] and expected['1']"):
        sw.compare({1: DATA}, {1: CHANGED, "1": DATA})


def test_nothing_at_all_does_not_pass():
    assert not sw.compare({}, {})
    assert not sw.compare(DATA[:0], DATA[:0])
    assert not sw.compare({"a": DATA}, collections.defaultdict(lambda: DATA), partial=True)


MASKED = np.ma.masked_greater(DATA, 30)


@pytest.mark.parametrize(
    ("side", "fragments"),
    [
        (MASKED, ["mask"]),
        ([[MASKED[0]], [MASKED[19]]], ["mask"]),
        ({"w": MASKED}, ["actual['w']", "mask"]),
        ({"w": {"inner": MASKED}}, ["actual['w']['inner']", "mask"]),
        (None, ["actual", "NoneType"]),
        (iter([1.0]), ["pairs", "float"]),
        ([2**80], ["object"]),
        ([], ["empty"]),
    ],
)
def test_what_is_not_plain_values_is_refused_even_against_itself(side, fragments):
    with refused(*fragments):
        sw.compare(side, side)


def test_stored_as_names_void_data_and_leaves_the_rest(tmp_path):
    void = DATA.astype(ml_dtypes.bfloat16).view("V2")
    np.save(tmp_path / "void.npy", void)
    np.save(tmp_path / "plain.npy", CHANGED)
    for side in (void, tmp_path / "void.npy", [tmp_path / "void.npy"]):
        assert_finds_the_change(side, [tmp_path / "plain.npy"], stored_as="bfloat16")
    with refused("2 bytes", "float32"):
        sw.compare(void, DATA, stored_as="float32")


def test_a_tolerance_by_name_inherits_what_it_leaves_out():
    arrays = dict.fromkeys(["a.w", "a.b", "c", "d"], DATA)
    tolerances = {"a.*": {"atol": 1}, "a.b": {"exact": True}, "c": {"equal_nan": False}}
    found = entries(sw.compare(arrays, arrays, rtol=1e-9, equal_nan=True, tolerances=tolerances))
    assert {n: (e["rtol"], e["atol"], e["exact"], e["equal_nan"]) for n, e in found.items()} == {
        "a.w": (0, 1, False, True),
        "a.b": (0, 0, True, True),
        "c": (1e-9, 0, False, False),
        "d": (1e-9, 0, False, True),
    }
    sides, strict = ({"w": CHANGED}, {"w": DATA}), {"w": {"atol": 0}}
    assert not sw.compare(*sides, tolerances=strict)
    assert sw.compare(*sides, tolerances=strict, outliers=1)
    assert sw.compare(*sides, tolerances=strict, outlier_fraction=0.02)


@pytest.mark.parametrize(
    ("options", "fragment"),
    [
        ({"rtol": float("nan")}, "rtol"),
        ({"atol": -1}, "atol"),
        ({"atol": "1e-3"}, "atol"),
        ({"ulps": 1.5}, "ulps"),
        ({"outliers": -1}, "outliers"),
        ({"outlier_fraction": 2}, "outlier"),
        ({"exact": True, "atol": 1}, "exact"),
        ({"equal_nan": "no"}, "equal_nan"),
        ({"tolerances": {"w": 1e-3}}, "tolerances['w']"),
        ({"tolerances": {"w": {"tol": 1}}}, "'tol'"),
        ({"tolerances": {"typo": {"atol": 1}}}, "typo"),
        ({"out": 3}, "out"),
    ],
)
def test_a_bad_option_is_named(options, fragment):
    with refused(fragment):
        sw.compare({"w": DATA}, {"w": DATA}, **options)


def test_reports_are_claimed_first_and_not_replaced_unasked(tmp_path):
    out, html = tmp_path / "r.json", tmp_path / "r.html"
    with refused("mask"):
        sw.compare(DATA, MASKED, out=out, html=html)
    assert names_in(tmp_path) == []
    comparison = sw.compare(DATA, CHANGED, out=out, html=html)
    assert "<html" in html.read_text()
    for option in ({"out": out}, {"html": out}):
        with refused("r.json", kind=FileExistsError):
            sw.compare(tmp_path / "absent.npy", DATA, **option)
    assert json.loads(out.read_text()) == comparison.to_dict()


def test_overwrite_replaces_a_report_but_no_input(tmp_path, runs):
    out = tmp_path / "r.json"
    out.write_text("old")
    assert sw.compare(DATA, DATA, out=out, overwrite=True).to_dict() == json.loads(out.read_text())
    assert sw.parity(*runs, out=out, overwrite=True).to_dict() == json.loads(out.read_text())
    with refused("a.json", "never replaces", kind=FileExistsError):
        sw.parity(*runs, out=runs[0], overwrite=True)

    npy, raw = tmp_path / "x.npy", tmp_path / "x.bin"
    np.save(npy, DATA)
    DATA.tofile(raw)
    mapped = np.memmap(raw, DATA.dtype, "r", shape=DATA.shape)
    for side, path in (npy, npy), ([npy], npy), (sw.open(npy), npy), (mapped, raw):
        with refused(path.name, "never replaces", kind=FileExistsError):
            sw.compare({"x": side}, {"x": DATA}, html=path, overwrite=True)
    assert np.load(npy).tobytes() == raw.read_bytes() == DATA.tobytes()


def test_the_result_keeps_no_array_alive():
    array = DATA.copy()
    before = sys.getrefcount(array)
    comparison = sw.compare({"x": array}, {"x": array})
    assert (sys.getrefcount(array), comparison.passed) == (before, True)


def test_assert_close_raises_the_report_from_the_callers_line():
    sw.assert_close(CHANGED, DATA, atol=0.5)
    with refused(kind=AssertionError) as caught:
        sw.assert_close(CHANGED, DATA, atol=0.25)
    assert str(caught.value) == str(sw.compare(CHANGED, DATA, atol=0.25))
    assert "assert_close" not in [entry.name for entry in caught.traceback.filter(caught)]


def test_other_threads_run_during_a_comparison_and_ctrl_c_stops_it(tmp_path):
    script = """
        threading.Timer(0.3, press_ctrl_c).start()
        try:
            sw.compare({"x": ENDLESS}, {"x": ENDLESS}, out=sys.argv[1])
        except KeyboardInterrupt:
            print("stopped", sw.compare(1, 1).passed)
    """
    assert run(script, tmp_path / "r.json").stdout == "stopped True\n"
    assert names_in(tmp_path) == []


@pytest.mark.large
@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
def test_tensors_are_compared_as_their_values_whatever_their_flags():
    torch = importlib.import_module("torch")
    tensor = torch.from_numpy(DATA)
    assert_finds_the_change(tensor.to(torch.bfloat16).requires_grad_())
    assert_finds_the_change(tensor.T.contiguous().T)
    assert_finds_the_change((tensor * 1j).conj(), CHANGED * -1j)
    assert_finds_the_change((tensor * 1j).conj().imag, -CHANGED)
    state = torch.nn.BatchNorm1d(3).state_dict()
    assert list(entries(sw.compare(state, state))) == list(state)
    for side, fragment in [
        (torch.masked.masked_tensor(tensor, tensor > 30), "mask"),
        (tensor.to_sparse(), "sparse"),
        (tensor.to("meta"), "copied"),
    ]:
        with refused(fragment):
            sw.compare(side, side)


@pytest.fixture
def runs(tmp_path):
    """Two runs that differ by 1/8 in a probability, by an answer, and by 1/2 in a hidden state."""
    paths = tmp_path / "a.json", tmp_path / "e.json"
    for path, p, state in zip(paths, (0.4375, 0.5625), (CHANGED, DATA), strict=True):
        rows = [{"key": "q", "probs": [p, 1 - p]}]
        path.write_text(json.dumps({"backend": path.stem, "device": path.stem, "rows": rows}))
        np.savez(path.with_suffix(".npz"), q=state)
    return paths


def test_parity_gives_what_the_command_gives(command, runs, tmp_path):
    arrays = [path.with_suffix(".npz") for path in runs]
    parity = sw.parity(*runs, arrays=arrays, out=tmp_path / "r.json", html=tmp_path / "r.html")
    assert parity.to_dict() == command.json("parity", *runs, "--arrays", *arrays, status=1)
    assert f"{parity}\n" == command("parity", *runs, "--arrays", *arrays, status=1).stdout
    assert not parity
    assert json.loads((tmp_path / "r.json").read_text()) == parity.to_dict()
    with refused("r.html", kind=FileExistsError):
        sw.parity("absent.json", "absent.json", html=tmp_path / "r.html")
    with refused("two paths", kind=TypeError):
        sw.parity(*runs, arrays="ab")


@pytest.mark.parametrize(
    "stricter", [{"max_dp": 0.1}, {"near_tie": 0.1}, {"max_h_sel": 0.4}, {"require_backend": "e"}]
)
def test_each_limit_of_parity_decides(runs, stricter):
    arrays = [path.with_suffix(".npz") for path in runs]
    limits = {"max_dp": 0.2, "near_tie": 0.2, "max_h_sel": 0.5, "require_backend": "a"}
    assert sw.parity(*runs, arrays=arrays, **limits)
    assert not sw.parity(*runs, arrays=arrays, **limits | stricter)


def test_a_warning_of_parity_points_at_the_caller(runs):
    with pytest.warns(UserWarning, match="same") as caught:
        sw.parity(runs[0], runs[0])
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "nan",
    [np.full(4, np.nan, ml_dtypes.bfloat16).view("V2"), np.array([(np.nan, 1)], "f4, i4")],
)
def test_nan_cannot_hide_in_bytes(nan):
    assert "may hide NaN" in str(sw.compare(nan, nan.copy()))
    assert not sw.compare(nan, nan.copy())
    assert sw.compare(nan, nan.copy(), exact=True)


@pytest.mark.parametrize("values", [[2**63 + 1, -1], [[2**62 + 1], [0.5]]])
def test_a_list_whose_integers_would_be_rounded_is_refused(values):
    with pytest.raises(ValueError, match="would round"):
        sw.compare(values, values)


@pytest.mark.large
def test_data_frames_are_matched_by_column_name():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": [1.0], "b": [2.0]})
    assert sw.compare(frame, frame[["b", "a"]])
    assert not sw.compare(frame, pd.DataFrame({"b": [1.0], "a": [2.0]}))


def test_no_tolerance_is_offered_for_an_error_that_overflows():
    report = sw.compare(np.array([1.7e308]), np.array([-1.7e308]), rtol=3)
    assert report.to_dict()["arrays"][0]["min_atol"] is None


@pytest.mark.parametrize(
    "names",
    [
        ["model-00001-of-00002.safetensors"],
        ["model.safetensors", "out.npz"],
        ["model.safetensors", "model.safetensors.index.json", "extra.safetensors"],
    ],
)
def test_a_folder_never_passes_on_some_of_its_files(tmp_path, names):
    from safetensors.numpy import save_file

    for name in names:
        if name.endswith(".json"):
            (tmp_path / name).write_text('{"weight_map": {"w": "model.safetensors"}}')
        else:
            save_file({"w": np.ones(2)}, tmp_path / name)
    with pytest.raises(sw.Error):
        sw.compare(tmp_path, tmp_path)
