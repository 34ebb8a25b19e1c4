"""clang-tidy in parallel, skipping what has passed before.

Most of its time goes on the system's headers, so the files that the build compiles in batches are
checked a whole target at a time. That also finds two files that define one private name. Each is
then parsed alone, to find one that relies on its neighbours' includes.

A pass is remembered under a hash of all that decides it: the tool, its configuration, the compile
command, and the content of every file that the translation unit includes. The checkout's own path
is left out, so a fresh clone reuses the results.
"""

import functools
import hashlib
import itertools
import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TIDY = "clang-tidy-16"
CLANG = "clang++-16"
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
    target: str | None = None
    """Of a file that the build compiles in a batch."""


@dataclass(frozen=True)
class Job:
    subject: str
    command: list[str | Path]
    record: Path | None
    """Where a pass is remembered."""


def read_units(root: Path) -> dict[Path, Unit]:
    """Each file that the build compiles, less nanobind's own and the precompiled headers."""
    units = {}
    for entry in json.loads((root / "build" / "compile_commands.json").read_text()):
        if "/nanobind-static.dir/" in entry["command"] or "cmake_pch" in entry["file"]:
            continue
        file = Path(entry["file"])
        # The command ends in "-o OBJECT -c SOURCE".
        arguments = (*shlex.split(PRECOMPILED.sub("", entry["command"]))[:-4], *EXTRA_FLAGS)
        target = file.parents[1].stem if file.parent.name == "Unity" else None
        names = re.findall(r'#include "(.*)"', file.read_text()) if target else [str(file)]
        for source in map(real_path, names):
            units[source] = Unit(source, entry["directory"], arguments, target)
    return units


def write_database(units: Sequence[Unit], folder: Path) -> None:
    entries = [
        {
            "file": str(unit.source),
            "directory": unit.directory,
            "arguments": [*unit.arguments, "-c", str(unit.source)],
        }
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


def cache_key(root: Path, tool: str, unit: Unit, includes: set[Path]) -> str:
    configs = {root / ".clang-tidy", nearest_config(unit.source)}

    def portable(text: str) -> str:
        return text.replace(str(root), "<root>")

    # Warnings are off, so a build with -Werror may share its results with one without.
    flags = [portable(flag) for flag in unit.arguments if flag != "-Werror"]
    files = sorted(portable(f"{file} {content_hash(file)}") for file in includes | configs)
    return hashlib.sha256(json.dumps([tool, tool_version(), flags, files]).encode()).hexdigest()


def nearest_config(source: Path) -> Path:
    return next(config for folder in source.parents if (config := folder / ".clang-tidy").exists())


def open_cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = home / "shardwise" / "clang-tidy"
    cache.mkdir(parents=True, exist_ok=True)
    for record in cache.iterdir():
        if time.time() - record.stat().st_mtime > FORGET_AFTER_SECONDS:
            record.unlink(missing_ok=True)
    return cache


def run_job(job: Job) -> bool:
    result = subprocess.run(job.command, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        print(f"{job.subject} fails:\n{result.stdout or result.stderr}", flush=True)
    elif job.record is not None:
        job.record.touch()
    return result.returncode == 0


def run_all(jobs: Sequence[Job]) -> bool:
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        return all(list(pool.map(run_job, jobs)))
    finally:
        pool.shutdown(cancel_futures=True)


def not_yet_passed(jobs: Sequence[Job], name: str) -> list[Job]:
    left = []
    for job in jobs:
        if job.record is not None and job.record.exists():
            job.record.touch()
        else:
            left.append(job)
    print(f"{name}: {len(left)} units, and {len(jobs) - len(left)} unchanged", flush=True)
    return left


class Checker:
    def __init__(self, root: Path, scratch: Path) -> None:
        self.root = root
        self.scratch = scratch
        self.cache = open_cache()
        self.units = read_units(root)
        write_database(list(self.units.values()), scratch)
        self.includes = scan_includes(scratch)

    def record(self, tool: str, sources: Sequence[Path]) -> Path | None:
        if not all(source in self.includes for source in sources):
            return None
        read = set().union(*(self.includes[source] for source in sources))
        return self.cache / cache_key(self.root, tool, self.units[sources[0]], read)

    def tidy(self, sources: Iterable[Path]) -> bool:
        groups = defaultdict(list)
        for source in sorted(sources):
            groups[self.units[source].target or str(source)].append(source)
        jobs = []
        # The largest first, so that no core idles at the end.
        for name, members in sorted(groups.items(), key=lambda group: -len(group[1])):
            main, arguments = members[0], self.units[members[0]].arguments
            if len(members) > 1:
                main = self.scratch / f"{name}.cpp"
                main.write_text("".join(f'#include "{member}"\n' for member in members))
            tool = [TIDY, "--quiet", f"--config-file={nearest_config(members[0])}"]
            command: list[str | Path] = [*tool, main, "--", *arguments[1:]]
            jobs.append(Job(f"{TIDY} on {name}", command, self.record(TIDY, members)))
        return run_all(not_yet_passed(jobs, TIDY))

    def parse_alone(self, sources: Iterable[Path]) -> bool:
        header = self.scratch / "common.hpp"
        header.write_text(
            f'#include "{self.root}/cmake/precompiled.hpp"\n#include <gmock/gmock.h>\n'
        )
        clang = [CLANG, "-std=c++20", "-w"]
        precompiled = header.with_suffix(".pch")
        jobs = []
        for source in sorted(source for source in sources if self.units[source].target):
            given = self.units[source].arguments
            flags = [
                flag
                for before, flag in itertools.pairwise(given)
                if flag.startswith(("-D", "-I", "-isystem")) or before == "-isystem"
            ]
            command: list[str | Path] = [*clang, *flags, "-include-pch", precompiled]
            command += ["-fsyntax-only", source]
            jobs.append(Job(f"By itself, {source}", command, self.record(CLANG, [source])))
        if jobs := not_yet_passed(jobs, CLANG):
            precompile = ["-fpch-instantiate-templates", "-xc++-header", header, "-o", precompiled]
            subprocess.run([*clang, *map(str, precompile)], check=True)
        return run_all(jobs)


def check(root: Path, files: Sequence[Path]) -> bool:
    """Checks these sources, and for each header one source that includes it."""
    if not files:
        return True
    with tempfile.TemporaryDirectory() as scratch:
        checker = Checker(root, Path(scratch))
        sources = set(checker.units) - set(
            checker.includes
        )  # The tools say what is wrong with these.
        strays = []
        for file in sorted(files, key=lambda file: file.suffix):
            users = [source for source, read in checker.includes.items() if file in read]
            if users and sources.isdisjoint(users):
                sources.add(min(users))
            if not users and file.suffix == ".cpp" and file not in sources:
                print(f"{TIDY} cannot check {file}: no CMake target compiles it", flush=True)
                strays.append(file)
        return all([checker.tidy(sources), checker.parse_alone(sources), not strays])
