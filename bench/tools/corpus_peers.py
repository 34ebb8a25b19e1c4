"""The corpus's families in NumPy, sharing no code with the library. The tests use them too.

They make TinyCast's draws in its order, so with its seeds they give its rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Values: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = NDArray[np.float32]
Kernel: TypeAlias = tuple[str, float]

PERIODS = (24, 48, 96, 168, 336, 672, 7, 14, 30, 60, 365, 730, 4, 26, 52, 6, 12, 40, 10)
SCALED = ("rbf", "rational_quadratic", "matern12", "matern32", "matern52")
BANK: list[Kernel] = [
    ("constant", 1),
    *(("linear", offset) for offset in (0, 1, 10)),
    *((kind, scale) for kind in SCALED for scale in (0.1, 1, 10)),
    *(("periodic", period) for period in PERIODS),
]
JITTER = 1e-6


class Grid:
    """The pairs of times on which kernels are evaluated. It serves every row of a length."""

    def __init__(self, length: int) -> None:
        time = np.linspace(0, 1, length)
        self.length = length
        self._distance = np.abs(time[:, None] - time)
        self._product = np.outer(time, time)

    def kernel(self, kind: str, value: float) -> Values:
        d = self._distance
        formulas: dict[str, Callable[[], Values]] = {
            "constant": lambda: np.full_like(d, value),
            "white": lambda: value * np.eye(self.length),
            "linear": lambda: value**2 + self._product,
            "rbf": lambda: np.exp(d**2 * (-0.5 / value**2)),
            "rational_quadratic": lambda: (1 + d**2 * (0.5 / value)) ** -value,
            "matern12": lambda: np.exp(d * (-1 / value)),
            "matern32": lambda: (1 + (r := d * (3**0.5 / value))) * np.exp(-r),
            "matern52": lambda: (1 + (r := d * (5**0.5 / value)) + r**2 / 3) * np.exp(-r),
            "periodic": lambda: np.exp(-2 * np.sin(d * (np.pi * self.length / value)) ** 2),
        }
        return formulas[kind]()


@dataclass(frozen=True)
class Composition:
    kernels: list[Kernel]
    products: list[bool]
    slope: float
    intercept: float

    @staticmethod
    def draw(rng: np.random.Generator, bank: Sequence[Kernel] = BANK) -> "Composition":
        kernels = [bank[index] for index in rng.integers(0, len(bank), rng.integers(1, 6))]
        products = [bool(rng.integers(0, 2)) for _ in kernels[1:]]
        if rng.uniform() < 0.5:
            return Composition(kernels, products, rng.uniform(-0.01, 0.01), rng.uniform(-0.1, 0.1))
        return Composition(kernels, products, 0, 0)

    def covariance(self, grid: Grid, jitter: float = JITTER) -> Values:
        total = grid.kernel(*self.kernels[0])
        for kernel, product in zip(self.kernels[1:], self.products, strict=True):
            (np.multiply if product else np.add)(total, grid.kernel(*kernel), out=total)
        total[np.diag_indices(grid.length)] += jitter
        return total

    def mean(self, length: int) -> Values:
        return self.slope * np.arange(length, dtype=np.float64) + self.intercept


def dense_gp(rng: np.random.Generator, compositions: Sequence[Composition], grid: Grid) -> Rows:
    """The usual method: build each row's covariance matrix, and factorise it."""
    out = np.empty((len(compositions), grid.length), np.float32)
    for row, composition in zip(out, compositions, strict=True):
        factor = np.linalg.cholesky(composition.covariance(grid))
        row[:] = factor @ rng.standard_normal(grid.length) + composition.mean(grid.length)
    return out


def spikes(rng: np.random.Generator, count: int, length: int) -> Rows:
    out = np.empty((count, length), np.float32)
    for row in out:
        baseline = rng.uniform(-1, 1)
        period = int(rng.integers(16, max(17, length // 8) + 1))
        width = int(rng.integers(4, period + 1))
        height, deviation = rng.uniform(0.5, 3), rng.uniform(0.01, 0.3)
        height *= 1 if rng.integers(0, 2) else -1
        top, fall = width // 4, width // 4 + width // 2
        cycle = np.zeros(period)
        cycle[:top] = np.linspace(0, height, top)
        cycle[top:fall] = height
        cycle[fall:width] = np.linspace(height, 0, width - fall)
        pulses = np.tile(cycle + baseline, length // period + 1)[:length]
        row[:] = pulses + rng.normal(0, deviation, length)
    return out


def tsi(rng: np.random.Generator, count: int, length: int) -> Rows:
    out = np.empty((count, length), np.float32)
    time, turns = np.arange(length) / (length - 1), 2 * np.pi * np.arange(length)
    periods = np.array([period for period in PERIODS if period <= length // 2])
    for row in out:
        x = np.zeros(length)
        if rng.uniform() < 0.5:
            x += _trend(rng, time)
        if rng.uniform() < 0.8:
            seasons = min(int(rng.integers(1, 4)), len(periods))
            for period in rng.choice(periods, seasons, replace=False):
                amplitude, phase = rng.uniform(0.5, 2), rng.uniform(0, 2 * np.pi)
                x += amplitude * _wave(int(rng.integers(0, 3)), turns / period + phase)
        if rng.uniform() < 0.8:
            deviation = rng.uniform(0.05, 0.5)
            if rng.integers(0, 2):
                x += rng.laplace(0, deviation / np.sqrt(2), length)
            else:
                x += rng.normal(0, deviation, length)
        if rng.uniform() < 0.2:
            places = rng.integers(0, length, rng.integers(1, max(2, length // 100)))
            sizes = rng.uniform(3, 8, len(places)) * max(float(x.std()), 0.1)
            x[places] += sizes * (2 * rng.integers(0, 2, len(places)) - 1)
        if rng.uniform() < 0.2:
            for _ in range(rng.integers(1, 4)):
                start, size = rng.integers(1, length), rng.uniform(0.5, 3)
                x[start:] += size if rng.integers(0, 2) else -size
        row[:] = x
    return out


def _trend(rng: np.random.Generator, time: Values) -> Values:
    kind = rng.integers(0, 4)
    if kind == 0:
        return rng.uniform(-2, 2) * time
    if kind == 1:
        return np.exp(rng.uniform(0.5, 2) * time) - 1
    if kind == 2:
        return rng.uniform(-2, 2) * time**2
    corner = rng.integers(1, len(time) - 1)
    trend = rng.uniform(-2, 2) * time
    trend[corner:] = trend[corner] + rng.uniform(-2, 2) * (time[corner:] - time[corner])
    return trend


def _wave(kind: int, angle: Values) -> Values:
    if kind == 1:
        turns = angle / (2 * np.pi)
        return 2 * (turns - np.floor(turns)) - 1  # Several times faster than `% 1`.
    return np.sin(angle) if kind == 0 else np.sign(np.sin(angle))
