"""What `dask.array.from_array` needs beyond indexing. Dask is never imported here."""

import hashlib
import math
import multiprocessing
import os
import sys
import threading
from collections.abc import Iterable
from typing import Any

from . import _native

# Dask merges the blocks that it is offered up to its chunk size, but cuts larger ones on all axes.
_BLOCKS_IN_A_CHUNK = 8


def is_asking() -> bool:
    """Whether the caller's caller is Dask.

    `from_array` keeps rows whole only if there is a `chunks`, and then takes any `shards` for
    Zarr's and fails on ours. It reads both as plain attributes, and has no protocol to tell its
    reads from a user's. So nothing but the stack can give it `chunks` while users keep `shards`.
    """
    return str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0] == "dask"


def default_threads(key: object) -> int:
    """One in what looks like a task of a parallel scheduler, which runs a task a core already.

    Otherwise 0, for every CPU. Dask's keys are always tuples. A wrong guess costs only speed.
    """
    if not isinstance(key, tuple) or "dask.array" not in sys.modules:
        return 0
    in_a_pool = threading.current_thread() is not threading.main_thread()
    return 1 if in_a_pool or multiprocessing.parent_process() is not None else 0


class WholeRows:
    """A `chunks` attribute, for Dask alone. Without it, Dask cuts wide rows into cubes."""

    def __get__(self, array: Any, owner: type | None = None) -> tuple[int, ...]:
        if array is None or not is_asking() or not array.shape or 0 in array.shape:
            raise AttributeError("chunks")
        dask = sys.modules["dask"]
        limit = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
        rows, *row_shape = array.shape
        row_bytes = max(1, math.prod(row_shape) * array.dtype.itemsize)
        return min(rows, max(1, limit // _BLOCKS_IN_A_CHUNK // row_bytes)), *row_shape


def stamps(folders: Iterable[str]) -> list[tuple[str, int, int]]:
    """The path, size and time of each file in the folders."""
    found: list[tuple[str, int, int]] = []
    for folder in folders:
        if not os.path.isdir(folder):
            # A remote one. A name that matches no other is better than a stale result.
            return [(os.urandom(16).hex(), 0, 0)]
        with os.scandir(folder) as entries:
            files = [entry for entry in entries if entry.is_file()]
        found += sorted((file.path, file.stat().st_size, file.stat().st_mtime_ns) for file in files)
    return found


def token(*parts: object) -> str:
    """A name for data that these plain values determine."""
    return hashlib.sha256(repr((_native.version, parts)).encode()).hexdigest()
