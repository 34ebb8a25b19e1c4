"""The part of `engines` that runs under Legate: FOLDER ROUNDS [SCRIPT]. It prints times as JSON."""

import argparse
import contextlib
import functools
import importlib.machinery
import io
import json
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import cupynumeric
import numpy as np

import shardwise as sw
from bench.harness import Contender, race


def import_script(path: str) -> Any:
    module = sys.modules["peer"] = ModuleType("peer")
    importlib.machinery.SourceFileLoader("peer", path).exec_module(module)
    return module


def read_with(script: Any, discover: Any, folder: Path) -> Any:
    """The script's `read --no-verify`, which returns nothing, so its allocation is watched."""
    made = []

    def empty(shape: tuple[int, ...], dtype: Any) -> Any:
        made.append(cupynumeric.empty(shape, dtype))
        return made[0]

    script.cn, script.discover_layout = SimpleNamespace(empty=empty), discover
    with contextlib.redirect_stdout(io.StringIO()):
        script.read_phase(argparse.Namespace(shard_dir=folder, seed=None, verify=False))
    return made.pop()


def main() -> None:
    folder, rounds = Path(sys.argv[1]), int(sys.argv[2])
    runs = {"sw.legate.load": functools.partial(sw.legate.load, folder)}
    for script in map(import_script, sys.argv[3:]):
        discover = script.discover_layout
        runs["the example script"] = functools.partial(read_with, script, discover, folder)
        # Its search for missing names is quadratic, which says little about loading.
        runs["the same, layout known"] = functools.partial(
            read_with, script, functools.cache(discover), folder
        )
    expected = np.concatenate([np.load(path) for path in sorted(folder.iterdir())])

    def is_right(loaded: Any) -> bool:
        return np.array_equal(np.array(loaded), expected)

    timings = race([Contender(name, run, is_right) for name, run in runs.items()], rounds, None)
    print(json.dumps({timing.name: timing.seconds for timing in timings}))


if __name__ == "__main__":
    main()
