"""Comparing arrays and runs. The whole report is computed, and a speed counts both sides."""

import functools
import itertools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
    race,
    speedup,
)
from bench.tools.corpus import PEAK_KIB
from bench.verbs import compare_peers as peers
from bench.verbs.loader_peers import Array

SIDE_BYTES = 256_000_000
COLUMNS = 1000
TOLERANCES = {
    "bfloat16": (1.6e-2, 1e-5),
    "float16": (1e-3, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
}
OPTIONS = 4
HIDDEN = 256


@dataclass(frozen=True)
class Pair:
    actual: Array
    expected: Array
    figures: dict[str, float]
    """Some of those that the report must have."""

    @property
    def nbytes(self) -> int:
        return self.actual.nbytes + self.expected.nbytes

    @property
    def passes(self) -> bool:
        return self.figures["mismatches"] == 0

    def is_right(self, report: dict[str, Any]) -> bool:
        (entry,) = report["arrays"]
        return report["pass"] == self.passes and all(entry[k] == v for k, v in self.figures.items())

    def ours(self, threads: int, *files: Path) -> Contender:
        actual, expected = files or (self.actual, self.expected)
        return Contender(
            "sw.compare of files" if files else "sw.compare",
            lambda: sw.compare(actual, expected, threads=threads),
            lambda report: self.is_right(report.to_dict()),
        )

    def __str__(self) -> str:
        types = " against ".join(dict.fromkeys(s.dtype.name for s in (self.actual, self.expected)))
        equal, beyond = (self.figures[key] / self.actual.size for key in ("equal", "mismatches"))
        size = f"{self.nbytes / 1e6:.0f} MB in all of {types}"
        return f"{size}, {equal:.0%} equal, {beyond:.0%} beyond the tolerance"


def pair_of(actual: Array, expected: Array, **figures: float) -> Pair:
    rtol, atol = TOLERANCES[actual.dtype.name]
    mismatches, equal, max_abs = 0, 0, 0.0
    for a, e in zip(np.array_split(actual, 250), np.array_split(expected, 250), strict=True):
        wide = e.astype(np.float64)
        error = np.abs(a.astype(np.float64) - wide)
        mismatches += int(np.count_nonzero(error > atol + rtol * np.abs(wide)))
        equal += int(np.count_nonzero(error == 0))
        max_abs = max(max_abs, float(error.max(initial=0)))
    figures |= {"mismatches": mismatches, "equal": equal, "max_abs": max_abs}
    return Pair(actual, expected, figures)


def normal_values(settings: Settings, dtype: Any) -> Array:
    size = np.dtype(dtype).itemsize
    shape = (settings.scaled(SIDE_BYTES // size // COLUMNS), COLUMNS)
    values = np.random.default_rng(0).standard_normal(shape, "f8" if size == 8 else "f4")
    return values.astype(dtype, copy=False)


def noisy_pair(settings: Settings, dtype: Any, most_ulps: int) -> Pair:
    """Normal values, each moved by at least one step, as by another order of summation."""
    expected = normal_values(settings, dtype)
    expected[expected == 0] = 1  # A step down from its bits would be NaN.
    steps = np.random.default_rng(1).integers(-most_ulps, most_ulps, expected.shape, np.int16)
    steps += steps >= 0
    actual = (expected.view(f"i{expected.itemsize}") + steps).view(dtype)
    return pair_of(actual, expected, max_ulp=most_ulps)


def equal_pair(settings: Settings, dtype: Any) -> Pair:
    expected = normal_values(settings, dtype)
    return pair_of(expected.copy(), expected, max_ulp=0)


def drifted(values: Array) -> Array:
    """With noise that does not shrink with the value, as after many layers. Some change sign."""
    noise = np.random.default_rng(1).standard_normal(values.shape, np.float32)
    return (values.astype(np.float32) + 0.05 * noise).astype(values.dtype)


def bfloat16() -> Any:
    import ml_dtypes

    return ml_dtypes.bfloat16


def in_memory(
    settings: Settings, pair: Pair, share: float | None = None, *, has_targets: bool = False
) -> Result:
    """`share` is the target against reading. `has_targets` is for the asserts."""
    sides, name = (pair.actual, pair.expected), pair.actual.dtype.name
    asserts: list[tuple[Contender, float]] = []
    note = ""
    if pair.actual.itemsize > 2:  # NumPy has no quick arithmetic for narrower floats.
        asserts.append((peers.numpy_assert(*sides, *TOLERANCES[name], passes=pair.passes), 15))
    if pair.actual.dtype == pair.expected.dtype:
        if torch_assert := peers.torch_assert(*sides, passes=pair.passes):
            asserts.append((torch_assert, 25))
        else:
            note = "; PyTorch is not installed"

    with ThreadPoolExecutor(settings.threads) as pool:
        reads = peers.reading_passes(*sides, pool, settings.threads)
        contenders = [pair.ours(settings.threads), *reads, *(peer for peer, _ in asserts)]
        timings = race(contenders, settings.rounds(7 if share else 3), pair.nbytes)
    ours, *others = timings
    figures = [speedup(ours, *others[: len(reads)], at_least=share)]
    for timing, (_, target) in zip(others[len(reads) :], asserts, strict=True):
        figures.append(speedup(ours, timing, at_least=target if has_targets else None))
    return Result(f"{pair}{note}", timings, figures)


def compare_float32(settings: Settings) -> Result:
    """Two float32 arrays, against reading them and against NumPy's and PyTorch's asserts."""
    return in_memory(settings, noisy_pair(settings, np.float32, 8), 0.8, has_targets=True)


def compare_failing(settings: Settings) -> Result:
    """The same with most elements beyond the tolerance."""
    return in_memory(settings, noisy_pair(settings, np.float32, 4096))


def compare_bfloat16(settings: Settings) -> Result:
    """The same bytes of bfloat16, within the tolerance."""
    return in_memory(settings, noisy_pair(settings, bfloat16(), 1), 0.6)


def compare_float16(settings: Settings) -> Result:
    """The same bytes of float16, within the tolerance."""
    return in_memory(settings, noisy_pair(settings, np.float16, 1), 0.6)


def compare_equal_bfloat16(settings: Settings) -> Result:
    """A bfloat16 array and its copy."""
    return in_memory(settings, equal_pair(settings, bfloat16()), 0.85)


def compare_equal_float16(settings: Settings) -> Result:
    """A float16 array and its copy."""
    return in_memory(settings, equal_pair(settings, np.float16), 0.85)


def compare_failing_bfloat16(settings: Settings) -> Result:
    """bfloat16 with most elements beyond the tolerance, and many steps apart."""
    expected = normal_values(settings, bfloat16())
    return in_memory(settings, pair_of(drifted(expected), expected))


def compare_mixed(settings: Settings) -> Result:
    """bfloat16 against the float32 from which it was rounded."""
    expected = normal_values(settings, np.float32)
    return in_memory(settings, pair_of(expected.astype(bfloat16()), expected, max_ulp=0))


def compare_float64(settings: Settings) -> Result:
    """The same bytes of float64, within the tolerance."""
    return in_memory(settings, noisy_pair(settings, np.float64, 8))


def compare_files(settings: Settings) -> Result:
    """Two .npy files in the page cache: the speed, and the command's peak memory."""
    pair = noisy_pair(settings, np.float32, 8)
    paths = [settings.folder / name for name in ("actual.npy", "expected.npy")]
    for path, side in zip(paths, (pair.actual, pair.expected), strict=True):
        np.save(path, side)
    os.sync()
    numpy = peers.asserting(
        "np.load and assert_allclose",
        lambda: np.testing.assert_allclose(
            np.load(paths[0]), np.load(paths[1]), *TOLERANCES["float32"]
        ),
        passes=True,
    )
    contenders = [pair.ours(settings.threads, *paths), pair.ours(settings.threads), numpy]
    timings = race(contenders, settings.rounds(5), pair.nbytes)

    out = settings.folder / "comparison.json"
    argv = [sys.executable, "-c", PEAK_KIB, COMMAND, "compare", *paths, "--out", out]
    run = subprocess.run(list(map(str, argv)), capture_output=True, text=True, check=False)
    if run.returncode != 0 or not pair.is_right(json.loads(out.read_text())):
        raise BenchmarkError(f"the command gave a wrong result\n{run.stderr}")
    for path in (*paths, out):
        path.unlink()
    files, memory, loaded = timings
    peak = Figure("peak resident memory", int(run.stdout) / 1024, "MiB", at_most=128)
    return Result(str(pair), timings, [speedup(files, memory), speedup(files, loaded), peak])


def compare_set(settings: Settings) -> Result:
    """A safetensors file of many small arrays, against the same values as one array."""
    from safetensors.numpy import save_file

    pair = noisy_pair(settings, np.float32, 8)
    files: dict[int, list[Path]] = {1: [], settings.scaled(10_000): []}
    for count, paths in files.items():
        for side in pair.actual, pair.expected:
            paths.append(settings.folder / f"{count}-{len(paths)}.safetensors")
            parts = np.array_split(side, count)
            save_file({f"t{index}": part for index, part in enumerate(parts)}, paths[-1])
    os.sync()

    def is_right(report: sw.Comparison) -> bool:
        largest = max(entry["max_abs"] for entry in report.to_dict()["arrays"])
        return bool(report) == pair.passes and largest == pair.figures["max_abs"]

    contenders = [
        Contender(
            f"{count:,} arrays" if count > 1 else "one array",
            functools.partial(sw.compare, *paths, threads=settings.threads),
            is_right,
        )
        for count, paths in files.items()
    ]
    one, many = race(contenders, settings.rounds(5), pair.nbytes)
    for path in itertools.chain(*files.values()):
        path.unlink()
    return Result(str(pair), [many, one], [speedup(many, one)])


def parity_of(folder: Path, count: int, *, with_arrays: bool) -> Contender:
    """Writes two runs whose rows are in different orders, and joins them with the command."""
    rng = np.random.default_rng(0)
    keys = [f"question-{index}" for index in range(count)]
    probs = rng.dirichlet(np.ones(OPTIONS), count)
    noisy = probs * (1 + 1e-4 * rng.standard_normal(probs.shape))
    figures = {"pass": True, "questions": count, "max_abs_dp": np.abs(noisy - probs).max()}
    orders = (list(range(count)), rng.permutation(count).tolist())

    stems = [folder / f"{side}-{count}-{with_arrays}" for side in ("actual", "expected")]
    for stem, values, order in zip(stems, (noisy.tolist(), probs.tolist()), orders, strict=True):
        rows = [{"key": keys[index], "probs": values[index]} for index in order]
        stem.with_suffix(".json").write_text(json.dumps({"rows": rows}))
    argv = [str(COMMAND), "parity", *(f"{stem}.json" for stem in stems), "--json"]

    if with_arrays:
        hidden = rng.standard_normal((count, HIDDEN), np.float32)
        moved = np.nextafter(hidden, np.float32(np.inf))
        for stem, states, order in zip(stems, (moved, hidden), orders, strict=True):
            np.savez(f"{stem}.npz", **{keys[index]: states[index] for index in order})
        figures |= {"h_sel_questions": count, "h_sel_max_abs": float((moved - hidden).max())}
        argv += ["--arrays", *(f"{stem}.npz" for stem in stems)]

    return Contender(
        f"parity of {count:,} rows",
        functools.partial(subprocess.run, argv, stdout=subprocess.PIPE, check=False),
        lambda run: all(json.loads(run.stdout).get(k) == v for k, v in figures.items()),
    )


def growth(settings: Settings, small: int, work: str, *, with_arrays: bool) -> Result:
    counts = (settings.scaled(small), 10 * settings.scaled(small))
    contenders = [parity_of(settings.folder, count, with_arrays=with_arrays) for count in counts]
    os.sync()
    few, many = race(contenders, settings.rounds(3), nbytes=None)
    # In proportion it is 10, and a little more once the keys outgrow the cache. Quadratic is 100.
    figure = Figure("time for ten times the rows", many.median / few.median, "x", at_most=15)
    return Result(work, [few, many], [figure])


def parity_rows(settings: Settings) -> Result:
    """How the time of `shardwise parity` grows with the rows."""
    return growth(settings, 100_000, f"rows of {OPTIONS} probabilities", with_arrays=False)


def parity_arrays(settings: Settings) -> Result:
    """The same with hidden states, one .npz member a row."""
    return growth(settings, 10_000, f"rows with {HIDDEN} float32 each", with_arrays=True)


BENCHMARKS: list[Benchmark] = [
    compare_float32,
    compare_failing,
    compare_bfloat16,
    compare_float16,
    compare_equal_bfloat16,
    compare_equal_float16,
    compare_failing_bfloat16,
    compare_mixed,
    compare_float64,
    compare_files,
    compare_set,
    parity_rows,
    parity_arrays,
]
