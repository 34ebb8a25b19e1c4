"""One array in each library's own format: shardwise, TensorStore and safetensors.

The page cache is warm. Each peer runs in several forms, and is judged by its fastest.
"""

import importlib.metadata
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import shardwise as sw
from bench.harness import Benchmark, Contender, Result, Settings, Timing, race, speedup
from bench.verbs import loader_data
from bench.verbs.loader import is_equal
from bench.verbs.loader_peers import Array

PEERS = ("TensorStore", "safetensors")


@dataclass(frozen=True)
class Store:
    name: str
    save: Callable[[Path, Array], object]
    """Into a new folder, and durably."""
    loads: dict[str, Callable[[Path], Array]]


def _shardwise(threads: int) -> Store:
    return Store(
        "sw.save",
        lambda folder, array: sw.save(folder, array, num_shards=16, threads=threads),
        {"sw.load": lambda folder: sw.load(folder, threads=threads)},
    )


def _tensorstore(threads: int, driver: str, chunk_mib: int) -> Store:
    """Chunks of whole rows, with no compression and no checksum. It syncs what it writes."""
    import tensorstore

    def spec(folder: Path, mode: str = "default") -> dict[str, Any]:
        context = {"data_copy_concurrency": {"limit": threads}, "file_io_mode": {"mode": mode}}
        kvstore = {"driver": "file", "path": str(folder)}
        return {"driver": driver, "kvstore": kvstore, "context": context}

    def save(folder: Path, array: Array) -> None:
        raw = {"compressor": None} if driver == "zarr" else {"codecs": [{"name": "bytes"}]}
        chunk = (chunk_mib * 2**20 // array[0].nbytes, *array.shape[1:])
        store = tensorstore.open(
            spec(folder) | {"metadata": raw},
            create=True,
            dtype=array.dtype,
            shape=array.shape,
            chunk_layout=tensorstore.ChunkLayout(chunk_shape=chunk),
        ).result()
        store.write(array, can_reference_source_data_indefinitely=True).result()

    def load(folder: Path) -> Array:
        array: Array = tensorstore.open(spec(folder), read=True).result().read().result()
        return array

    def load_into_numpy(mode: str, folder: Path) -> Array:
        """NumPy's memory is on huge pages, as ours is."""
        store = tensorstore.open(spec(folder, mode), read=True).result()
        out: Array = np.empty(store.shape, store.dtype.numpy_dtype)
        target = tensorstore.array(out, copy=False, write=True)
        target.write(store).result()
        return out

    name = f"TensorStore {driver}, {chunk_mib} MiB chunks"
    loads: dict[str, Callable[[Path], Array]] = {
        name: load,
        f"{name}, into NumPy": partial(load_into_numpy, "default"),
        f"{name}, mapped, into NumPy": partial(load_into_numpy, "memmap"),
    }
    return Store(name, save, loads)


def _safetensors(threads: int) -> Store:
    import safetensors.numpy
    import torch

    torch.set_num_threads(threads)
    file = "x.safetensors"

    def save(folder: Path, array: Array) -> None:
        folder.mkdir()
        safetensors.numpy.save_file({"x": array}, folder / file)
        with (folder / file).open("rb") as written:
            os.fsync(written.fileno())

    def load(folder: Path, **options: Any) -> Array:
        return safetensors.numpy.load_file(folder / file, **options)["x"]

    def load_through_torch(folder: Path) -> Array:
        """The tensor is only a mapping until it is copied, which PyTorch does on every thread.

        NumPy's destination is on huge pages, and PyTorch's own would not be.
        """
        with safetensors.safe_open(folder / file, "pt") as opened:
            mapped = opened.get_tensor("x")
        out: Array = np.empty_like(mapped.numpy())
        torch.from_numpy(out).copy_(mapped)
        return out

    loads: dict[str, Callable[[Path], Array]] = {
        "safetensors to NumPy": load,
        "safetensors to NumPy, by pread": partial(load, backend="pread"),
        "safetensors to PyTorch, then copied": load_through_torch,
        "sw.load of the safetensors file": lambda folder: sw.load(folder / file, threads=threads),
    }
    return Store("safetensors and fsync", save, loads)


def _stores(threads: int) -> list[Store]:
    chunkings = [("zarr3", 1), ("zarr3", 16), ("zarr", 4)]
    chunked = [_tensorstore(threads, driver, mib) for driver, mib in chunkings]
    return [_shardwise(threads), *chunked, _safetensors(threads)]


def is_backed_by_no_file(array: Array) -> bool:
    """A mapping of a file has the right values too, but has put off the work of loading them."""
    first, end = array.ctypes.data, array.ctypes.data + array.nbytes
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, _, _, _, inode = line.split()[:5]
        low, high = (int(address, 16) for address in addresses.split("-"))
        if low < end and first < high and inode != "0":
            return False
    return True


def _result(array: Array, timings: list[Timing]) -> Result:
    versions = " and ".join(f"{peer} {importlib.metadata.version(peer)}" for peer in PEERS)
    figures = [
        speedup(timings[0], *(timing for timing in timings if timing.name.startswith(peer)))
        for peer in PEERS
    ]
    return Result(f"{array.nbytes / 1e9:.2f} GB of {array.dtype}; {versions}", timings, figures)


def stores_load(settings: Settings) -> Result:
    """From a path to an array in memory, against TensorStore and safetensors."""
    array, parent = loader_data.large(settings).array, settings.folder / "stores"
    parent.mkdir()

    def is_loaded(actual: Array) -> bool:
        return is_backed_by_no_file(actual) and is_equal(array, actual)

    contenders = []
    for index, store in enumerate(_stores(settings.threads)):
        folder = parent / str(index)
        store.save(folder, array)
        for name, load in store.loads.items():
            contenders.append(Contender(name, partial(load, folder), is_loaded))
    timings = race(contenders, settings.rounds(5), array.nbytes)
    shutil.rmtree(parent)
    return _result(array, timings)


def stores_save(settings: Settings) -> Result:
    """From memory to synced files, against the same two."""
    array, folder = loader_data.fortran(settings).array, settings.folder / "stores"

    def clear() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        os.sync()

    def is_saved(store: Store, _: object) -> bool:
        return is_equal(array, next(iter(store.loads.values()))(folder))

    contenders = [
        Contender(store.name, partial(store.save, folder, array), partial(is_saved, store), clear)
        for store in _stores(settings.threads)
    ]
    timings = race(contenders, settings.rounds(3), array.nbytes)
    clear()
    return _result(array, timings)


BENCHMARKS: list[Benchmark] = [stores_load, stores_save]
