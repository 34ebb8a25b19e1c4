"""Loading, digesting and saving shards. The page cache is warm unless a benchmark says not."""

import shutil
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import shardwise as sw
from bench.harness import Benchmark, Contender, Figure, Result, Settings, race, speedup
from bench.verbs import loader_data as data
from bench.verbs import loader_peers as peers
from bench.verbs import page_cache
from bench.verbs.loader_peers import Array
from bench.verbs.peak_memory import overhead_bytes


def is_equal(expected: Array, actual: Array) -> bool:
    same_layout = actual.dtype == expected.dtype and actual.flags.c_contiguous
    return same_layout and np.array_equal(actual, expected)


def giving(expected: Array, runs: dict[str, Callable[[], Array]]) -> list[Contender]:
    return [Contender(name, run, partial(is_equal, expected)) for name, run in runs.items()]


def large_shards(settings: Settings) -> Result:
    """A few large shards, against a memory copy and NumPy."""
    dataset, threads = data.large(settings), settings.threads
    source, array = dataset.source, dataset.array
    runs: dict[str, Callable[[], Array]] = {
        "sw.load": lambda: sw.load(source, threads=threads),
        "threaded memory copy": lambda: peers.threaded_copy(array, threads),
        "threaded memory copy in tiles": lambda: peers.tiled_copy(array, threads),
        "threaded NumPy over mmap": lambda: peers.threaded_mmap(source, threads),
        "np.concatenate": lambda: peers.concatenate(source),
    }
    timings = race(giving(array, runs), settings.rounds(7), array.nbytes)
    ours, copy, tiled_copy, mapped, concatenated = timings
    figures = [
        speedup(ours, copy, tiled_copy, at_least=0.9),
        speedup(ours, mapped, at_least=1.0),
        speedup(ours, concatenated, at_least=2.5),
    ]
    return Result(str(dataset), timings, figures)


def checked(settings: Settings) -> Result:
    """A saved folder with its checksums tested, against the same load without them."""
    array, folder = data.large(settings).array, settings.folder / "checked"
    sw.save(folder, array, num_shards=16)
    runs: dict[str, Callable[[], Array]] = {
        "sw.load": lambda: sw.load(folder, threads=settings.threads),
        "sw.load(verify=False)": lambda: sw.load(folder, verify=False, threads=settings.threads),
    }
    timings = race(giving(array, runs), settings.rounds(15), array.nbytes)
    remove(folder)
    work = f"{array.nbytes / 1e9:.2f} GB in 16 shards from sw.save"
    return Result(work, timings, [speedup(*timings, at_least=0.8)])


def reused_memory(settings: Settings) -> Result:
    """The same into memory that is already touched, so with no page faults."""
    dataset, threads = data.large(settings), settings.threads
    out = np.empty_like(dataset.array)
    runs: dict[str, Callable[[], Array]] = {
        "sw.load(out=)": lambda: sw.load(dataset.source, threads=threads, out=out),
        "threaded memory copy": lambda: peers.threaded_copy(dataset.array, threads, out),
    }
    contenders = [replace(c, prepare=lambda: out.fill(0)) for c in giving(dataset.array, runs)]
    timings = race(contenders, settings.rounds(5), out.nbytes)
    return Result(str(dataset), timings, [speedup(*timings)])


def small_shards(settings: Settings) -> Result:
    """Thousands of small shards, against the fastest NumPy way."""
    dataset, threads = data.small(settings), settings.threads
    runs: dict[str, Callable[[], Array]] = {
        "sw.load": lambda: sw.load(dataset.source, threads=threads),
        "np.load": lambda: peers.concatenate(dataset.source),
        "np.load in threads": lambda: peers.concatenate_threaded(dataset.source, threads),
        "np.load with mmap": lambda: peers.concatenate_mapped(dataset.source),
    }
    timings = race(giving(dataset.array, runs), settings.rounds(5), dataset.array.nbytes)
    return Result(str(dataset), timings, [speedup(*timings, at_least=5)])


