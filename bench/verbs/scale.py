"""The usual size beside ten times as much: time should grow in proportion, and memory should not.

Each verb runs in a fresh process, on NumPy's shards or on the copy that `reshard` made of them.
"""

import json
import os
import shutil
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.harness import Benchmark, BenchmarkError, Figure, Result, Settings, Timing
from bench.verbs import page_cache, scale_job
from bench.verbs.scale_job import REFUSED, Cost

COLUMNS = 1024
ROW_BYTES = 4 * COLUMNS
FACTOR = 10
IN_PROPORTION = 1.3 * FACTOR
"""The excess allows for noise, and for sorting the names."""
MIB = 2**20
SHARED_MEMORY = Path("/dev/shm")


@dataclass(frozen=True)
class Size:
    label: str
    rows: int
    shards: int
    rounds: int

    @property
    def disk_bytes(self) -> int:
        """Of the shards and their copy, and a tenth to spare. A header takes a block."""
        return int(2.2 * (self.rows + self.shards) * ROW_BYTES)


def _has_room(folder: Path, size: Size) -> bool:
    return shutil.disk_usage(folder).free >= size.disk_bytes


def _write(folder: Path, size: Size) -> None:
    """Random rows, each beginning with its number. The same noise serves every shard."""
    folder.mkdir(parents=True)
    rows = size.rows // size.shards
    shard = np.random.default_rng(0).random((rows, COLUMNS), np.float32)
    for index in range(size.shards):
        shard[:, 0] = np.arange(index * rows, (index + 1) * rows)
        np.save(folder / f"shard_{index:06d}.npy", shard)
    os.sync()


def _check(size: Size, copy: Path, costs: dict[str, list[Cost]]) -> None:
    right = {
        "info": [size.rows],
        "load": [size.rows],
        "digest": [json.loads((copy / "_shardwise.json").read_text())["digest"]],
        "reshard": [None],  # `mmap` and `compare` check the copy.
        "compare": [True],
        "read": [True],
        "mmap": [size.rows, REFUSED] if size.shards > _most_mappings() // 2 else [size.rows],
    }
    for verb, turns in costs.items():
        if any(cost.answer not in right[verb] for cost in turns):
            raise BenchmarkError(f"{verb} of {size.label} gave a wrong result")


def _most_mappings() -> int:
    return int(Path("/proc/sys/vm/max_map_count").read_text())


def _measure(
    settings: Settings, size: Size, verbs: Sequence[str], *, cold: bool
) -> dict[str, list[Cost]]:
    folder = settings.folder / "scale"
    source, copy = folder / "source", folder / "copy"
    costs: dict[str, list[Cost]] = {verb: [] for verb in verbs}
    _write(source, size)
    for _ in range(settings.rounds(size.rounds)):
        shutil.rmtree(copy, ignore_errors=True)
        for verb in verbs:
            if cold:
                page_cache.evict(folder.glob("*/*.npy"))
            costs[verb].append(scale_job.run(verb, source, copy, settings.threads))
    _check(size, copy, costs)
    shutil.rmtree(folder)
    return costs


def _grow(
    settings: Settings, work: str, sizes: tuple[Size, Size], verbs: Sequence[str], *, cold: bool
) -> Result:
    usual, large = sizes
    if not _has_room(settings.folder, large):
        return Result(f"not run: give --dir a folder with {large.disk_bytes / 1e9:.0f} GB free")
    measured = [_measure(settings, size, verbs, cold=cold) for size in sizes]
    timings, figures = [], []
    for verb in verbs:
        wall, cpu, memory = [], [], []
        for size, costs in zip(sizes, measured, strict=True):
            turns = costs[verb]
            refusal = ", refused for vm.max_map_count" if turns[0].answer == REFUSED else ""
            name = f"{verb}, {size.label}{refusal}"
            timings.append(Timing(name, [cost.seconds for cost in turns], None))
            wall.append(timings[-1].median)
            cpu.append(statistics.median(cost.cpu_seconds for cost in turns))
            memory.append(max(cost.memory_bytes for cost in turns))
        if measured[-1][verb][0].answer == REFUSED:
            continue  # A refusal's cost says nothing of how the work grows.
        if verb == "read":  # Not ours, so it has no target: it shows how the machine scales.
            figures.append(Figure("only reading what compare reads: time", wall[1] / wall[0], "x"))
            continue
        figures += [
            Figure(f"{verb}: time", wall[1] / wall[0], "x", at_most=IN_PROPORTION),
            Figure(f"{verb}: CPU time", cpu[1] / cpu[0], "x", at_most=IN_PROPORTION),
            Figure(f"{verb}: memory, {usual.label}", memory[0] / MIB, "MiB"),
        ]
        label = f"{verb}: memory, {large.label}"
        if large.shards == usual.shards:
            figures.append(Figure(label, memory[1] / MIB, "MiB", at_most=memory[0] // MIB + 8))
        else:
            # Every shard's name and header are kept, so this is not flat.
            each = (memory[1] - memory[0]) / (large.shards - usual.shards)
            figures.append(Figure(label, memory[1] / MIB, "MiB"))
            figures.append(Figure(f"{verb}: memory for each further shard", each, "B"))
    return Result(work, timings, figures)


def scale_shards(settings: Settings) -> Result:
    """200,000 shards against 20,000: open, load, digest, reshard, compare and map."""
    few = settings.scaled(20_000)
    usual, large = (
        Size(f"{count:,} shards", count, count, rounds)
        for count, rounds in [(few, 3), (FACTOR * few, 1)]
    )
    verbs = ["info", "load", "digest", "reshard", "compare", "mmap"]
    # A disk that discards each freed block takes many minutes only to delete so many files.
    in_memory = SHARED_MEMORY.is_dir() and _has_room(SHARED_MEMORY, large)
    parent = SHARED_MEMORY if in_memory else settings.folder
    work = f"shards of one 4 KiB row, in {parent if in_memory else 'the page cache'}"
    with tempfile.TemporaryDirectory(prefix="shardwise-bench-", dir=parent) as folder:
        there = replace(settings, folder=Path(folder))
        return _grow(there, work, (usual, large), verbs, cold=False)


def scale_bytes(settings: Settings) -> Result:
    """20 GB against 2 GB: digest, reshard, compare and map. It needs 44 GB of disk."""
    shards = 20
    few = shards * settings.scaled(24_415)
    usual, large = (
        Size(f"{rows * ROW_BYTES / 1e9:.3g} GB", rows, shards, rounds)
        for rows, rounds in [(few, 3), (FACTOR * few, 1)]
    )
    # Otherwise the smaller would come from memory, and the larger from the disk.
    work = f"float32 in {shards} shards, evicted from the page cache before each verb"
    return _grow(
        settings, work, (usual, large), ["digest", "reshard", "compare", "read", "mmap"], cold=True
    )


BENCHMARKS: list[Benchmark] = [scale_shards, scale_bytes]
