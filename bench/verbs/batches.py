"""Batches for training, with nothing to do between them. The page cache is warm."""

import collections
import itertools
import os
from collections.abc import Callable, Iterable

import numpy as np

import shardwise as sw
from bench.harness import Benchmark, Figure, Result, Settings, race, speedup
from bench.verbs.loader import giving
from bench.verbs.loader_peers import Array

WINDOW, BATCH_SIZE = 1025, 32


def token_windows(settings: Settings) -> Result:
    """Shuffled batches of 32 windows of 1,025 tokens as int64, against slices of np.memmap."""
    path, tokens, steps = settings.folder / "tokens.bin", settings.scaled(2**28), 2000
    np.random.default_rng(0).integers(50_257, size=tokens, dtype=np.uint16).tofile(path)
    os.sync()
    mapped = np.memmap(path, np.uint16, "r")

    def shuffled(source: sw.Array | Array, window: int | None) -> sw.Batches:
        return sw.Batches(source, window=window, batch_size=BATCH_SIZE, epochs=None)

    # NumPy reads the same windows, and is given their places for nothing.
    places = shuffled(np.arange(0, tokens - WINDOW + 1, WINDOW), None)
    starts = [batch.tolist() for batch in itertools.islice(places, steps)]

    def stacked(firsts: list[int]) -> Array:
        return np.stack([mapped[at : at + WINDOW] for at in firsts]).astype(np.int64)

    def last_of(batches: Callable[[], Iterable[Array]]) -> Callable[[], Array]:
        return lambda: collections.deque(itertools.islice(batches(), steps), maxlen=1)[0]

    def ours(*, mmap: bool) -> Callable[[], Array]:
        batches = shuffled(sw.open(path, raw="uint16", dtype="int64", mmap=mmap), WINDOW)
        return last_of(lambda: batches)

    runs = {
        "sw.Batches": ours(mmap=False),
        "the same with mmap=True": ours(mmap=True),
        "stacked slices of np.memmap": last_of(lambda: map(stacked, starts)),
    }
    timings = race(giving(stacked(starts[-1]), runs), settings.rounds(9), None)
    path.unlink()
    read, with_mmap, peer = timings
    figures = [speedup(read, peer, at_least=3), speedup(with_mmap, peer, at_least=3)]
    figures += [Figure(f"{one.name}, a batch", one.median / steps * 1e6, "µs") for one in timings]
    return Result(f"{steps:,} batches from {tokens:,} tokens of uint16", timings, figures)


BENCHMARKS: list[Benchmark] = [token_windows]
