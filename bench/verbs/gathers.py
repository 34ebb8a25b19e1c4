"""Batches of random rows from open shards, as a training loop takes them."""

import contextlib
import functools
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import shardwise as sw
from bench.harness import Benchmark, Contender, Result, Settings, race, speedup
from bench.verbs import loader_data as data
from bench.verbs import page_cache
from bench.verbs.loader import is_equal
from bench.verbs.loader_peers import Array

BATCH_ROWS = 256
SHARD_COUNTS = (16, 1000)
Take = Callable[[Array], Array]


@dataclass(frozen=True)
class Copies:
    """The same rows as one file, and as folders that `sw.save` wrote."""

    array: Array
    file: Path
    folders: dict[int, Path]


@contextlib.contextmanager
def _copies(settings: Settings) -> Iterator[Copies]:
    root = settings.folder / "gathers"
    root.mkdir()
    shape = (settings.scaled(512_000), data.COLUMNS)
    array = np.random.default_rng(0).standard_normal(shape, np.float32)
    np.save(root / "all.npy", array)
    folders = {count: root / f"in_{count}" for count in SHARD_COUNTS}
    for count, folder in folders.items():
        sw.save(folder, array, num_shards=count)
    os.sync()
    yield Copies(array, root / "all.npy", folders)
    shutil.rmtree(root)


def _contender(
    name: str, take: Take, array: Array, batches: int, prepare: Callable[[], object] = lambda: None
) -> Contender:
    """Every turn takes new rows, so that none is still in the processor's caches."""
    rng = np.random.default_rng(1)
    rows = np.empty((batches, BATCH_ROWS), np.int64)

    def draw() -> None:
        rows[:] = rng.integers(len(array), size=rows.shape)
        prepare()

    def run() -> Array:
        for batch in rows[:-1]:
            take(batch)
        return take(rows[-1])

    return Contender(name, run, lambda last: is_equal(array[rows[-1]], last), draw)


def warm_batches(settings: Settings) -> Result:
    """256 random rows of mapped shards, against NumPy indexing one mapped file."""
    with _copies(settings) as copies:
        takes: dict[str, Take] = {
            f"{count:,} shards{note}": sw.open(folder, mmap=True, verify=verify).__getitem__
            for verify, note in ((False, ""), (True, ", testing checksums"))
            for count, folder in copies.folders.items()
        }
        takes["16 shards, not mapped"] = sw.open(copies.folders[16], verify=False).__getitem__
        takes["NumPy, one mapped file"] = np.load(copies.file, mmap_mode="r").__getitem__
        # A turn reads as many rows as there are, so it pays its share of testing the checksums.
        batches = len(copies.array) // BATCH_ROWS
        contenders = [_contender(name, take, copies.array, batches) for name, take in takes.items()]
        *ours, peer = timings = race(contenders, settings.rounds(9), None)
    figures = [
        speedup(timing, peer, at_least=1 if number < len(SHARD_COUNTS) else None)
        for number, timing in enumerate(ours)
    ]
    return Result(f"{batches:,} batches of {BATCH_ROWS} rows of 1 KiB", timings, figures)


def _pread_each(paths: list[Path]) -> Take:
    """One `pread` a row. It goes through the rows in order, and so opens each file once."""
    parts = [np.load(path, mmap_mode="r") for path in paths]
    starts = np.cumsum([0, *map(len, parts)])
    names, offsets = [str(path) for path in paths], [part.offset for part in parts]

    def take(rows: Array) -> Array:
        result = np.empty((len(rows), data.COLUMNS), np.float32)
        order = np.argsort(rows)
        owners = np.searchsorted(starts, rows[order], "right") - 1
        places = (rows[order] - starts[owners]) * result.strides[0]
        opened, descriptor = owners[0], os.open(names[owners[0]], os.O_RDONLY)
        for at, owner, place in zip(order.tolist(), owners.tolist(), places.tolist(), strict=True):
            if owner != opened:
                os.close(descriptor)
                opened, descriptor = owner, os.open(names[owner], os.O_RDONLY)
            os.preadv(descriptor, [result[at].data], offsets[owner] + place)
        os.close(descriptor)
        return result

    return take


def cold_batches(settings: Settings) -> Result:
    """256 random rows that are not in the page cache, against one pread after another."""
    with _copies(settings) as copies:
        contenders = []
        for count, folder in copies.folders.items():
            paths = sorted(folder.glob("*.npy"))
            evict = functools.partial(page_cache.evict, paths)
            takes = {"sw.open": sw.open(folder).__getitem__, "pread": _pread_each(paths)}
            for name, take in takes.items():
                contenders.append(
                    _contender(f"{name}, {count:,} shards", take, copies.array, 10, evict)
                )
        timings = race(contenders, settings.rounds(15), None)
    pairs = zip(timings[::2], timings[1::2], strict=True)
    figures = [speedup(ours, peer, at_least=4) for ours, peer in pairs]
    return Result(f"10 batches of {BATCH_ROWS} rows of 1 KiB", timings, figures)


BENCHMARKS: list[Benchmark] = [warm_batches, cold_batches]
