"""Two MPI ranks of one thread, beside one process of two threads.

The times are the command's own `seconds`, which leave out starting the processes and MPI.
"""

import filecmp
import json
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

import shardwise as sw
from bench.harness import (
    COMMAND,
    Benchmark,
    BenchmarkError,
    Contender,
    Result,
    Settings,
    Timing,
    race,
    speedup,
)
from bench.tools.corpus import LENGTH
from bench.verbs import loader_data

Report: TypeAlias = dict[str, Any]

TARGET = 0.85
# Unbound, as the threads are. Otherwise the launcher would choose the ranks' cores.
LAUNCHER = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2")


def run(*argv: object) -> Report:
    ended = subprocess.run([*map(str, argv), "--json"], capture_output=True, text=True, timeout=900)
    if ended.returncode != 0:
        raise BenchmarkError(f"{argv[0]} ended with status {ended.returncode}: {ended.stderr}")
    report: Report = json.loads(ended.stdout)
    return report


def obstacle(settings: Settings) -> str | None:
    if not shutil.which("mpirun") or not COMMAND.with_name("libshardwise_mpi.so").exists():
        return "not run: it needs Open MPI, and a build that found it"
    return "not run: it needs two CPUs" if settings.threads < 2 else None


def ranks_and_threads(
    arguments: tuple[object, ...],
    rounds: int,
    nbytes: int | None,
    is_right: Callable[[Report], bool],
    prepare: Callable[[], object] = lambda: None,
) -> list[Timing]:
    reported: dict[str, list[float]] = {}

    def contender(name: str, ranks: int, *argv: object) -> Contender:
        def take_turn() -> Report:
            report = run(*argv, "--threads", 2 // ranks)
            reported.setdefault(name, []).append(report["seconds"])
            return report

        return Contender(
            name, take_turn, lambda r: r.get("ranks", 1) == ranks and is_right(r), prepare
        )

    contenders = [
        contender("2 ranks of 1 thread", 2, *LAUNCHER, COMMAND, *arguments, "--mpi"),
        contender("1 process of 2 threads", 1, COMMAND, *arguments),
    ]
    timings = race(contenders, rounds, nbytes)
    return [replace(timing, seconds=reported[timing.name][-rounds:]) for timing in timings]


def ranks_load(settings: Settings) -> Result:
    """`read --mpi` on two ranks of one thread, against one process of two."""
    if reason := obstacle(settings):
        return Result(reason)
    # Saved again with a digest, so that `read` checks what it loaded, off the clock.
    array, folder = loader_data.large(settings).array, settings.folder / "ranks-load"
    sw.save(folder, array, num_shards=15)
    timings = ranks_and_threads(
        ("read", folder),
        settings.rounds(11),
        array.nbytes,
        lambda report: report["verified"],
        # A virtual machine gives idle memory back to its host, and taking it again is slow.
        lambda: np.ones(2 * array.nbytes, np.uint8),
    )
    shutil.rmtree(folder)
    work = f"{array.nbytes / 1e9:.2f} GB of {array.dtype} in 15 shards"
    return Result(work, timings, [speedup(*timings, at_least=TARGET)])


def same_files(ours: Path, theirs: Path) -> bool:
    return all(filecmp.cmp(path, ours / path.name, shallow=False) for path in theirs.iterdir())


def ranks_corpus(settings: Settings) -> Result:
    """`corpus build --mpi` on two ranks of one thread, against one process of two."""
    if reason := obstacle(settings):
        return Result(reason)
    rows = settings.scaled(4096)
    build = ("corpus", "build", "--length", LENGTH, "--series", rows, "--out")
    expected, folder = settings.folder / "ranks-expected", settings.folder / "ranks-corpus"
    run(COMMAND, *build, expected)
    timings = ranks_and_threads(
        (*build, folder),
        settings.rounds(3),
        None,
        lambda _: same_files(folder, expected),
        lambda: shutil.rmtree(folder, ignore_errors=True),
    )
    work = f"{rows:,} rows of {LENGTH} from the default recipe, written to disk"
    return Result(work, timings, [speedup(*timings, at_least=TARGET)])


BENCHMARKS: list[Benchmark] = [ranks_load, ranks_corpus]
