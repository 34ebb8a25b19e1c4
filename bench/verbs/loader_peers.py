"""The best that NumPy, threads and plain reads can do without shardwise.

NumPy releases the GIL while it copies and casts, so its threads do run in parallel.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Task = TypeVar("Task")
Value = TypeVar("Value")

TILE_BYTES = 16 * 2**20


def shard_paths(folder: Path) -> list[str]:
    return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]


def in_threads(work: Callable[[Task], Value], tasks: Iterable[Task], threads: int) -> list[Value]:
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, tasks))


def _copy_tiles(parts: Sequence[Array], out: Array, threads: int, tile_rows: int) -> Array:
    tiles = []
    first_row = 0
    for part in parts:
        target = out[first_row : first_row + len(part)]
        for row in range(0, len(part), tile_rows):
            tiles.append((target[row : row + tile_rows], part[row : row + tile_rows]))
        first_row += len(part)
    in_threads(lambda tile: np.copyto(*tile), tiles, threads)
    return out


def threaded_copy(array: Array, threads: int, out: Array | None = None) -> Array:
    """Memory to memory. One piece a thread lets memcpy use its stores that bypass the cache."""
    out = np.empty_like(array) if out is None else out
    return _copy_tiles([array], out, threads, -(-len(array) // threads))


def tiled_copy(array: Array, threads: int) -> Array:
    """Memory to memory in tiles, which finds freshly zeroed pages still in the cache."""
    return _copy_tiles([array], np.empty_like(array), threads, TILE_BYTES // array[0].nbytes)


def _destination(parts: Sequence[Array], dtype: DTypeLike | None) -> Array:
    return np.empty((sum(map(len, parts)), *parts[0].shape[1:]), dtype or parts[0].dtype)


def threaded_mmap(folder: Path, threads: int, dtype: DTypeLike | None = None) -> Array:
    parts = [np.load(path, mmap_mode="r") for path in shard_paths(folder)]
    out = _destination(parts, dtype)
    return _copy_tiles(parts, out, threads, TILE_BYTES // out[0].nbytes)


def concatenate(folder: Path, dtype: DTypeLike | None = None) -> Array:
    """The usual one-liner. Giving it the destination casts and makes C order in the same pass."""
    parts = [np.load(path) for path in shard_paths(folder)]
    return np.concatenate(parts, out=_destination(parts, dtype))


def concatenate_threaded(folder: Path, threads: int) -> Array:
    batches = np.array_split(shard_paths(folder), 4 * threads)
    loaded = in_threads(lambda batch: [np.load(path) for path in batch.tolist()], batches, threads)
    return np.concatenate([part for batch in loaded for part in batch])


def concatenate_mapped(folder: Path) -> Array:
    """Each mapping holds a file open, so thousands of them must be copied one at a time."""
    return np.concatenate([np.array(np.load(path, mmap_mode="r")) for path in shard_paths(folder)])


def npz_member(path: Path, key: str) -> Array:
    with np.load(path) as archive:
        member: Array = archive[key]
    return member


def raw_read(folder: Path, threads: int) -> int:
    """Reads every byte into small buffers that are used again, and returns the count.

    Each thread takes one contiguous share of the bytes, which suits the kernel's read-ahead.
    """
    paths = shard_paths(folder)
    tiles = [(path, at) for path in paths for at in range(0, os.path.getsize(path), TILE_BYTES)]

    def read_share(index: int) -> int:
        share = tiles[index * len(tiles) // threads : (index + 1) * len(tiles) // threads]
        buffer = np.empty(TILE_BYTES, np.uint8).data
        count = 0
        for path in dict.fromkeys(path for path, _ in share):
            with open(path, "rb", buffering=0) as file:
                offsets = (at for owner, at in share if owner == path)
                count += sum(os.preadv(file.fileno(), [buffer], at) for at in offsets)
        return count

    return sum(in_threads(read_share, range(threads), threads))


def save_shards(folder: Path, array: Array, count: int) -> None:
    """`np.save` for each shard, made as durable as `sw.save` makes it."""
    folder.mkdir()
    for index, part in enumerate(np.array_split(array, count)):
        with (folder / f"shard_{index:04d}.npy").open("wb") as file:
            np.save(file, part)
            file.flush()
            os.fsync(file.fileno())
