"""Files in the format of torch.save, made without PyTorch, with NumPy as the oracle."""

import collections
import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import shardwise as sw
from helpers import assert_same, flip_bit, mentions, random_array, refused
from torch_files import BEFORE_1_6, Call, Global, Storage, Tensor, pickled, save, write_zip

A = random_array((6, 4))
B = np.arange(5)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def left_out(source, expected):
    report = sw.compare(source, expected, exact=True)
    assert report, report
    return {one["name"]: one["reason"] for one in report.not_compared}


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_dicts_and_lists_are_flattened_and_other_values_are_listed(protocol):
    shared = {"w": A}
    state = {
        "model": collections.OrderedDict(a=shared, b=shared),
        "state": collections.defaultdict(dict, {0: [B, (A, None)]}),
        "config": {"lr": 0.1, "name": "é", "big": 2**80, "on": True, "empty": {}},
        "args": Call("argparse.Namespace", state={"lr": 1}),
        "losses": [0.5] * 1000,
    }
    save(state, "a.ckpt", protocol)
    expected = {"model.a.w": A, "model.b.w": A, "state.0.0": B, "state.0.1.0": A}
    reasons = left_out("a.ckpt", expected)
    assert reasons.keys() == {
        *("state.0.1.1", "args", "losses"),
        *(f"config.{key}" for key in state["config"]),
    }
    assert "argparse.Namespace" in reasons["args"]
    for name, array in expected.items():
        assert_same(sw.load(f"a.ckpt:{name}"), array)
    with refused("config.lr", "a number"):
        sw.load("a.ckpt:config.lr")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("order", ["little", "big"])
def test_views_of_one_storage_are_read_in_either_byte_order(order, compression):
    flat = random_array((700_000,), "complex64")
    storage = Storage(flat.astype(flat.dtype.newbyteorder(order[0])))
    views = {
        "whole": (0, (700, 1000), (1000, 1)),
        "transposed": (0, (1000, 700), (1, 1000)),
        "sliced": (7, (5, 3), (40, 2)),
        "expanded": (3, (4, 5), (0, 1)),
        "overlapping": (0, (3, 3), (2, 1)),
        "last": (699_999, (), ()),
        "empty": (10**9, (0, 3), (3, 1)),
    }
    tensors = {name: Tensor(storage, *view) for name, view in views.items()}
    save(tensors, "a.pt", byteorder=order, compression=compression)
    for name, (offset, shape, strides) in views.items():
        expected = np.lib.stride_tricks.as_strided(flat[offset:], shape, [8 * s for s in strides])
        array = sw.open(f"a.pt:{name}")
        assert_same(sw.load(array), expected)
        assert_same(sw.load(pickle.loads(pickle.dumps(array))), expected)


def test_a_bare_tensor_is_one_array_and_a_glob_of_them_is_joined():
    save(A[:2], "emb_0.pt")
    save(A[2:], "emb_1.pt")
    assert_same(sw.load("emb_0.pt"), A[:2])
    assert_same(sw.load("emb_0.pt:array"), A[:2])
    assert sw.digest("emb_*.pt") == sw.digest(A)
    assert sw.compare("emb_*.pt", A, exact=True)


def test_a_contiguous_tensor_is_mapped_and_a_transposed_one_is_not():
    storage = Storage(A.ravel())
    save({"a": Tensor(storage, 4, (5, 4), (4, 1)), "t": Tensor(storage, 0, (4, 6), (1, 4))}, "a.pt")
    mapped = sw.load("a.pt:a", mmap=True)
    assert_same(mapped, A[1:])
    assert str(Path("a.pt").resolve()) in Path("/proc/self/maps").read_text()
    with refused("cannot be mapped"):
        sw.load("a.pt:t", mmap=True)


def test_nothing_in_the_pickle_runs():
    save({"w": A, "x": Call("os.mkdir", "ran")}, "a.pt")
    assert "os.mkdir" in left_out("a.pt", {"w": A})["x"]
    assert not Path("ran").exists()


UNREAD = {
    "sparse": Call("torch._utils._rebuild_sparse_tensor", Global("torch.sparse_coo"), (B, B)),
    "mine.Net": Call("mine.Net", state={"layers": [{"weight": B}]}),
    "NumPy": Call("numpy._core.multiarray._reconstruct", state=(1, b"abc")),
    "storage": Storage(B),
    "flags": Tensor(Storage(B), 0, (5,), (1,), {"neg": True}),
    "torch.qint8": Call(
        "torch._utils._rebuild_tensor_v3", Storage(B), *[0] * 5, Global("torch.qint8")
    ),
}


@pytest.mark.parametrize(("cause", "value"), UNREAD.items(), ids=UNREAD)
def test_array_data_that_is_not_read_is_never_passed_over(cause, value):
    save({"w": A, "odd": value}, "a.pt")
    assert_same(sw.load("a.pt:w"), A)
    for verb in (
        lambda: sw.compare("a.pt", {"w": A}),
        lambda: sw.load("a.pt"),
        lambda: sw.load("a.pt:odd"),
    ):
        with refused("a.pt:odd", cause, "torch.load"):
            verb()


@pytest.mark.parametrize(
    "value",
    [
        {(1, 2): B},
        Call("torch._utils._rebuild_parameter_with_state", A, True, {}, {"scale": B}),
        Call("collections.OrderedDict", state={"scale": B}),
    ],
)
def test_tensors_under_odd_keys_or_in_attributes_are_not_passed_over(value):
    save({"w": A, "odd": value}, "a.pt")
    with refused("a.pt:odd", "not read"):
        sw.compare("a.pt", "a.pt")


