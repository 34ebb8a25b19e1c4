"""Saving sets. What is written is read back by NumPy and by safetensors."""

import json
import zipfile

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from test_sets import WEIGHTS, assert_same_set

import shardwise as sw
from device_helpers import isolated
from helpers import assert_same, names_in, random_array, refused, save_npy, sparse_npy, status_bytes

TARGETS = ["w.safetensors", "w.npz", "model"]


def read_back(path):
    if path.suffix == ".npz":
        assert zipfile.ZipFile(path).testzip() is None
        return dict(np.load(path))
    files = sorted(path.glob("*.safetensors")) if path.is_dir() else [path]
    return {name: array for file in files for name, array in load_file(file).items()}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("given", [dict, lambda arrays: iter(arrays.items()), dict.items])
def test_a_set_is_read_back_by_its_formats_library(tmp_path, target, given):
    arrays = WEIGHTS | {'é/ "x"': random_array((900, 700), ">i4").T, "big": np.ones(2**20 + 1)}
    report = sw.save(tmp_path / target, given(arrays), threads=3)
    found = read_back(tmp_path / target)
    assert_same_set(found, arrays)
    assert report.digest == sw.digest(found) == sw.digest(tmp_path / target)
    assert not list(tmp_path.rglob(".*"))


def test_every_tensor_is_aligned(tmp_path):
    sw.save(tmp_path / "w.safetensors", {"a": np.ones(3, np.uint8), "b": np.ones(1), "c": [1.5]})
    assert all(a.flags.aligned for a in sw.load_set(tmp_path / "w.safetensors", mmap=True).values())


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ({"shard_bytes": 200}, [2, 1, 1, 2, 1]),
        ({"num_shards": 2}, [3, 4]),
        ({"num_shards": 7}, [1] * 7),
    ],
)
def test_a_model_is_cut_between_arrays_and_indexed(tmp_path, options, counts):
    sizes = [100, 100, 500, 150, 150, 50, 10]
    arrays = {f"t{i}": np.full(size, i, np.uint8) for i, size in enumerate(sizes)}
    report = sw.save(tmp_path, arrays, **options)
    assert [shard.rows for shard in report.shards] == counts
    index = json.loads((tmp_path / "model.safetensors.index.json").read_text())
    assert index["metadata"] == {"total_size": sum(sizes)}
    assert index["weight_map"]["t6"] == f"model-{len(counts):05}-of-{len(counts):05}.safetensors"
    assert_same_set({n: load_file(tmp_path / f)[n] for n, f in index["weight_map"].items()}, arrays)


@pytest.fixture
def model(tmp_path):
    (folder := tmp_path / "source").mkdir()
    save_file(WEIGHTS, folder / "model.safetensors", {"format": "np", "note": "mine"})
    (folder / "config.json").write_text("{}")
    (folder / "tokenizer.model").write_bytes(bytes(range(256)) * 20_000)
    return folder


def test_a_resharded_model_keeps_its_other_files_and_its_metadata(model, tmp_path, command):
    out = tmp_path / "out"
    report = command.json("reshard", model, out, "--shard-bytes", 1000, "--ignore", "scalar")
    assert report["left_out"] == [{"name": "scalar", "reason": "it is ignored"}]
    for name in "config.json", "tokenizer.model":
        assert (out / name).read_bytes() == (model / name).read_bytes()
    assert len(report["files"]) > 1
    for file in report["files"]:
        assert safe_open(file, "np").metadata() == {"format": "np", "note": "mine"}


def test_a_model_is_resharded_in_place_and_leaves_no_old_weights(model):
    sw.save(model, model, num_shards=3, overwrite=True)
    sw.save(model, sw.open_set(model), num_shards=2, overwrite=True)
    assert names_in(model) == [
        "config.json",
        "model-00001-of-00002.safetensors",
        "model-00002-of-00002.safetensors",
        "model.safetensors.index.json",
        "tokenizer.model",
    ]
    sw.save(model, model, overwrite=True)
    assert names_in(model) == ["config.json", "model.safetensors", "tokenizer.model"]
    assert_same_set(read_back(model), WEIGHTS)


