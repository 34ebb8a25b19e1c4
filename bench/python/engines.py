"""Loading under Legate and Dask, beside what their users do today. The page cache is warm."""

import functools
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import shardwise as sw
from bench.harness import (
    ROOT,
    Benchmark,
    BenchmarkError,
    Contender,
    Result,
    Settings,
    Timing,
    race,
    speedup,
)
from bench.verbs.loader_data import COLUMNS, Dataset

CHUNK_BYTES = 128 << 20
"""Dask's default."""


@functools.cache
def _dataset(settings: Settings, count: int) -> Dataset:
    """With names of four digits, as cuPyNumeric's script requires."""
    rows = settings.scaled(1_000_000) if count == 16 else 16 * count
    generator = np.random.default_rng(0)
    array = generator.random((rows, COLUMNS), np.float32)
    cuts = np.sort(generator.choice(rows - 1, count - 1, replace=False) + 1)
    folder = settings.folder / f"engines-{count}"
    folder.mkdir()
    for index, part in enumerate(np.split(array, cuts)):
        np.save(folder / f"shard_{index:04d}.npy", part)
    os.sync()
    return Dataset(folder, array, f"{count:,} uneven shards")


def _under_legate(settings: Settings, count: int, rounds: int, target: float) -> Result:
    launcher = Path(sys.prefix) / "bin" / "legate-python"
    outside = os.environ.get("SHARDWISE_TEST_DATA")
    script = next(Path(outside).resolve().glob("reference/000_*"), None) if outside else None
    if not launcher.exists():
        return Result("not run: `scripts/install-python.sh large legate` installs Legate")
    dataset = _dataset(settings, count)
    arguments = [dataset.source, settings.rounds(rounds), *([script] if script else [])]
    config = f"--cpus {settings.threads} --gpus 0 --sysmem {256 + (dataset.array.nbytes >> 18)}"
    child = subprocess.run(
        [str(launcher), "-m", "bench.python.engines_legate", *map(str, arguments)],
        cwd=ROOT,
        env={**os.environ, "LEGATE_AUTO_CONFIG": "0", "LEGATE_CONFIG": config},
        capture_output=True,
        text=True,
    )
    if child.returncode != 0:
        raise BenchmarkError(f"Legate's process failed:\n{child.stderr}")
    seconds = json.loads(child.stdout.splitlines()[-1])
    timings = [Timing(name, times, dataset.array.nbytes) for name, times in seconds.items()]
    work = f"{dataset}, on {settings.threads} of Legate's CPUs"
    if script is None:
        return Result(f"{work}; no peer, since SHARDWISE_TEST_DATA has no script", timings)
    ours, whole, tasks = timings
    return Result(work, timings, [speedup(ours, whole, at_least=target), speedup(ours, tasks)])


def legate_large(settings: Settings) -> Result:
    """16 shards into cuPyNumeric, against its own example loader."""
    return _under_legate(settings, 16, rounds=7, target=1)


def legate_small(settings: Settings) -> Result:
    """The same with 10,000 shards."""
    return _under_legate(settings, settings.scaled(10_000), rounds=1, target=5)  # A slow peer.


def _shape_of(path: Path) -> tuple[int, ...]:
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        return np.lib.format.read_array_header_1_0(file)[0]


def _load_batch(paths: list[str]) -> NDArray[Any]:
    parts = [np.load(path) for path in paths]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _over_np_load(folder: Path, batch_bytes: int) -> Any:
    """A task for each run of shards that fills `batch_bytes`: with 0, for each shard."""
    import dask.array

    batches: list[list[str]] = []
    rows: list[int] = []
    for path in sorted(folder.iterdir()):
        if not rows or rows[-1] * COLUMNS * 4 >= batch_bytes:
            batches.append([])
            rows.append(0)
        batches[-1].append(str(path))
        rows[-1] += _shape_of(path)[0]
    # One layer. Concatenating delayed arrays makes one for each, and Dask's work to cull them grows
    # with the square of their number.
    name = f"np-load-{uuid.uuid4().hex}"
    graph = {
        (name, index, 0): (functools.partial(_load_batch, batch),)
        for index, batch in enumerate(batches)
    }
    return dask.array.Array(graph, name, (tuple(rows), (COLUMNS,)), dtype=np.float32)


def _under_dask(settings: Settings, count: int, rounds: int) -> Result:
    import dask.array

    dataset = _dataset(settings, count)
    builders = {
        "from_array(sw.open)": lambda: dask.array.from_array(sw.open(dataset.source)),
        "np.load, a task a shard": lambda: _over_np_load(dataset.source, 0),
        "np.load in batches": lambda: _over_np_load(dataset.source, CHUNK_BYTES // 16),
    }

    def job(build: Any) -> Any:
        return build().max(axis=0).compute(scheduler="threads", num_workers=settings.threads)

    is_right = functools.partial(np.array_equal, dataset.array.max(axis=0))
    contenders = [
        Contender(name, functools.partial(job, build), is_right) for name, build in builders.items()
    ]
    timings = race(contenders, settings.rounds(rounds), dataset.array.nbytes)
    work = f"{dataset}: from the path to each column's maximum, on Dask's threads"
    ours, by_shard, batched = timings
    figures = [speedup(ours, by_shard), speedup(ours, by_shard, batched)]
    return Result(work, timings, figures)


def dask_load(settings: Settings) -> Result:
    """16 shards into one array, against dask.array over np.load."""
    import dask.array

    dataset = _dataset(settings, 16)

    def computed(lazy: Any) -> Any:
        return lazy.compute(scheduler="threads", num_workers=settings.threads)

    loads = {
        "sw.load": lambda: sw.load(dataset.source, threads=settings.threads),
        "from_array(sw.open)": lambda: computed(dask.array.from_array(sw.open(dataset.source))),
        "np.load, a task a shard": lambda: computed(_over_np_load(dataset.source, 0)),
    }
    is_right = functools.partial(np.array_equal, dataset.array)
    contenders = [Contender(name, load, is_right) for name, load in loads.items()]
    timings = race(contenders, settings.rounds(5), dataset.array.nbytes)
    ours, through_dask, peer = timings
    figures = [speedup(ours, peer), speedup(through_dask, peer)]
    return Result(f"{dataset}: from the path to one array", timings, figures)


def dask_large(settings: Settings) -> Result:
    """A reduction over 16 shards, against dask.array over np.load."""
    return _under_dask(settings, 16, rounds=5)


def dask_small(settings: Settings) -> Result:
    """The same with 10,000 shards."""
    return _under_dask(settings, settings.scaled(10_000), rounds=3)


BENCHMARKS: list[Benchmark] = [legate_large, legate_small, dask_load, dask_large, dask_small]