def test_two_values_with_one_dotted_name_are_an_error():
    save({"a.b": A, "a": {"b": B}}, "a.pt")
    for verb in (lambda: sw.load("a.pt:a.b"), lambda: sw.compare("a.pt", "a.pt")):
        with refused("more than one", "a.b"):
            verb()


def test_a_container_that_holds_itself_is_listed_once():
    state = {"w": A}
    state["again"] = state
    save(state, "a.pt")
    assert left_out("a.pt", {"w": A}).keys() == {"again"}


@pytest.mark.parametrize("halves", [False, True])
def test_the_crc_is_checked_once_a_storage_has_been_read(halves):
    array = random_array((800_000,), "int64")
    storage, count = Storage(array), 2 if halves else 1
    size = len(array) // count
    save({str(i): Tensor(storage, i * size, (size,), (1,)) for i in range(count)}, "a.pt")
    flip_bit(Path("a.pt"), 2000)
    expected = {str(i): part for i, part in enumerate(np.split(array, count))}
    with refused("a.pt", "CRC"):
        sw.compare("a.pt", expected, exact=True)
    assert not sw.compare("a.pt", expected, exact=True, verify=False)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (Tensor(Storage(B), 1, (5,), (1,)), "storage that has 5"),
        (Tensor(Storage(B), 0, (2, 2), (2**62, 2**62)), "limit"),
        (Tensor(Storage(B), 4, (5,), (-1,)), "not a count"),
        (Tensor(Storage(B), 0, (5,), ()), "stride"),
        (Tensor(Storage(B), 0, (1,) * 65, (1,) * 65), "64"),
    ],
)
def test_an_impossible_tensor_is_an_error(value, cause):
    save({"w": value}, "a.pt")
    with refused("a.pt", cause):
        sw.load("a.pt:w")


def test_a_missing_storage_or_an_unknown_byte_order_is_an_error():
    write_zip("a.pt", pickled({"w": A})[0])
    with refused("a.pt", "storage of 'w'"):
        sw.load("a.pt:w")
    save({"w": A}, "a.pt", byteorder="middle")
    with refused("a.pt", "middle"):
        sw.load("a.pt:w")


def test_a_file_or_a_pickle_cut_at_any_byte_is_an_error():
    program, storages = pickled({"w": A[:1]})
    whole = write_zip(Path("a.pt"), program, storages).read_bytes()
    for size in range(len(whole)):
        Path("a.pt").write_bytes(whole[:size])
        with refused("a.pt"):
            sw.load("a.pt:w")
    for size in range(len(program)):
        write_zip("a.pt", program[:size], storages)
        with refused("a.pt", "cut short"):
            sw.load("a.pt:w")


def doubling(levels, value):
    for _ in range(levels):
        value = [value, value]
    return value


HOSTILE = {
    "names": (lambda: pickled(doubling(100, None))[0], "limit"),
    "depth": (lambda: b"N" + b"\x85" * 500_000 + b".", "200 levels"),
    "opcodes": (lambda: b"N" * 41_000_000 + b".", "opcodes"),
    "long names": (lambda: pickled(doubling(19, {"k" * 4000: 1}))[0], "limit"),
    "memo": (lambda: b"Nr" + struct.pack("<I", 2**32 - 1) + b".", "more values"),
    "length": (lambda: b"\x8e" + struct.pack("<Q", 2**63) + b".", "cut short"),
}


@pytest.mark.parametrize(("program", "cause"), HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_pickle_is_refused_in_little_time_and_memory(capped, program, cause):
    write_zip("a.pt", program(), compression=zipfile.ZIP_DEFLATED)
    assert mentions(capped("digest", "a.pt:w", status=2).stderr, "a.pt", cause)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.pt", BEFORE_1_6, ["before PyTorch 1.6", "torch.save(torch.load("]),
        ("a.gguf", b"GGUF\3\0\0\0", ["GGUF", "GGUFReader"]),
        ("a.bin", b"GGUF\3\0\0\0", ["GGUF", "GGUFReader"]),
    ],
)
def test_other_formats_are_refused_by_name(name, content, words):
    Path(name).write_bytes(content)
    for source in (name, f"{name}:w"):
        with refused(name, *words):
            sw.load(source)


def test_a_model_is_read_from_its_bin_files_unless_it_has_safetensors():
    Path("one").mkdir()
    Path("two").mkdir()
    save({"a": A, "b": B}, "one/pytorch_model.bin")
    save(Call("transformers.TrainingArguments"), "one/training_args.bin")
    save({"a": A, "extra": None}, "two/p-1.bin")
    save({"b": B}, "two/p-2.bin")
    index = {"weight_map": {"a": "p-1.bin", "extra": "p-1.bin", "b": "p-2.bin"}}
    Path("two/pytorch_model.bin.index.json").write_text(json.dumps(index))
    for source in ("one", "two", "two/pytorch_model.bin.index.json"):
        assert sw.compare(source, {"a": A, "b": B}, exact=True)
        assert_same(sw.load(f"{source}:b"), B)
    save_file({"a": B}, "one/model.safetensors")
    assert "second copy" in left_out("one", {"a": B})["one/pytorch_model.bin"]


def test_an_adapter_is_not_taken_for_the_model_in_a_bin_file():
    save({"a": A, "b": B}, "pytorch_model.bin")
    save_file({"lora": A}, "adapter_model.safetensors")
    Path("config.json").write_text("{}")
    assert_same(sw.load(".:b"), B)
    with refused("ambiguous", "adapter_model"):
        sw.compare(".", ".")
