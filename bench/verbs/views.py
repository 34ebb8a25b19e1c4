"""Boxes and columns of large arrays. The page cache is warm."""

import os
import shutil
from collections.abc import Callable

import numpy as np

import shardwise as sw
from bench.harness import Benchmark, Result, Settings, race, speedup
from bench.verbs.loader import giving
from bench.verbs.loader_peers import Array


def boxes(settings: Settings) -> Result:
    """A 16^3 box from each of many 128^3 steps, against mapping each file with NumPy."""
    folder, box = settings.folder / "steps", np.s_[40:56, 72:88, 24:40]
    folder.mkdir()
    field = np.random.default_rng(0).standard_normal((128, 128, 128), np.float32)
    paths = [folder / f"step_{number}.npy" for number in range(settings.scaled(160))]
    for number, path in enumerate(paths):
        np.save(path, field + number)
    os.sync()
    expected = np.stack([field[box] + number for number in range(len(paths))])

    def with_numpy() -> Array:
        result = np.empty_like(expected)
        for number, path in enumerate(paths):
            result[number] = np.load(path, mmap_mode="r")[box]
        return result

    def ours(threads: int) -> Array:
        return sw.load(sw.open(folder, stack=True, threads=threads).view[(slice(None), *box)])

    runs: dict[str, Callable[[], Array]] = {
        "sw.open(stack=True)": lambda: ours(settings.threads),
        "the same on one thread": lambda: ours(1),
        "np.load with mmap": with_numpy,
    }
    timings = race(giving(expected, runs), settings.rounds(21), None)
    shutil.rmtree(folder)
    threaded, alone, peer = timings
    work = (
        f"{len(paths)} files of float32, {len(paths) * field.nbytes / 1e9:.2f} GB, opened each time"
    )
    return Result(work, timings, [speedup(threaded, peer, at_least=1), speedup(alone, peer)])


BENCHMARKS: list[Benchmark] = [boxes]
