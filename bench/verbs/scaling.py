"""How the CPU's verbs gain from more threads."""

import functools

import numpy as np

import shardwise as sw
from bench.harness import Benchmark, Contender, Result, Settings, race, speedup
from bench.verbs import loader_data


def threads(settings: Settings) -> Result:
    """A load and a comparison on 1, 2, 4, 8 and 16 threads, as far as there are cores."""
    dataset = loader_data.large(settings)
    counts = sorted({min(count, settings.threads) for count in (1, 2, 4, 8, 16)})
    # Each side is half of the bytes, so both speeds count the same.
    expected = dataset.array[: len(dataset.array) // 2]
    actual = np.nextafter(expected, np.float32(np.inf))
    largest = float((actual - expected).max())

    loads = [
        Contender(
            f"sw.load, threads={count}",
            functools.partial(sw.load, dataset.source, threads=count),
            lambda loaded: np.array_equal(loaded, dataset.array),
        )
        for count in counts
    ]
    comparisons = [
        Contender(
            f"sw.compare, threads={count}",
            functools.partial(sw.compare, actual, expected, threads=count),
            lambda report: report.to_dict()["arrays"][0]["max_abs"] == largest,
        )
        for count in counts
    ]
    verbs = [race(verb, settings.rounds(3), dataset.array.nbytes) for verb in (loads, comparisons)]
    figures = [speedup(timing, verb[0]) for verb in verbs for timing in verb[1:]]
    return Result(str(dataset), [timing for verb in verbs for timing in verb], figures)


BENCHMARKS: list[Benchmark] = [threads]
