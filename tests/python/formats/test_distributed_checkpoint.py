"""Folders in the format of torch.distributed.checkpoint, made without PyTorch."""

import itertools
import pickle

import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same, flip_bit, random_array, refused
from torch_files import PINWHEEL, Call, save_checkpoint, save_rows

W = random_array((3, 3))
CUBE = random_array((5, 6, 7), "int64")
GRID = list(
    itertools.product(np.s_[:2, 2:], np.s_[4:, :1, 1:4], np.s_[:3, 3:7, 7:]),
)
TENSORS = {
    "rows": (W, [np.s_[:2, :], np.s_[2:, :]]),
    "columns": (W, [np.s_[:, 1:], np.s_[:, :1]]),
    "pinwheel": (W, PINWHEEL),
    "twice": (W, [np.s_[:, :], np.s_[:, :]]),
    "grid": (CUBE, GRID),
    "scalar": (np.array(7), [()]),
    "empty": (W[:0], [np.s_[:, :]]),
}


def test_boxes_of_any_arrangement_are_joined(tmp_path):
    save_checkpoint(tmp_path, TENSORS | {"step": 3})
    expected = {name: array for name, (array, _) in TENSORS.items()}
    report = sw.compare(tmp_path, expected, exact=True)
    assert report
    assert [one["name"] for one in report.not_compared] == ["step"]
    for name, array in expected.items():
        opened = sw.open(f"{tmp_path}:{name}")
        assert_same(sw.load(opened), array)
        assert_same(sw.load(pickle.loads(pickle.dumps(opened))), array)
    assert_same(sw.load(f"{tmp_path}/:rows", dtype="float64"), W.astype("f8"))
    with refused("step", "not a tensor"):
        sw.load(f"{tmp_path}:step")
    with refused("7 arrays", "pinwheel"):
        sw.load(tmp_path)


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        ([], "hole at (0, 0)"),
        ([np.s_[:1, :], np.s_[2:, :]], "hole at (1, 0)"),
        ([np.s_[:, :2]], "hole at (0, 2)"),
        (PINWHEEL[:-1], "hole at (1, 1)"),
        ([np.s_[:2, :], np.s_[1:, :]], "overlap at (1, 0)"),
        ([np.s_[:, :], np.s_[1:2, 1:2]], "overlap at (1, 1)"),
    ],
)
def test_a_hole_or_an_overlap_is_an_error(tmp_path, boxes, cause):
    save_checkpoint(tmp_path, {"w": (W, boxes), "step": 1})
    with refused(":w", cause):
        sw.open(f"{tmp_path}:w")
    with refused(":w", cause):
        sw.compare(tmp_path, {"w": W})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"relative_path": "../other/__0_0.distcp"}, "outside its folder"),
        ({"relative_path": "/other/__0_0.distcp"}, "outside its folder"),
        ({"transform_descriptors": ["stream.zstd/1"]}, "stream.zstd/1"),
        ({"length": 10**6}, "cut short"),
        ({"relative_path": "__0_0.distcp"}, "shape (2, 3)"),
    ],
    ids=str,
)
def test_a_chunk_that_is_elsewhere_or_encoded_is_an_error(tmp_path, change, cause):
    lengths = []

    def alter(place):
        lengths.append(place["length"])
        place.update({"length": lengths[0]} | change)

    save_checkpoint(tmp_path, {"w": TENSORS["rows"]}, alter)
    with refused(cause):
        sw.load(f"{tmp_path}:w")


@pytest.mark.parametrize("name", [".metadata", "__1_0.distcp"])
def test_a_missing_file_is_an_error_at_opening(tmp_path, name):
    (save_rows(tmp_path, W, W) / name).unlink()
    with refused(name, kind=FileNotFoundError):
        sw.open(f"{tmp_path}:w")


def test_rows_need_only_their_own_chunks_and_damage_is_found(tmp_path):
    array = random_array((300, 40))
    save_rows(tmp_path, *np.split(array, 3))
    (tmp_path / "__1_0.distcp").write_bytes(bytes((tmp_path / "__1_0.distcp").stat().st_size))
    flip_bit(tmp_path / "__2_0.distcp", 5000)
    assert_same(sw.load(f"{tmp_path}:w", rows=slice(100)), array[:100])
    with refused("__1_0.distcp", "zeros"):
        sw.load(f"{tmp_path}:w", rows=slice(101))
    with refused("__2_0.distcp", "CRC"):
        sw.load(f"{tmp_path}:w", rows=slice(200, 300))
    assert sw.load(f"{tmp_path}:w", rows=slice(200, 300), verify=False).shape == (100, 40)


def test_arrays_in_an_object_or_in_another_file_are_not_passed_over(tmp_path):
    save_checkpoint(tmp_path / "a", {"w": TENSORS["rows"], "ema": Call("my.Ema", state={"w": W})})
    with refused("ema", "arrays inside"):
        sw.compare(tmp_path / "a", {"w": W})
    np.savez(save_rows(tmp_path / "b", W) / "more.npz", x=W)
    assert sw.compare(tmp_path / "b", {"w": W, "more.npz:x": W}, exact=True)
    assert_same(sw.load(f"{tmp_path}/b:more.npz:x"), W)
