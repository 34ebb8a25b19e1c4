"""Loading and generating on the first device of each back end that is available."""

import importlib.util
import os
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import shardwise as sw
from bench.device import device_peers as peers
from bench.harness import Benchmark, BenchmarkError, Contender, Result, Settings, race, speedup
from bench.tools import corpus, corpus_peers
from bench.verbs import loader_data
from bench.verbs.loader import is_equal

LOAD_TARGETS = {"cuda": 0.9, "rocm": 0.9, "xpu": 0.7, "opencl": 0.7}
MOST_BYTES_ON_THE_HOSTS_PROCESSOR = 10**9


def accelerators(settings: Settings) -> dict[str, sw.DeviceInfo]:
    found = {b.name: b.devices[0] for b in sw.devices() if b.available and b.name != "cpu"}
    if settings.backend is None:
        return found
    if settings.backend not in found:
        raise BenchmarkError(f"{settings.backend} is not available: see `shardwise devices`")
    return {settings.backend: found[settings.backend]}


def rows_that_fit(array: NDArray[Any], device: sw.DeviceInfo) -> slice:
    # OpenCL promises a single buffer only a quarter of the memory.
    room = min(device.memory // 4, MOST_BYTES_ON_THE_HOSTS_PROCESSOR if device.is_cpu else 2**63)
    return slice(room // array[0].nbytes)


def combine(results: list[Result]) -> Result:
    return Result(
        "; ".join(result.work for result in results) or "no device is available",
        [timing for result in results for timing in result.timings],
        [figure for result in results for figure in result.figures],
    )


def load_onto(backend: str, device: sw.DeviceInfo, settings: Settings) -> Result:
    dataset, threads = loader_data.large(settings), settings.threads
    rows = rows_that_fit(dataset.array, device)
    array = dataset.array[rows]
    contenders = [
        Contender(
            f"sw.load onto {backend}",
            lambda: sw.load(dataset.source, rows=rows, threads=threads, backend=backend),
            lambda loaded: loaded.actual_device == backend and is_equal(array, loaded.numpy()),
        ),
        Contender(
            "sw.load on the host",
            lambda: sw.load(dataset.source, rows=rows, threads=threads),
            lambda loaded: is_equal(array, loaded),
        ),
    ]
    if backend in ("opencl", "xpu"):
        contenders.append(peers.plain_write(device.name, array))
    elif torch := peers.torch_on(backend):
        contenders.append(peers.pinned_copy(torch, array))

    timings = race(contenders, settings.rounds(5), array.nbytes)
    ours, *bounds = timings
    work = f"{array.nbytes / 1e9:.2f} GB onto {backend} ({device.name})"
    if len(bounds) == 1:
        return Result(f"{work}, with no PyTorch for a pinned copy", timings, [speedup(*timings)])
    slower = max(bounds, key=lambda timing: timing.median)
    figure = speedup(ours, slower, at_least=LOAD_TARGETS[backend])
    return Result(work, timings, [replace(figure, label=f"{figure.label} (slower of 2)")])


def device_load(settings: Settings) -> Result:
    """A load onto each device, against the slower of a host load and a plain copy to the device."""
    return combine([load_onto(*found, settings) for found in accelerators(settings).items()])


def safetensors_onto(backend: str, device: sw.DeviceInfo, settings: Settings) -> Result:
    from safetensors.numpy import save_file

    whole = loader_data.large(settings).array
    array, path = whole[rows_that_fit(whole, device)], settings.folder / f"{backend}.safetensors"
    peer = peers.safetensors_load(backend, device.name, path, array)
    if peer is None:
        return Result(f"no PyTorch runs on {backend}")
    save_file({"x": array}, path)
    os.sync()
    ours = Contender(
        f"sw.load onto {backend}",
        lambda: sw.load(path, threads=settings.threads, backend=backend),
        lambda loaded: is_equal(array, loaded.numpy()),
    )
    timings = race([ours, peer], settings.rounds(3), array.nbytes)
    path.unlink()
    work = f"one file of {array.nbytes / 1e9:.2f} GB onto {backend} ({device.name})"
    return Result(work, timings, [speedup(*timings)])


def device_safetensors(settings: Settings) -> Result:
    """A safetensors file onto each device, against that format's own library."""
    if importlib.util.find_spec("safetensors") is None:
        return Result("safetensors is not installed")
    return combine([safetensors_onto(*found, settings) for found in accelerators(settings).items()])


def gp_rows_on(backend: str, device: sw.DeviceInfo, settings: Settings) -> Result:
    count, threads = settings.scaled(256 if device.is_cpu else 8192), settings.threads
    recipe = sw.corpus.Recipe(family="gp", length=corpus.LENGTH)
    expected = sw.corpus.generate(range(count), recipe=recipe)

    def generating(name: str) -> Contender:
        placed = sw.corpus.Recipe(family="gp", length=corpus.LENGTH, backend=name)
        return Contender(
            f"gp on {name}",
            lambda: sw.corpus.generate(range(count), recipe=placed, threads=threads),
            lambda rows: np.array_equal(rows, expected),
        )

    counted = [(generating(backend), count), (generating("cpu"), count)]
    if torch := peers.torch_on(backend):
        [composition] = corpus.typical_compositions([3])
        covariance = composition.covariance(corpus_peers.Grid(corpus.LENGTH))
        batch = max(1, min(settings.scaled(32), device.memory // (4 * covariance.nbytes)))
        counted.append((peers.batched_cholesky(torch, covariance, batch), batch))

    timings, per_row = corpus.race_per_row(counted, settings.rounds(3))
    ours, on_cpu, *dense = per_row
    figures = [*(corpus.cost(t, "us") for t in per_row), speedup(ours, on_cpu)]
    figures += [speedup(ours, peer, at_least=50) for peer in dense]
    return Result(f"rows of {corpus.LENGTH} on {backend} ({device.name})", timings, figures)


def device_gp(settings: Settings) -> Result:
    """Gaussian-process rows on each device, against the CPU and a GPU's dense Cholesky."""
    usable = [(name, device) for name, device in accelerators(settings).items() if device.float64]
    return combine([gp_rows_on(*found, settings) for found in usable])


BENCHMARKS: list[Benchmark] = [device_load, device_safetensors, device_gp]
