"""`sw.Recorder`. Its files are read back with `json` and NumPy."""

import importlib
import json
import os
import resource
import signal
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import shardwise as sw
from device_helpers import DenseTensor, fake_torch, isolated, on_fake_gpus
from helpers import assert_same, names_in, refused, save_shards

PROBS = np.float32([0.1, 0.9])
STATE = np.arange(6, dtype=np.float32).reshape(2, 3)


class OnDevice:
    """A DLPack producer that says it is on a device."""

    def __init__(self, kind, number=0):
        self.place = kind, number

    def __dlpack__(self, **options):
        return PROBS.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.place


CPU, CUDA, OTHER_CUDA, ROCM = OnDevice(1), OnDevice(2), OnDevice(2, 1), OnDevice(10, 3)


def recorder(folder, name="run", **options):
    return sw.Recorder(folder / f"{name}.json", arrays=folder / f"{name}.npz", **options)


def read(folder):
    return json.loads((folder / "run.json").read_bytes(), parse_constant=pytest.fail)


def labels(folder, *rows, **options):
    with recorder(folder, overwrite=True, **options) as run:
        for key, (probs, hidden) in enumerate(rows):
            run.add(key, probs, hidden)
    return read(folder).get("backend"), read(folder).get("device")


def test_rows_and_states_are_written_exactly(tmp_path):
    narrow = np.array([1.0078125, -3e38, 1e-39], ml_dtypes.bfloat16)
    with recorder(tmp_path) as run:
        run.add("a", PROBS, STATE.T.astype(">f2"), argmax_key="yes", n=np.int8(3), x={"y": PROBS})
        run.add(np.int64(7), [1], narrow)
        run.add("bad", [np.nan, 1], [np.inf], loss=np.float32("nan"))
    probs = PROBS.tolist()
    first = {"key": "a", "probs": probs, "argmax_key": "yes", "finite_h_sel": True}
    assert read(tmp_path)["rows"] == [
        first | {"n": 3, "x": {"y": probs}},
        {"key": 7, "probs": [1], "finite_h_sel": True},
        {"key": "bad", "probs": None, "finite_h_sel": False, "loss": None},
    ]
    with np.load(tmp_path / "run.npz") as states:
        assert_same(states["a"], STATE.T.astype("f2", order="C"))
        assert_same(states["7"], narrow.astype("f4"))


def test_any_key_reaches_numpy_and_parity(tmp_path):
    keys = ["file", "a/b", "/c/", "../d", "e:f", 'é "\\\n😀', "*", "g.npy", "", 12]
    for name, error in (("run", 0), ("other", 0.5)):
        with recorder(tmp_path, name) as run:
            for at, key in enumerate(keys):
                run.add(key, PROBS, STATE + at + error)
    with np.load(tmp_path / "run.npz") as states:
        assert [states[str(key)][0, 0] for key in keys] == list(range(len(keys)))
    arrays = tmp_path / "run.npz", tmp_path / "other.npz"
    report = sw.parity(tmp_path / "run.json", tmp_path / "other.json", arrays=arrays).to_dict()
    assert (report["pass"], report["h_sel_questions"], report["h_sel_max_abs"]) == (True, 10, 0.5)


def test_states_go_to_disk_at_once_but_appear_only_at_the_end(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with sw.Recorder("run.json", arrays="run.npz") as run:
        run.add("a", PROBS, np.ones(1 << 20, "f4"))
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) >= 4 << 20
        assert all(name.startswith(".") for name in names_in(tmp_path))
        monkeypatch.chdir(tmp_path.parent)
    assert names_in(tmp_path) == ["run.json", "run.npz"]
    with refused("with"):
        run.add("b", PROBS, STATE)


@pytest.mark.parametrize(
    ("row", "fragment"),
    [
        ({"key": "1"}, "already"),
        ({"key": 2.0}, "float"),
        ({"key": "a\0b"}, "null"),
        ({"key": "\udc80"}, "Unicode"),
        ({"key": "é" * 40_000}, "bytes"),
        ({"probs": [PROBS]}, "(1, 2)"),
        ({"probs": []}, "empty"),
        ({"probs": ["0.5"]}, "probs"),
        ({"hidden": np.ma.masked_greater(STATE, 2)}, "mask"),
        ({"hidden": None}, "no hidden state"),
        ({"note": object()}, "note"),
        ({"finite_h_sel": True}, "finite_h_sel"),
    ],
)
def test_a_bad_row_is_refused_at_once_and_leaves_no_trace(tmp_path, row, fragment):
    with recorder(tmp_path) as run:
        run.add(1, PROBS, STATE)
        with refused(fragment):
            run.add(**{"key": 2, "probs": PROBS, "hidden": STATE} | row)
        run.add(2, PROBS, STATE)
    assert [row["key"] for row in read(tmp_path)["rows"]] == [1, 2]
    with np.load(tmp_path / "run.npz") as states:
        assert states.files == ["1", "2"]


def test_a_hidden_state_is_never_dropped_silently(tmp_path):
    with sw.Recorder(tmp_path / "run.json") as run:
        run.add("a", [1])
        with refused("arrays="):
            run.add("b", [1], STATE)
    assert read(tmp_path) == {"rows": [{"key": "a", "probs": [1]}]}