def cold_cache(settings: Settings) -> Result:
    """Files that are not in the page cache, against a raw read of them."""
    dataset = data.large(settings)
    paths = list(dataset.source.iterdir())
    size = sum(path.stat().st_size for path in paths)
    contenders = giving(
        dataset.array, {"sw.load": lambda: sw.load(dataset.source, threads=settings.threads)}
    )
    for threads in sorted({1, settings.threads, 4 * settings.threads}):
        read = partial(peers.raw_read, dataset.source, threads)
        contenders.append(Contender(f"raw pread x{threads}", read, lambda count: count == size))

    def prepare() -> None:
        page_cache.evict(paths)
        # A virtual machine gives idle memory back to its host, and taking it again is slower than
        # the disk. Touch enough for the cache and the result, for every contender alike.
        np.ones(2 * size + 2**28, np.uint8)

    contenders = [replace(c, prepare=prepare) for c in contenders]
    timings = race(contenders, settings.rounds(5), dataset.array.nbytes)
    return Result(str(dataset), timings, [speedup(*timings, at_least=0.9)])


def converting(settings: Settings, dataset: data.Dataset, dtype: str, target: float) -> Result:
    source, threads = dataset.source, settings.threads
    runs: dict[str, Callable[[], Array]] = {
        "sw.load": lambda: sw.load(source, dtype=dtype, threads=threads),
        "np.concatenate": lambda: peers.concatenate(source, dtype),
        "NumPy over mmap": lambda: peers.threaded_mmap(source, 1, dtype),
        "threaded NumPy over mmap": lambda: peers.threaded_mmap(source, threads, dtype),
    }
    expected = dataset.array.astype(dtype, copy=False)
    timings = race(giving(expected, runs), settings.rounds(3), dataset.array.nbytes)
    ours, concatenated, mapped, threaded = timings
    figures = [speedup(ours, concatenated, mapped, at_least=target), speedup(ours, threaded)]
    return Result(f"{dataset}, to {dtype} in C order", timings, figures)


def float16(settings: Settings) -> Result:
    """A cast from float32 to float16 while loading."""
    return converting(settings, data.large(settings), "float16", target=3)


def fortran(settings: Settings) -> Result:
    """Shards in Fortran order, loaded into C order."""
    return converting(settings, data.fortran(settings), "float32", target=2)


def deflated(settings: Settings) -> Result:
    """A member of a compressed .npz."""
    dataset = data.deflated(settings)
    runs: dict[str, Callable[[], Array]] = {
        "sw.load": lambda: sw.load(f"{dataset.source}:x", threads=settings.threads),
        "np.load": lambda: peers.npz_member(dataset.source, "x"),
    }
    timings = race(giving(dataset.array, runs), settings.rounds(5), dataset.array.nbytes)
    return Result(str(dataset), timings, [speedup(*timings, at_least=2)])


def peak_memory(settings: Settings) -> Result:
    """Memory used beyond the array itself, for each kind of load."""
    loads = [
        (data.large(settings), "float32"),
        (data.large(settings), "float16"),
        (data.small(settings), "float32"),
        (data.fortran(settings), "float32"),
        (data.deflated(settings), "float32"),
    ]
    figures = []
    for dataset, dtype in loads:
        overhead = overhead_bytes(dataset.source, dataset.array.astype(dtype, copy=False))
        label = f"{dataset.description}, as {dtype}"
        figures.append(Figure(label, overhead / 2**20, "MiB", at_most=64))
    return Result("peak resident memory of a fresh process, less the array", figures=figures)


def digest(settings: Settings) -> Result:
    """The digest of files and of memory, beside a CRC-32."""
    dataset, threads = data.large(settings), settings.threads
    source, array = dataset.source, dataset.array
    expected, crc = sw.digest(array, threads=1), zlib.crc32(array.data)
    contenders = [
        Contender(
            "sw.digest of files", lambda: sw.digest(source, threads=threads), expected.__eq__
        ),
        Contender(
            "sw.digest of memory", lambda: sw.digest(array, threads=threads), expected.__eq__
        ),
        Contender("zlib.crc32 of memory", lambda: zlib.crc32(array.data), crc.__eq__),
    ]
    return Result(str(dataset), race(contenders, settings.rounds(3), array.nbytes))