def test_a_diffusers_model_keeps_the_name_of_its_weights(model, tmp_path):
    (model / "model.safetensors").rename(model / "diffusion_pytorch_model.safetensors")
    sw.save(tmp_path / "out", model)
    assert names_in(tmp_path / "out") == names_in(model)


def test_the_name_of_a_folder_does_not_rename_the_weights(model, tmp_path):
    sw.save(tmp_path / "out", model.rename(tmp_path / "adapter_model-merged"))
    assert "model.safetensors" in names_in(tmp_path / "out")


def test_a_model_of_one_tensor_keeps_its_config(model, tmp_path):
    save_file({"w": np.ones(2)}, model / "model.safetensors")
    sw.save(tmp_path / "out", model)
    assert names_in(tmp_path / "out") == names_in(model)


def test_a_private_file_beside_a_model_stays_private_and_is_listed(model, tmp_path):
    (model / "token").touch(0o600)
    sw.save(tmp_path / "out", WEIGHTS)
    report = sw.save(tmp_path / "out", model, overwrite=True)
    assert str(tmp_path / "out/token") in report.copied
    assert (tmp_path / "out/token").stat().st_mode & 0o777 == 0o600


def test_another_config_is_replaced_only_if_asked(model, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "config.json").write_text('{"mine": 1}')
    with refused("config.json", "overwrite", kind=FileExistsError):
        sw.save(out, model)
    assert contents(out) == {out / "config.json": b'{"mine": 1}'}
    sw.save(out, model, overwrite=True)
    assert (out / "config.json").read_text() == "{}"


@pytest.mark.parametrize("target", TARGETS)
def test_what_exists_is_refused_before_any_pair_is_taken(tmp_path, target):
    sw.save(tmp_path / target, WEIGHTS)
    before, pairs = contents(tmp_path), iter([("a", np.ones(1))])
    with refused("overwrite", kind=FileExistsError):
        sw.save(tmp_path / target, pairs)
    assert contents(tmp_path) == before
    sw.save(tmp_path / target, pairs, overwrite=True)
    assert list(read_back(tmp_path / target)) == ["a"]


@pytest.mark.parametrize("target", TARGETS)
def test_a_save_that_fails_changes_nothing(tmp_path, target):
    def failing():
        yield "a", np.ones(3)
        raise RuntimeError("mine")

    sw.save(tmp_path / target, WEIGHTS)
    before = contents(tmp_path)
    with pytest.raises(RuntimeError, match="mine"):
        sw.save(tmp_path / target, failing(), overwrite=True)
    overflowing = sw.open_set({"a": np.ones(9), "b": np.array([1e9])}, dtype="float16")
    with refused("float16"):
        sw.save(tmp_path / target, overflowing, overwrite=True)
    with refused("same name"):
        sw.save(tmp_path / target, iter([("a", np.ones(1))] * 2), overwrite=True)
    assert contents(tmp_path) == before


def test_a_set_replaces_saved_shards_and_is_never_hidden_by_other_arrays(tmp_path):
    sw.save(tmp_path / "a", np.ones(4), num_shards=2)
    sw.save(tmp_path / "a", WEIGHTS, overwrite=True)
    assert names_in(tmp_path / "a") == ["model.safetensors"]
    save_npy(tmp_path / "b/emb_0.npy", np.ones(4))
    with refused("emb_0.npy", "another folder", kind=FileExistsError):
        sw.save(tmp_path / "b", WEIGHTS, overwrite=True)
    (tmp_path / "b/emb_0.npy").rename(tmp_path / "b/__0_0.distcp")
    with refused("distcp", "another folder", kind=FileExistsError):
        sw.save(tmp_path / "b", WEIGHTS, overwrite=True)
    (tmp_path / "a/pytorch_model.bin").write_bytes(b"old")
    with pytest.warns(UserWarning, match="pytorch_model.bin"):
        sw.save(tmp_path / "a", WEIGHTS, overwrite=True)
    assert (tmp_path / "a/pytorch_model.bin").read_bytes() == b"old"