def test_an_exception_passes_through_and_leaves_the_old_run(tmp_path):
    labels(tmp_path, (PROBS, STATE))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(OSError, match="^mine$"), recorder(tmp_path, overwrite=True):
        raise OSError("mine")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["run.json", "run.npz"])
def test_a_file_is_not_replaced_even_if_it_appears_meanwhile(tmp_path, name):
    with refused(name, kind=FileExistsError), recorder(tmp_path):
        (tmp_path / name).write_text("mine")
    with refused(name, kind=FileExistsError), recorder(tmp_path):
        pytest.fail("The block ran.")
    assert (names_in(tmp_path), (tmp_path / name).read_text()) == ([name], "mine")


@isolated
def test_a_run_with_a_torn_row_is_not_published(tmp_path):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))
    with (
        refused("not written whole"),
        recorder(tmp_path) as run,
        refused("run.npz", "too large", kind=OSError),
    ):
        run.add("a", PROBS, np.ones(1 << 20))
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ([(PROBS, [1.0])], {}, (None, None)),
        ([(PROBS, PROBS)], {"backend": "litert", "device": "Mali"}, ("litert", "Mali")),
        ([(PROBS, PROBS)], {"backend": "cuda:1"}, ("cuda", "cuda:1")),
        ([(CPU, PROBS)], {}, ("cpu", "cpu")),
        ([(CPU, CUDA), (PROBS, PROBS)], {}, ("cuda", "cuda:0")),
        ([(ROCM, ROCM)], {"backend": "rocm"}, ("rocm", "rocm:3")),
    ],
)
def test_the_labels_say_what_is_known(tmp_path, rows, options, expected):
    assert labels(tmp_path, *rows, **options) == expected


@pytest.mark.parametrize(
    ("rows", "options", "fragments"),
    [
        ([(CPU, CPU)], {"backend": "cuda"}, ["on cpu", "'cuda'", ".cpu()"]),
        ([(ROCM, PROBS)], {"backend": "cuda"}, ["rocm:3", "'cuda'"]),
        ([(CUDA, PROBS)], {"device": "cuda:1"}, ["cuda:0", "cuda:1"]),
        ([(CUDA, OTHER_CUDA)], {}, ["cuda:0", "cuda:1"]),
        ([(CUDA, CUDA), (PROBS, PROBS), (CPU, CPU)], {}, ["row 2", "on cpu", "cuda:0"]),
        ([], {"backend": "cuda", "device": "cpu"}, ["'cuda'", "'cpu'"]),
    ],
)
def test_a_contradiction_is_an_error(tmp_path, rows, options, fragments):
    with refused(*fragments):
        labels(tmp_path, *rows, **options)
    assert names_in(tmp_path) == []


@on_fake_gpus
def test_a_device_array_gives_its_devices_name(tmp_path):
    probs = sw.load(save_shards(tmp_path / "probs", [PROBS]), backend="cuda:1")
    assert labels(tmp_path, (probs, probs)) == ("cuda", f"cuda:1 ({probs.device_name})")
    assert read(tmp_path)["rows"][0]["probs"] == PROBS.tolist()
    with refused("Abacus", probs.device_name):
        labels(tmp_path, (probs, probs), device="Abacus")


class FakeTensor(OnDevice, DenseTensor):
    dtype = "torch.float32"

    def __init__(self, kind, index=None):
        super().__init__(1)
        self.device = SimpleNamespace(type=kind, index=index)

    def cpu(self):
        return FakeTensor("cpu")

    def detach(self):
        return self

    def resolve_conj(self):
        return self

    def resolve_neg(self):
        return self

    def __dlpack__(self, **options):
        return PROBS.__dlpack__(**options)


@pytest.mark.parametrize(("hip", "backend"), [(None, "cuda"), ("6.2", "rocm")])
def test_pytorch_on_a_gpu_is_labelled_by_its_build(tmp_path, monkeypatch, hip, backend):
    cuda = SimpleNamespace(get_device_name=lambda device: "Card", is_initialized=lambda: True)
    monkeypatch.setitem(sys.modules, "torch", fake_torch(FakeTensor, hip, cuda=cuda))
    tensor = FakeTensor("cuda", 1)
    assert labels(tmp_path, (tensor.cpu(), tensor)) == (backend, f"{backend}:1 (Card)")
    # These may have been moved from the GPU, so only the caller can say.
    assert labels(tmp_path, (tensor.cpu(), tensor.cpu())) == (None, None)
    assert labels(tmp_path, (tensor.cpu(), tensor.cpu()), backend="cpu") == ("cpu", "cpu")


@pytest.mark.large
def test_real_tensors_are_recorded(tmp_path):
    torch = importlib.import_module("torch")
    state = torch.linspace(-3, 3, 12).reshape(3, 4).to(torch.bfloat16).requires_grad_().T
    assert labels(tmp_path, (state[0].softmax(-1), state)) == ("cpu", "cpu")
    assert read(tmp_path)["rows"][0]["probs"] == state[0].softmax(-1).tolist()
    with np.load(tmp_path / "run.npz") as states:
        assert_same(states["0"], state.detach().float().contiguous().numpy())
