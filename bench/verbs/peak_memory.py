"""How far one load raises the peak resident memory of a fresh process."""

import subprocess
import sys
import zlib
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

import shardwise as sw
from bench.harness import ROOT, BenchmarkError


def overhead_bytes(source: Path, expected: NDArray[Any]) -> int:
    """The peak beyond the array itself, when `source` is loaded as the type of `expected`."""
    argv = [sys.executable, "-m", __name__, str(source.resolve()), expected.dtype.name]
    output = subprocess.check_output(argv, cwd=ROOT, text=True)
    growth, checksum = map(int, output.split())
    if checksum != zlib.crc32(expected.data):
        raise BenchmarkError(f"loading {source} gave a wrong result")
    return growth - expected.nbytes


def status_bytes(key: str) -> int:
    # Not ru_maxrss: a child starts with its parent's, and the parent holds gigabytes.
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[key].split()[0]) * 1024


def _measure(source: str, dtype: str) -> None:
    baseline = status_bytes("VmRSS")
    array = sw.load(source, dtype=dtype)
    print(status_bytes("VmHWM") - baseline, zlib.crc32(array.data))


if __name__ == "__main__":
    _measure(*sys.argv[1:])
