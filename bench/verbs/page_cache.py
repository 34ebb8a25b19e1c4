"""Takes files out of the page cache, with no need to be root, and proves that it did."""

import ctypes
import mmap
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from bench.harness import BenchmarkError

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]


def evict(paths: Iterable[Path]) -> None:
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())  # The kernel does not drop dirty pages.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if (fraction := cached_fraction(path)) > 0.01:
            raise BenchmarkError(
                f"{fraction:.0%} of {path} stays in memory after eviction. "
                "Give --dir a folder on a disk."
            )


def cached_fraction(path: Path) -> float:
    mapping = np.memmap(path, np.uint8, "r")
    pages = np.zeros(-(-mapping.size // mmap.PAGESIZE), np.uint8)
    if _libc.mincore(mapping.ctypes.data, mapping.size, pages.ctypes.data) != 0:
        raise OSError(ctypes.get_errno(), "mincore failed", str(path))
    return float(np.mean(pages & 1))
