"""Generating the time-series corpus, beside NumPy and LAPACK on the same cores."""

import ctypes
import importlib.util
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

import shardwise as sw
from bench.harness import (
    COMMAND,
    Benchmark,
    BenchmarkError,
    Contender,
    Figure,
    Result,
    Settings,
    Timing,
    race,
    speedup,
)
from bench.tools import corpus_peers as peers
from bench.tools.corpus_peers import Composition, Rows, Values

LENGTH = 4096
TINYCAST_GP_SEED = 724  # Of the first rows of shard 0.

# A child's ru_maxrss starts from its parent's, so the command gets a small parent of its own.
PEAK_KIB = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def openblas_cores() -> str:
    """Which kernels the peers' OpenBLAS chose. A poor choice would flatter our ratios."""
    mapped = {line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    names = set()
    for library in (ctypes.CDLL(path) for path in mapped if "openblas" in Path(path).name):
        for symbol in ("scipy_{}64_", "scipy_{}", "{}64_", "{}"):
            if function := getattr(library, symbol.format("openblas_get_corename"), None):
                function.restype = ctypes.c_char_p
                names.add(function().decode())
    return " and ".join(sorted(names)) or "not found"


def generating(name: str, recipe: sw.corpus.Recipe, count: int, threads: int) -> Contender:
    """Our rows, the last of which must be the same when it is made alone."""
    last = sw.corpus.generate([count - 1], recipe=recipe, threads=1)[0]
    return Contender(
        name,
        lambda: sw.corpus.generate(range(count), recipe=recipe, threads=threads),
        lambda rows: is_varied(rows) and np.array_equal(rows[-1], last),
    )


def is_varied(rows: Rows) -> bool:
    return bool(np.isfinite(rows).all() and np.median(rows.std(axis=1)) > 1e-4)


def race_per_row(counted: list[tuple[Contender, int]], rounds: int) -> tuple[list[Timing], ...]:
    """Races contenders that make different numbers of rows: their times, and the same per row."""
    timings = race([contender for contender, _ in counted], rounds, nbytes=None)
    pairs = [(timing, count) for timing, (_, count) in zip(timings, counted, strict=True)]
    return (
        [replace(t, name=f"{t.name}, {count:,} row{'s' * (count > 1)}") for t, count in pairs],
        [replace(t, seconds=[seconds / count for seconds in t.seconds]) for t, count in pairs],
    )


def cost(per_row: Timing, unit: Literal["ms", "us"] = "ms") -> Figure:
    return Figure(f"{per_row.name}, a row", per_row.median * {"ms": 1e3, "us": 1e6}[unit], unit)


def typical_compositions(sizes: list[int]) -> list[Composition]:
    """The first of each size. The dense method is too slow to average over many."""
    rng = np.random.default_rng(TINYCAST_GP_SEED)
    drawn = [Composition.draw(rng) for _ in range(100)]
    return [next(c for c in drawn if len(c.kernels) == size) for size in sizes]


def cholesky_alone(covariance: Values) -> Contender:
    """In place and in LAPACK's own order, so that no copy is timed."""
    import scipy.linalg  # type: ignore[import-untyped]

    matrix = np.empty_like(covariance, order="F")

    def is_factor(result: tuple[Values, int]) -> bool:
        factor, failure = result
        return failure == 0 and bool(np.isclose(factor[-1] @ factor[-1], covariance[-1, -1]))

    return Contender(
        "LAPACK's Cholesky alone",
        lambda: scipy.linalg.lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True),
        is_factor,
        prepare=lambda: np.copyto(matrix, covariance.T),
    )


def gp_rows(settings: Settings) -> Result:
    """Gaussian-process rows of both recipes, against the dense method and its Cholesky alone."""
    import scipy.linalg

    grid = peers.Grid(LENGTH)
    first = Composition.draw(np.random.default_rng(TINYCAST_GP_SEED))
    covariance = first.covariance(grid)
    factor = np.linalg.cholesky(covariance)

    def starts_with_that_covariance(rows: Rows) -> bool:
        normals = scipy.linalg.solve_triangular(factor, rows[0] - first.mean(LENGTH), lower=True)
        return is_varied(rows) and bool(abs(normals.std() - 1) < 0.05)

    # A row has three kernels on average, and one tinycast row in seven has no Toeplitz structure.
    compositions = typical_compositions([1] if settings.quick else [1, 3, 5])
    ours, theirs = settings.scaled(2048), settings.scaled(256)
    dense_method = partial(peers.dense_gp, np.random.default_rng(0), compositions, grid)
    published = generating("tinycast", sw.corpus.Recipe("tinycast"), theirs, settings.threads)
    timings, per_row = race_per_row(
        [
            (generating("default", sw.corpus.Recipe(family="gp"), ours, settings.threads), ours),
            (replace(published, is_right=starts_with_that_covariance), theirs),
            (Contender("dense NumPy", dense_method, is_varied), len(compositions)),
            (cholesky_alone(covariance), 1),
        ],
        settings.rounds(3),
    )
    default, tinycast, dense, cholesky = per_row
    figures = [
        *map(cost, per_row),
        speedup(default, dense, at_least=2000),
        speedup(default, cholesky, at_least=250),
        speedup(tinycast, dense, at_least=25),
    ]
    return Result(f"rows of {LENGTH}; OpenBLAS core: {openblas_cores()}", timings, figures)