def gather(settings: Settings) -> Result:
    """Random rows of an open dataset, against indexing NumPy's mappings."""
    dataset = data.large(settings)
    rows = np.random.default_rng(0).integers(len(dataset.array), size=settings.scaled(100_000))
    expected = dataset.array[rows]
    opened = sw.open(dataset.source)
    parts = [np.load(path, mmap_mode="r") for path in peers.shard_paths(dataset.source)]
    starts = np.cumsum([0, *map(len, parts)])

    def index_mappings() -> Array:
        out = np.empty_like(expected)
        owners = np.searchsorted(starts, rows, side="right") - 1
        for index, part in enumerate(parts):
            wanted = np.flatnonzero(owners == index)
            out[wanted] = part[rows[wanted] - starts[index]]
        return out

    runs = {"sw.open()[rows]": lambda: opened[rows], "NumPy over mmap": index_mappings}
    timings = race(giving(expected, runs), settings.rounds(5), expected.nbytes)
    return Result(f"{len(rows):,} rows of {dataset}", timings, [speedup(*timings)])


def save(settings: Settings) -> Result:
    """Saving 16 shards durably, against np.save and fsync."""
    array, folder = data.fortran(settings).array, settings.folder / "saved"

    def is_saved(_: None) -> bool:
        parts = [np.load(path) for path in sorted(folder.glob("shard_*.npy"))]
        return is_equal(array, np.concatenate(parts))

    runs = {
        "sw.save": lambda: sw.save(folder, array, num_shards=16),
        "np.save and fsync": lambda: peers.save_shards(folder, array, 16),
    }
    contenders = [
        Contender(name, run, is_saved, partial(remove, folder)) for name, run in runs.items()
    ]
    timings = race(contenders, settings.rounds(3), array.nbytes)
    remove(folder)
    return Result(f"{array.nbytes / 1e9:.2f} GB into 16 shards", timings, [speedup(*timings)])


def writer(settings: Settings) -> Result:
    """Appending batches of 1 MB with a commit every 64 MB, against saving all at once."""
    array, folder = data.fortran(settings).array, settings.folder / "written"
    rows = 10**6 // array[0].nbytes

    def append() -> None:
        with sw.Writer(folder) as out:
            for number, start in enumerate(range(0, len(array), rows), 1):
                out.append(array[start : start + rows])
                if number % 64 == 0:
                    out.commit({"next": number})

    def is_saved(_: None) -> bool:
        return is_equal(array, np.load(folder / "shard_0000.npy"))

    runs = {"sw.Writer": append, "sw.save": lambda: sw.save(folder, array)}
    contenders = [
        Contender(name, run, is_saved, partial(remove, folder)) for name, run in runs.items()
    ]
    timings = race(contenders, settings.rounds(7), array.nbytes)
    remove(folder)
    return Result(f"{array.nbytes / 1e9:.2f} GB", timings, [speedup(*timings, at_least=0.9)])


def mmap(settings: Settings) -> Result:
    """Mapping saved shards as one array, and touching every page, beside loading them."""
    array, folder = data.large(settings).array, settings.folder / "mapped"
    sw.save(folder, array, num_shards=16)

    def map_and_touch() -> Array:
        mapped: Array = sw.load(folder, mmap=True)
        mapped.reshape(-1).view(np.uint8)[::4096].max()
        return mapped

    runs: dict[str, Callable[[], Array]] = {
        "sw.load(mmap=True)": lambda: sw.load(folder, mmap=True),
        "sw.load(mmap=True), every page touched": map_and_touch,
        "sw.load": lambda: sw.load(folder, threads=settings.threads),
    }
    timings = race(giving(array, runs), settings.rounds(5), nbytes=None)
    remove(folder)
    return Result(f"{array.nbytes / 1e9:.2f} GB in 16 shards from sw.save", timings)


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


BENCHMARKS: list[Benchmark] = [
    large_shards,
    checked,
    reused_memory,
    small_shards,
    cold_cache,
    float16,
    fortran,
    deflated,
    peak_memory,
    digest,
    gather,
    save,
    writer,
    mmap,
]
