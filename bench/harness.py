"""Times contenders in turns, so that whatever else the machine is doing falls on all alike.

A benchmark is a function from `Settings` to a `Result`, with a one-line docstring for `--list`.
A suite is a module with a list of them, named in `__main__.SUITES`.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
COMMAND = ROOT / "build" / "bin" / "shardwise"


class BenchmarkError(Exception):
    """A contender gave a wrong result, or the conditions of a measurement do not hold."""


@dataclass(frozen=True)
class Settings:
    folder: Path
    threads: int
    quick: bool
    backend: str | None = None
    """For the devices' benchmarks. By default they run on all that are available."""

    def scaled(self, size: int) -> int:
        return size // 32 if self.quick else size

    def rounds(self, count: int) -> int:
        return 1 if self.quick else count


@dataclass(frozen=True)
class Contender:
    name: str
    run: Callable[[], Any]
    is_right: Callable[[Any], bool]
    prepare: Callable[[], object] = lambda: None
    """Runs before each turn, off the clock."""


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: list[float]
    nbytes: int | None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def gb_per_second(self) -> float | None:
        return None if self.nbytes is None else self.nbytes / self.median / 1e9


@dataclass(frozen=True)
class Figure:
    """A ratio or an amount, with its target if it has one."""

    label: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    spread: float | None = None
    """The standard deviation of the runs whose mean is `value`."""

    @property
    def met(self) -> bool | None:
        if self.at_least is not None:
            return self.value >= self.at_least
        if self.at_most is not None:
            return self.value <= self.at_most
        return None


@dataclass(frozen=True)
class Result:
    work: str
    timings: Sequence[Timing] = field(default_factory=list)
    figures: Sequence[Figure] = field(default_factory=list)


Benchmark = Callable[[Settings], Result]


def race(contenders: Sequence[Contender], rounds: int, nbytes: int | None) -> list[Timing]:
    """Times each contender once a round, after a round that warms up and is not counted.

    Each round starts one contender later. Results are checked in the first and the last round.
    """
    timings = [Timing(contender.name, [], nbytes) for contender in contenders]
    for lap in range(rounds + 1):
        for turn in range(len(contenders)):
            index = (lap + turn) % len(contenders)
            seconds = _take_turn(contenders[index], check=lap in (0, rounds))
            if lap > 0:
                timings[index].seconds.append(seconds)
    return timings


def _take_turn(contender: Contender, *, check: bool) -> float:
    contender.prepare()
    start = time.perf_counter()
    result = contender.run()  # Held until we return, so that freeing it is not timed.
    seconds = time.perf_counter() - start
    if check and not contender.is_right(result):
        raise BenchmarkError(f"{contender.name} gave a wrong result")
    return seconds


def speedup(ours: Timing, *peers: Timing, at_least: float | None = None) -> Figure:
    """Our speed as a multiple of the fastest peer's."""
    best = min(peers, key=lambda peer: peer.median)
    label = f"{ours.name} / {best.name}" + (f" (best of {len(peers)})" if len(peers) > 1 else "")
    return Figure(label, best.median / ours.median, "x", at_least=at_least)