def test_pairs_may_reuse_one_buffer(tmp_path):
    def pairs(buffer):
        for i in range(5):
            buffer[:] = i
            yield str(i), buffer

    sw.save(tmp_path / "m", pairs(np.zeros(1000)), shard_bytes=20_000)
    assert_same_set(read_back(tmp_path / "m"), {str(i): np.full(1000, 1.0 * i) for i in range(5)})


@pytest.mark.parametrize("given", [dict, lambda arrays: iter(arrays.items())])
def test_what_is_no_array_is_listed(tmp_path, given):
    state = {"model": {"w": np.ones(2), "bias": None}, "epoch": 3}
    with pytest.warns(UserWarning, match="'epoch'"):
        report = sw.save(tmp_path / "w.npz", given(state))
    assert set(report.skipped) == {"model.bias", "epoch"}
    assert list(np.load(tmp_path / "w.npz")) == ["model.w"]


def test_a_name_with_an_extension_is_one_file(tmp_path, command):
    array = WEIGHTS["wte"]
    assert sw.save(tmp_path / "y.npy", array).digest == sw.digest(array)
    assert_same(np.load(tmp_path / "y.npy"), array)
    sw.save(f"{tmp_path}/z.npy/", array)
    assert "shard_0000.npy" in names_in(tmp_path / "z.npy")
    command("read", tmp_path / "y.npy", "--rows", ":5", "--out", tmp_path / "y.safetensors")
    assert_same_set(load_file(tmp_path / "y.safetensors"), {"array": array[:5]})
    save_file({"mine": array}, tmp_path / "one.safetensors")
    command("reshard", tmp_path / "one.safetensors", tmp_path / "one.npz")
    assert list(np.load(tmp_path / "one.npz")) == ["mine"]
    assert len(sw.save(tmp_path / "cut", array, shard_bytes=array.nbytes // 3).shards) == 3


@pytest.mark.parametrize(
    ("target", "data", "options", "fragments"),
    [
        ("w.npy", WEIGHTS, {}, ["holds one", ".npz"]),
        ("w.npy", np.ones(2, ml_dtypes.bfloat16), {}, ["bfloat16", "safetensors"]),
        ("w.npz", {"a": np.ones(2, ml_dtypes.bfloat16)}, {}, ["'a'", "bfloat16"]),
        ("w.npz", {"a\0b": np.ones(2)}, {}, ["name"]),
        ("w.npz", {"__MACOSX/a": np.ones(2)}, {}, ["name"]),
        ("w.safetensors", {"a": np.array(["text"])}, {}, ["'a'", ".npz"]),
        ("w.safetensors", {"__metadata__": np.ones(1)}, {}, ["__metadata__"]),
        ("w.safetensors", WEIGHTS, {"shard_bytes": 9}, ["one file"]),
        ("w.pt", WEIGHTS, {}, [".safetensors"]),
        ("m", {}, {}, ["no arrays"]),
        ("m", WEIGHTS, {"num_shards": 99}, ["never split"]),
        ("m", WEIGHTS, {"num_shards": 2, "shard_bytes": 9}, ["not both"]),
        ("m", iter([1, 2]), {}, ["pairs"]),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, target, data, options, fragments):
    with refused(*fragments):
        sw.save(tmp_path / target, data, **options)
    assert names_in(tmp_path) == []


@pytest.mark.parametrize("threads", [2, 32])
@isolated
def test_converting_takes_little_memory(tmp_path, threads):
    for name in "ab":
        sparse_npy(tmp_path / f"{name}.npy", (8192, 8192), "float32")
    source = sw.open_set(tmp_path, transpose="a", dtype="float16")
    before = status_bytes("VmRSS")
    sw.save(tmp_path / "out.safetensors", source, threads=threads)
    assert status_bytes("VmHWM") - before < 100 * 2**20
