"""cuPyNumeric's sharded loader and shardwise read and verify each other's folders.

The script runs unchanged from the outside data, on NumPy in place of cuPyNumeric and Legate.
"""

import runpy
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from helpers import assert_same, flip_bit, names_in, shard_paths

CASES = [
    ["--shape", "1000,3"],
    ["--shape", "20001", "--num-shards", "450", "--dtype", "float64", "--seed", "7"],
    ["--shape", "64,3,5,5", "--num-shards", "1", "--seed", str(2**70)],
]


class Launch:
    """Legate's manual task, run one tile after another."""

    def __init__(self, _library, body, _domain):
        self.body = body
        self.tiles = []

    def add_output(self, tiles):
        self.tiles = tiles

    def execute(self):
        domain = SimpleNamespace(hi=[len(self.tiles) - 1])
        for index, tile in enumerate(self.tiles):
            context = SimpleNamespace(
                task_index=[index],
                launch_domain=domain,
                get_variant_kind=lambda: SimpleNamespace(name="CPU"),
            )
            self.body(context, tile)


def as_logical_array(array):
    def partition_by_tiling(shape):
        return np.split(array, range(shape[0], len(array), shape[0]))

    return SimpleNamespace(data=SimpleNamespace(partition_by_tiling=partition_by_tiling))


def stand_in_modules():
    targets = SimpleNamespace(CPU="cpu", OMP="omp", GPU="gpu")
    runtime = SimpleNamespace(
        node_id=0,
        get_machine=lambda: ["cpu"] * 3,
        create_manual_task=Launch,
        issue_execution_fence=lambda **_: None,
    )
    return {
        "cupynumeric": np,
        "legate": SimpleNamespace(),
        "legate.core": SimpleNamespace(
            TaskContext=object,
            TaskTarget=targets,
            VariantCode=targets,
            get_legate_runtime=lambda: runtime,
        ),
        "legate.core.data_interface": SimpleNamespace(as_logical_array=as_logical_array),
        "legate.core.task": SimpleNamespace(
            OutputStore=object,
            task=lambda **_: lambda body: SimpleNamespace(library=None, task_id=body),
        ),
    }


@pytest.fixture
def script(outside_data, monkeypatch, capsys):
    """Runs the script with the given arguments and returns what it printed."""
    (path,) = (outside_data / "reference").glob("000_*")
    for name, module in stand_in_modules().items():
        monkeypatch.setitem(sys.modules, name, module)

    def run(*args):
        monkeypatch.setattr(sys, "argv", [str(path), *map(str, args)])
        runpy.run_path(str(path), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("flags", CASES, ids=" ".join)
def test_both_sides_write_the_same_and_verify_the_other(command, script, tmp_path, flags):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    command("write", "--shard-dir", ours, *flags)
    script("write", "--shard-dir", theirs, *flags)

    assert names_in(ours) == names_in(theirs)
    assert (ours / "_meta.json").read_text().strip() == (theirs / "_meta.json").read_text()
    for path in shard_paths(theirs):
        assert_same(np.load(ours / path.name), np.load(path))
    assert "): pass" in script("read", "--shard-dir", ours)
    assert command.json("read", "--shard-dir", theirs)["verified"] is True


def test_both_sides_notice_damage_to_the_others_folder(command, script, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    command("write", "--shard-dir", ours, *CASES[0])
    script("write", "--shard-dir", theirs, *CASES[0])
    for folder in [ours, theirs]:
        flip_bit(folder / "shard_0002.npy", -4)

    with pytest.raises(AssertionError):
        script("read", "--shard-dir", ours)
    assert command.json("read", "--shard-dir", theirs, status=1)["verified"] is False
