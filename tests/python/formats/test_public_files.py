"""Files written by other projects' .npy and .npz libraries, against NumPy."""

import functools

import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same, refused

pytestmark = pytest.mark.filterwarnings("ignore:Reading `.npy`")


def public_files(outside_data, pattern):
    paths = sorted((outside_data / "data" / "npy-public").rglob(pattern))
    assert paths
    return paths


def assert_agrees(source, name, numpy_reader):
    try:
        expected = numpy_reader()
    except ValueError:
        with refused(name, "pickle"):
            sw.load(source)
    else:
        assert_same(sw.load(source), expected)
        assert sw.digest(source) == sw.digest(expected)


def test_every_public_npy_file_agrees_with_numpy(outside_data, subtests):
    for path in public_files(outside_data, "*.npy"):
        with subtests.test(path.name):
            assert_agrees(path, path.name, functools.partial(np.load, path))


def test_every_public_npz_member_agrees_with_numpy(outside_data, subtests):
    for path in public_files(outside_data, "*.npz"):
        with np.load(path) as archive:
            for key in archive.files:
                with subtests.test(f"{path.name}:{key}"):
                    assert_agrees(f"{path}:{key}", path.name, functools.partial(archive.get, key))
