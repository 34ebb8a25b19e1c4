"""The loader suite's inputs. NumPy writes each one once, on first use."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bench.harness import Settings

COLUMNS = 256
"""Of float32, so a row is 1 KiB."""


@dataclass(frozen=True)
class Dataset:
    source: Path
    array: NDArray[Any]
    description: str

    def __str__(self) -> str:
        return f"{self.array.nbytes / 1e9:.2f} GB of {self.array.dtype} in {self.description}"


@functools.cache
def large(settings: Settings) -> Dataset:
    return _shards(settings.folder / "large", settings.scaled(1_500_000), 16)


@functools.cache
def small(settings: Settings) -> Dataset:
    count = settings.scaled(16_000)
    return _shards(settings.folder / "small", 16 * count, count)


@functools.cache
def fortran(settings: Settings) -> Dataset:
    return _shards(settings.folder / "fortran", settings.scaled(500_000), 16, order="F")


@functools.cache
def deflated(settings: Settings) -> Dataset:
    path, array = settings.folder / "deflated.npz", _normal_rows(settings.scaled(125_000))
    np.savez_compressed(path, x=array)
    os.sync()
    return Dataset(path, array, "one deflated .npz member")


def _normal_rows(rows: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal((rows, COLUMNS), np.float32)


def _shards(folder: Path, rows: int, count: int, order: Literal["C", "F"] = "C") -> Dataset:
    array = _normal_rows(rows)
    cuts = np.sort(np.random.default_rng(0).choice(rows - 1, count - 1, replace=False) + 1)
    folder.mkdir()
    for index, part in enumerate(np.split(array, cuts)):
        np.save(folder / f"shard_{index:05d}.npy", np.asarray(part, order=order))
    os.sync()  # Or the kernel's write-back would run during the measurement.
    layout = ", Fortran order" if order == "F" else ""
    return Dataset(folder, array, f"{count:,} uneven shards{layout}")
