"""`sw.legate.load` on Legate's own runtime, with CPU processors.

The wheels have no OpenMP, and there is no GPU here. Those variants' code runs on CPU processors
that claim to be of their kind, and on the test driver for CUDA.
"""

import functools
import inspect
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import device_helpers
import shardwise as sw
from helpers import assert_same, random_array, refused, require, save_npy, save_shards
from shardwise import _native, _out

LAUNCHER = Path(sys.prefix) / "bin" / "legate-python"
DATA = random_array((1001, 7), "int32")


def in_legate(test):
    """Runs the test in an interpreter that has Legate, with `cpus` processors or else two."""

    @functools.wraps(test)
    def run_in_child(**arguments):
        require("legate", LAUNCHER.exists())
        config = f"--cpus {arguments.get('cpus', 2)} --gpus 0 --sysmem 256"
        with tempfile.TemporaryDirectory() as logs:
            child = subprocess.run(
                [LAUNCHER, device_helpers.__file__, inspect.getfile(test), test.__name__],
                input=pickle.dumps(arguments),
                env={**os.environ, "LEGATE_AUTO_CONFIG": "0", "LEGATE_CONFIG": config},
                cwd=logs,
                capture_output=True,
                timeout=120,
            )
        assert child.returncode == 0, (child.stdout + child.stderr).decode()

    return pytest.mark.large(run_in_child)


@pytest.fixture
def folder(tmp_path):
    return save_shards(tmp_path / "emb", np.split(DATA, [1, 400, 400, 990]))


def check(source, expected, **options):
    import cupynumeric

    loaded = sw.legate.load(source, **options)
    assert isinstance(loaded, cupynumeric.ndarray)
    assert_same(np.array(loaded), expected)
    return loaded


def reads():
    return mock.patch.object(_native, "load_into", wraps=_native.load_into)


@pytest.mark.parametrize("cpus", [1, 2, 3])
@in_legate
def test_each_processor_reads_its_own_rows_in_place_and_none_opens_the_source(folder, cpus):
    with reads() as read, mock.patch.object(_native, "open", wraps=_native.open) as opened:
        loaded = check(folder, DATA)
    assert opened.call_count == 1
    tiles = sorted((call.args[0].shape[0], call.args[2]) for call in read.call_args_list)
    rows = {1: [1001], 2: [500, 501], 3: [333, 334, 334]}[cpus]
    assert tiles == [(count, 1) for count in rows]
    assert_same(np.array((loaded // 4096).max(axis=0)), (DATA // 4096).max(axis=0))


@in_legate
def test_every_shape_and_type_that_the_engine_has_loads(tmp_path):
    from legate.core import LEGATE_MAX_DIM

    shapes = [(), (0,), (0, 3), (3, 0), (1,), (1, 1), (1, 5)]
    shapes += [(5, *[2] * axes) for axes in range(LEGATE_MAX_DIM)]
    arrays = [random_array(shape, "int16") for shape in shapes]
    arrays += [random_array((5, 3), code) for code in "?bhilBHILefdFD"]
    arrays += [np.asfortranarray(DATA), DATA.astype(">i4")]
    for array in arrays:
        check(save_npy(tmp_path / "a.npy", array), array)


@in_legate
def test_the_options_and_sources_are_those_of_load(folder):
    check(folder, DATA[::-3].astype("f8"), rows=slice(None, None, -3), dtype="float64")
    check(sw.open(folder), DATA[[900, 2, 900]], rows=[900, 2, 900])
    recipe = sw.corpus.Recipe(series=9, length=64)
    check(recipe, sw.corpus.generate(range(9), recipe=recipe))
    with reads() as read:
        check(folder, DATA, threads=3)
    assert [call.args[2] for call in read.call_args_list] == [3, 3]


@in_legate
def test_what_the_engine_cannot_hold_is_refused(tmp_path):
    from legate.core import LEGATE_MAX_DIM

    with refused("a.npy", "cuPyNumeric does not have", "dtype="):
        sw.legate.load(save_npy(tmp_path / "a.npy", np.array(["text"])))
    with refused("a.npy", f"at most {LEGATE_MAX_DIM}"):
        sw.legate.load(save_npy(tmp_path / "a.npy", np.zeros([1] * (LEGATE_MAX_DIM + 1))))


@in_legate
def test_an_error_in_a_task_reaches_the_caller_and_the_runtime_goes_on(folder):
    deep = folder.parent.joinpath(*["long" * 60] * 14)  # More than Legate's exceptions can carry.
    for place in folder.parent / "short", deep:
        opened = sw.open(save_shards(place, np.split(DATA, [600])))
        (place / "shard_0001.npy").unlink()
        with refused("shard_0001.npy", "removed", kind=FileNotFoundError):
            sw.legate.load(opened)
    check(folder, DATA)


@in_legate
def test_the_path_for_several_nodes_passes_on_the_headers_or_the_error(folder):
    from shardwise import _legate_tasks as tasks

    with mock.patch.object(tasks, "once", tasks.on_one_node):
        with mock.patch.object(_native, "open", wraps=_native.open) as opened:
            check(folder, DATA)
        assert opened.call_count == 1
        with refused("nothing", kind=FileNotFoundError):
            sw.legate.load(folder / "nothing")


@in_legate
def test_the_other_variants_fill_a_store_in_the_hosts_memory(folder):
    from legate.core import VariantCode

    from shardwise import _legate_tasks as tasks

    filler = tasks.filler
    for kind in VariantCode.OMP, VariantCode.GPU:
        context = SimpleNamespace(get_variant_kind=lambda kind=kind: kind)

        def pretend(array, threads, context=context):
            fill = filler(array, threads)
            return lambda _, tile: fill(context, tile)

        with mock.patch.object(tasks, "filler", pretend):
            check(folder, DATA)


@device_helpers.on_fake_gpus
def test_a_tile_on_a_gpu_is_filled_in_place(folder):
    memory = sw.load(folder, rows=range(500), backend="cuda:1")
    tile = SimpleNamespace(__dlpack__=memory.__dlpack__, __dlpack_device__=memory.__dlpack_device__)
    _out.fill_on_device(sw.open(folder)._handle.slice(300, 800), tile, 1)
    assert sw.digest(memory) == sw.digest(DATA[300:800])


def test_a_strided_tile_is_filled_and_its_surroundings_are_not(folder, monkeypatch):
    monkeypatch.setattr(_out, "_BLOCK_BYTES", 1000)
    memory = np.zeros((1001, 9), "int32", order="F")
    _out.fill_on_host(sw.open(folder)._handle, memory[:, 1:8], 1)
    np.testing.assert_array_equal(memory, np.pad(DATA, [(0, 0), (1, 1)]))


def test_legate_is_not_imported_until_a_load_and_its_absence_is_explained(folder, monkeypatch):
    script = "import sys, shardwise as sw; sw.legate.load; assert 'legate' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
    monkeypatch.setitem(sys.modules, "cupynumeric", None)
    with refused("pip install nvidia-cupynumeric", kind=ImportError):
        sw.legate.load(folder)