def against_numpy(
    settings: Settings,
    family: Literal["spikes", "tsi"],
    peer: Callable[[np.random.Generator, int, int], Rows],
) -> Result:
    count = settings.scaled(2048)
    ours = generating("default", sw.corpus.Recipe(family=family), count, threads=1)
    theirs = Contender("NumPy", lambda: peer(np.random.default_rng(0), count, LENGTH), is_varied)
    timings, per_row = race_per_row([(ours, count), (theirs, count)], settings.rounds(5))
    figures = [*(cost(timing, "us") for timing in per_row), speedup(*per_row, at_least=4)]
    return Result(f"rows of {LENGTH}, on one thread", timings, figures)


def spikes_rows(settings: Settings) -> Result:
    """Pulse trains on one thread, against vectorised NumPy."""
    return against_numpy(settings, "spikes", peers.spikes)


def tsi_rows(settings: Settings) -> Result:
    """Trends, seasons and irregularities on one thread, against vectorised NumPy."""
    return against_numpy(settings, "tsi", peers.tsi)


def gp_lengths(settings: Settings) -> Result:
    """What short and long Gaussian-process rows cost."""
    counted = []
    for length, count in [(1024, settings.scaled(8192)), (40_960, settings.scaled(64))]:
        recipe = sw.corpus.Recipe(family="gp", length=length)
        counted.append((generating(f"length {length:,}", recipe, count, settings.threads), count))
    timings, per_row = race_per_row(counted, settings.rounds(2))
    return Result("gp rows of the default recipe", timings, [*map(cost, per_row)])


def gp_versions(settings: Settings) -> Result:
    """Version 2's Gaussian-process rows against version 1's, on one thread."""
    timings, figures = [], []
    for length, rows, target in [(4096, 512, 8), (16_384, 128, 25), (65_536, 32, 100)]:
        count, counted = settings.scaled(rows), []
        for version in (2, 1):
            recipe = sw.corpus.Recipe(
                {"base": "default", "version": version}, family="gp", length=length
            )
            name = f"version {version} at {length:,}"
            counted.append((generating(name, recipe, count, threads=1), count))
        whole, per_row = race_per_row(counted, settings.rounds(3))
        timings += whole
        figures += [*map(cost, per_row), speedup(*per_row, at_least=target)]
    return Result("gp rows of the default recipe, on one thread", timings, figures)


def synforecast_ets(engine: str, count: int, length: int) -> Contender:
    """Additive Holt-Winters, its default. Whole numbers for times spare it a calendar."""
    from synforecast.generators import ETSGenerator

    generator = ETSGenerator(min_length=length, max_length=length, freq=1, seed=0, engine=engine)
    return Contender(
        f"synforecast's ETS, {engine}",
        lambda: generator.generate(count, n_jobs=1),
        lambda table: is_varied(table["y"].to_numpy().reshape(count, length)),
    )


def pretrain_rows(settings: Settings) -> Result:
    """The pretrain recipe on one thread, short and long, against synforecast's ETS generator."""
    engines = ["pandas", "polars"] if importlib.util.find_spec("synforecast") else []
    values = settings.scaled(1 << 23)
    figures = []
    for length in (1024, 4096, 16_384, 65_536):
        count, recipe = values // length, sw.corpus.Recipe("pretrain", length=length)
        contenders = [
            generating("pretrain", recipe, count, threads=1),
            *(synforecast_ets(engine, count, length) for engine in engines),
        ]
        timings = race(contenders, settings.rounds(5), nbytes=None)
        found = [Figure(t.name, values / t.median / 1e6, "million values/s") for t in timings]
        if engines:
            found.append(speedup(*timings, at_least=2))
        figures += [replace(figure, label=f"{length:,}: {figure.label}") for figure in found]
    note = "" if engines else "; synforecast is not installed"
    return Result(f"{values:,} values at each length, on one thread{note}", figures=figures)


def build_shard(settings: Settings, recipe: str) -> Result:
    folder, count = settings.folder / "shard", settings.scaled(62_500)
    build = [str(COMMAND), "corpus", "build", "--out", str(folder), "--max-series", str(count)]
    build += ["--recipe", recipe]
    start = time.perf_counter()
    run = subprocess.run([sys.executable, "-c", PEAK_KIB, *build], capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if run.returncode != 0:
        raise BenchmarkError(f"the build failed:\n{run.stderr}")
    if len(sw.corpus.open(folder)) != count or not sw.corpus.verify(folder, sample=100):
        raise BenchmarkError("the build gave a wrong shard")
    shutil.rmtree(folder)
    figures = [
        Figure("time, in one run", seconds, "s"),
        Figure("peak resident memory", int(run.stdout) / 1024, "MiB", at_most=256),
    ]
    return Result(f"{count:,} rows of the {recipe} recipe, written durably", figures=figures)


def whole_shard(settings: Settings) -> Result:
    """The time and the peak memory of `shardwise corpus build`."""
    return build_shard(settings, "default")


def pretrain_shard(settings: Settings) -> Result:
    """The same for the pretrain recipe."""
    return build_shard(settings, "pretrain")


BENCHMARKS: list[Benchmark] = [
    gp_rows,
    spikes_rows,
    tsi_rows,
    gp_lengths,
    gp_versions,
    pretrain_rows,
    whole_shard,
    pretrain_shard,
]
