"""The extension built from python/src. `threads` is 0 for every CPU."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

version: str

class DType:
    @staticmethod
    def parse(text: str, /) -> DType: ...
    @property
    def name(self) -> str: ...
    @property
    def itemsize(self) -> int: ...

class Array:
    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> list[int]: ...
    def shards(self) -> list[tuple[bytes, int]]: ...
    def cast(self, dtype: DType, /) -> Array: ...
    def slice(self, begin: int, end: int, /) -> Array: ...
    def take(self, rows: NDArray[np.uint64], /) -> Array: ...

class Tensor:
    def __init__(self, producer: object, /) -> None: ...
    @property
    def address(self) -> int: ...
    @property
    def type(self) -> tuple[int, int, int]:
        """DLPack's type code, bits and lanes."""

    @property
    def shape(self) -> list[int]: ...
    @property
    def strides(self) -> list[int]:
        """In elements."""

def open(
    sources: Sequence[bytes],
    dtype: DType | None,
    stored_as: DType | None,
    allow_gaps: bool,
    threads: int,
    progress: bool,
) -> Array: ...
def view(
    address: int, type: str, shape: Sequence[int], strides: Sequence[int], owner: object, /
) -> Array: ...
def load(array: Array, threads: int, progress: bool, /) -> NDArray[np.uint8]: ...
def map(array: Array, threads: int, progress: bool, /) -> NDArray[np.uint8]: ...
def load_into(array: Array, out: NDArray[np.uint8], threads: int, progress: bool) -> None: ...
def save(
    array: Array,
    folder: bytes,
    num_shards: int | None,
    overwrite: bool,
    threads: int,
    progress: bool,
) -> tuple[list[tuple[bytes, int]], str]: ...
def digest(array: Array, threads: int, progress: bool, /) -> str: ...
