"""One verb in a fresh process, so that its time and its peak memory are its own."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import shardwise as sw
from bench.harness import ROOT, BenchmarkError
from bench.verbs.loader_peers import Array
from bench.verbs.peak_memory import status_bytes

REFUSED = "refused"
"""What `mmap` answers when the shards need more mappings than the system allows."""


@dataclass(frozen=True)
class Cost:
    answer: Any
    seconds: float
    cpu_seconds: float
    memory_bytes: int
    """The growth of the peak, less a loaded array. For `mmap`, that of anonymous memory."""


def run(verb: str, source: Path, copy: Path, threads: int) -> Cost:
    argv = [sys.executable, "-m", __name__, verb, source.resolve(), copy.resolve(), threads]
    child = subprocess.run(list(map(str, argv)), cwd=ROOT, capture_output=True, text=True)
    if child.returncode != 0:
        raise BenchmarkError(f"{verb} of {source} failed:\n{child.stderr}")
    return Cost(*json.loads(child.stdout))


def _rows_in_place(array: Array) -> int:
    """How many rows begin with their own number. A row is a page, so this touches every one."""
    step = 4096
    return sum(
        int(np.count_nonzero(part == np.arange(first, first + len(part))))
        for first in range(0, len(array), step)
        for part in [array[first : first + step, 0]]
    )


def _read_through(*paths: Path) -> int:
    """Reads the files in step, as `compare` does, and throws the bytes away."""
    buffer, total = bytearray(512 * 1024), 0
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("rb", buffering=0)) for path in paths]
        while count := sum(file.readinto(buffer) for file in files):
            total += count
    return total


def _measure(verb: str, source: str, copy: str, threads: int) -> None:
    held: list[Array] = []  # Until the memory has been read off.

    def count_rows(array: Array) -> int:
        held.append(array)
        return _rows_in_place(array)

    def reshard() -> None:
        opened = sw.open(source)
        sw.save(copy, opened, num_shards=len(opened.shards), overwrite=True, threads=threads)

    def read() -> bool:
        sides = [sorted(Path(folder).glob("*.npy")) for folder in (source, copy)]
        with ThreadPoolExecutor(threads) as pool:
            total = sum(pool.map(_read_through, *sides))
        return total == sum(path.stat().st_size for side in sides for path in side)

    def mmap() -> int | str:
        try:
            return count_rows(sw.load(copy, mmap=True, threads=threads))
        except sw.Error as error:
            if "vm.max_map_count" not in str(error):
                raise
            return REFUSED

    verbs: dict[str, Callable[[], object]] = {
        "info": lambda: len(sw.open(source)),
        "load": lambda: count_rows(sw.load(source, threads=threads)),
        "digest": lambda: sw.digest(source, threads=threads),
        "reshard": reshard,
        "compare": lambda: bool(sw.compare(copy, source, threads=threads)),
        "read": read,
        "mmap": mmap,
    }
    # A mapping's pages are the page cache's, and the kernel takes them back when it needs them.
    before, after = ("RssAnon", "RssAnon") if verb == "mmap" else ("VmRSS", "VmHWM")
    baseline = status_bytes(before)
    start, cpu_start = time.perf_counter(), time.process_time()
    answer = verbs[verb]()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    memory = status_bytes(after) - baseline - (held[0].nbytes if verb == "load" else 0)
    print(json.dumps([answer, seconds, cpu_seconds, memory]))


if __name__ == "__main__":
    _measure(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
