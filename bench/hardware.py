"""What the figures were measured on."""

import os
import platform
import re
from pathlib import Path

import numpy as np

import shardwise as sw


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0))


def describe(folder: Path) -> dict[str, str]:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    model = _search("/proc/cpuinfo", r"model name\s*: (.*)")
    huge_pages = _search("/sys/kernel/mm/transparent_hugepage/enabled", r"\[(\w+)\]")
    return {
        "cpu": f"{model} ({platform.machine()}), {usable_cpus()} usable",
        "load": f"{os.getloadavg()[0]:.2f} in the minute before the run",
        "memory": f"{memory / 2**30:.0f} GiB, transparent huge pages: {huge_pages}",
        "storage": _file_system(folder),
        "system": f"{platform.system()} {platform.release()}",
        "software": (
            f"shardwise {sw.__version__}, NumPy {np.__version__}, "
            f"Python {platform.python_version()}"
        ),
    }


def _search(path: str, pattern: str) -> str:
    found = re.search(pattern, Path(path).read_text()) if Path(path).exists() else None
    return found[1] if found else "unknown"


def _file_system(folder: Path) -> str:
    mounts = [line.split()[:3] for line in Path("/proc/mounts").read_text().splitlines()]
    above = [mount for mount in reversed(mounts) if folder.resolve().is_relative_to(mount[1])]
    if not above:  # As in a chroot.
        return "unknown"
    device, _, kind = max(above, key=lambda mount: len(mount[1]))
    return f"{kind} on {device}"
