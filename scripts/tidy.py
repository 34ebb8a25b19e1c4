"""clang-tidy in parallel, on the batches that the build compiles, skipping what has passed before.

A pass is remembered under a hash of all that decides it: the tool, its configuration, the compile
command, and the content of every file that the translation unit includes. The checkout's own path
is left out, so a fresh clone reuses the results.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

TIDY = "clang-tidy-16"
EXTRA_FLAGS = (
    # The commands are GCC's, and compiler warnings are the build's business.
    "-w",
    # Highway would compile each kernel again for every instruction set, with the same findings.
    "-DHWY_COMPILE_ONLY_STATIC",
)
PRECOMPILED = re.compile(r' -Winvalid-pch| -include ("[^"]*cmake_pch.hxx"|\S*cmake_pch.hxx)')
FORGET_AFTER_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Unit:
    source: Path
    directory: str
    arguments: tuple[str, ...]


def read_units(root: Path) -> dict[Path, Unit]:
    """What the build compiles, less nanobind's own sources and the precompiled headers."""
    units = {}
    for entry in json.loads((root / "build" / "compile_commands.json").read_text()):
        if "/nanobind-static.dir/" in entry["command"] or "cmake_pch" in entry["file"]:
            continue
        source = Path(entry["file"]).resolve()
        arguments = (*shlex.split(PRECOMPILED.sub("", entry["command"])), *EXTRA_FLAGS)
        units[source] = Unit(source, entry["directory"], arguments)
    return units


def write_database(units: Sequence[Unit], folder: Path) -> None:
    entries = [
        {"file": str(unit.source), "directory": unit.directory, "arguments": unit.arguments}
        for unit in units
    ]
    (folder / "compile_commands.json").write_text(json.dumps(entries))


@functools.cache
def real_path(name: str) -> Path:
    return Path(name).resolve()


def scan_includes(database: Path) -> dict[Path, set[Path]]:
    """Every file that each unit reads. A unit that cannot be preprocessed is left out."""
    command = [
        "clang-scan-deps-16",
        f"--compilation-database={database / 'compile_commands.json'}",
        "--format=experimental-full",
    ]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    return {
        real_path(scanned["input-file"]): set(map(real_path, scanned["file-deps"]))
        for unit in report["translation-units"]
        for scanned in unit.get("commands", ())
    }


@functools.cache
def content_hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


@functools.cache
def tool_version() -> str:
    text = subprocess.run([TIDY, "--version"], check=True, capture_output=True, text=True).stdout
    return next(line for line in text.splitlines() if "version" in line)


def cache_key(root: Path, unit: Unit, includes: set[Path]) -> str:
    folders = [folder for folder in unit.source.parents if folder.is_relative_to(root)]
    configs = {config for folder in folders if (config := folder / ".clang-tidy").exists()}

    def portable(text: str) -> str:
        return text.replace(str(root), "<root>")

    # Warnings are off, so a build with -Werror may share its results with one without.
    flags = [portable(flag) for flag in unit.arguments if flag != "-Werror"]
    files = sorted(portable(f"{file} {content_hash(file)}") for file in includes | configs)
    return hashlib.sha256(json.dumps([tool_version(), flags, files]).encode()).hexdigest()


def open_cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = home / "shardwise" / "clang-tidy"
    cache.mkdir(parents=True, exist_ok=True)
    for record in cache.iterdir():
        if time.time() - record.stat().st_mtime > FORGET_AFTER_SECONDS:
            record.unlink(missing_ok=True)
    return cache


def run_tidy(database: Path, source: Path, record: Path | None) -> str | None:
    """The findings, or None if there are none."""
    result = subprocess.run(
        [TIDY, "--quiet", "-p", database, source], capture_output=True, text=True, errors="replace"
    )
    if result.returncode != 0:
        return result.stdout or result.stderr
    if record is not None:
        record.touch()
    return None


def run_all(database: Path, jobs: dict[Path, Path | None]) -> bool:
    passed = True
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        futures = {pool.submit(run_tidy, database, *job): job[0] for job in jobs.items()}
        for future in as_completed(futures):
            if (findings := future.result()) is not None:
                print(f"{TIDY} rejects {futures[future]}:\n{findings}", flush=True)
                passed = False
    finally:
        pool.shutdown(cancel_futures=True)
    return passed


def check(root: Path, files: Sequence[Path]) -> bool:
    """Checks the units that hold these sources, and for each header one that includes it."""
    if not files:
        return True
    units = read_units(root)
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder)
        write_database(list(units.values()), database)
        includes = scan_includes(database)
        sources = set(units) - set(includes)  # clang-tidy says what is wrong with these.
        strays = []
        for file in sorted(files, key=lambda file: file.suffix):
            users = [source for source, read in includes.items() if file in read]
            if users and sources.isdisjoint(users):
                sources.add(min(users))
            if not users and file.suffix == ".cpp":
                print(f"{TIDY} cannot check {file}: no CMake target compiles it", flush=True)
                strays.append(file)

        cache = open_cache()
        jobs: dict[Path, Path | None] = {}
        # The heaviest first, so that no core idles at the end.
        for source in sorted(sources, key=lambda source: -len(includes.get(source, ()))):
            read = includes.get(source)
            record = cache / cache_key(root, units[source], read) if read else None
            if record is not None and record.exists():
                record.touch()
            else:
                jobs[source] = record
        print(f"{TIDY}: {len(jobs)} units, and {len(sources) - len(jobs)} unchanged", flush=True)
        return run_all(database, jobs) and not strays
