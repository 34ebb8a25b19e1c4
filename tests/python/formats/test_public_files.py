"""Files written by other projects, against the library that defines each format."""

import functools
import zipfile

import numpy as np
import pytest
from safetensors.numpy import load_file

import shardwise as sw
from helpers import assert_same, refused

pytestmark = pytest.mark.filterwarnings("ignore:Reading `.npy`")


def public_files(outside_data, pattern, folder="npy-public"):
    paths = sorted((outside_data / "data" / folder).rglob(pattern))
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


def test_every_public_safetensors_file_agrees_with_that_package(outside_data, subtests):
    for path in public_files(outside_data, "*.safetensors", "formats-public"):
        with subtests.test(path.name):
            expected = load_file(path)
            assert sw.compare(path, expected, exact=True)
            for key, array in expected.items():
                assert_same(sw.load(f"{path}:{key}"), array)


def test_every_public_gguf_file_is_refused_by_name(outside_data):
    for path in public_files(outside_data, "*.gguf", "formats-public"):
        with refused(path.name, "a GGUF file"):
            sw.load(path)


def leaves(value, name=""):
    if not isinstance(value, dict | list | tuple) or not value:
        return {name: value}
    found = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        found |= leaves(item, f"{name}.{key}" if name else str(key))
    return found


@pytest.mark.large
def test_every_public_torch_file_agrees_with_torch_or_is_too_old(outside_data, subtests):
    torch = pytest.importorskip("torch")
    for path in public_files(outside_data, "*.pt", "formats-public"):
        with subtests.test(path.name):
            if not zipfile.is_zipfile(path):
                with refused(path.name, "before PyTorch 1.6"):
                    sw.load(path)
                continue
            values = leaves(torch.load(path, weights_only=True))
            tensors = {name: value for name, value in values.items() if torch.is_tensor(value)}
            for name, tensor in tensors.items():
                assert sw.digest(f"{path}:{name or 'array'}") == sw.digest(tensor)
            report = sw.compare(path, path, exact=True)
            assert len(report.to_dict()["arrays"]) == len(tensors)
            assert {one["name"] for one in report.not_compared} == values.keys() - tensors.keys()
