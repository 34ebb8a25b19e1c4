"""Checkpoints, beside PyTorch and safetensors. The page cache is warm, and every load is into new
memory: a peer that only maps the file is made to copy it.
"""

import ctypes
import importlib.util
import os
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import shardwise as sw
from bench.harness import Benchmark, Contender, Figure, Result, Settings, race, speedup

State = dict[str, Any]

SAVE_FROM_A_RANK = """
import os, sys, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from safetensors.torch import load_file
from torch.distributed.tensor import Shard, distribute_tensor

folder, rank = sys.argv[1], int(sys.argv[2])
dist.init_process_group("gloo", init_method=f"file://{folder}/meet", rank=rank, world_size=2)
mesh = dist.init_device_mesh("cpu", (2,))
state = load_file(f"{folder}/w.safetensors")
state = {n: distribute_tensor(t, mesh, [Shard(0)], src_data_rank=None) for n, t in state.items()}
dcp.save(state, checkpoint_id=f"{folder}/dcp")
dist.barrier()
os._exit(0)  # Gloo's threads sometimes abort an orderly exit.
"""


@cache
def _model(settings: Settings) -> tuple[Path, State]:
    """20 layers of a transformer, 12 float32 tensors each: 1.0 GB."""
    import safetensors.torch
    import torch

    torch.set_num_threads(settings.threads)
    torch.manual_seed(0)
    width = 176 if settings.quick else 1024
    matrices = {"qkv": (3, 1), "out": (1, 1), "up": (4, 1), "down": (1, 4)}
    state = {}
    for layer in range(20):
        for name, (rows, columns) in matrices.items():
            state[f"h.{layer}.{name}.weight"] = torch.randn(rows * width, columns * width)
            state[f"h.{layer}.{name}.bias"] = torch.randn(rows * width)
        for name in "ln_1.weight", "ln_1.bias", "ln_2.weight", "ln_2.bias":
            state[f"h.{layer}.{name}"] = torch.randn(width)
    folder = settings.folder / "checkpoints"
    folder.mkdir()
    safetensors.torch.save_file(state, folder / "w.safetensors")
    return folder, state


def _size(state: State) -> int:
    return sum(int(array.nbytes) for array in state.values())


def _has_values(state: State) -> Callable[[State], bool]:
    return lambda found: (
        found.keys() == state.keys()
        and all(np.array_equal(found[name], array) for name, array in state.items())
    )


def _contender(name: str, load: Callable[[], Any], is_right: Callable[[Any], bool]) -> Contender:
    """Each turn follows an untimed one, whose memory goes back to the system. So all must fault in
    new pages, and none meets the wait with which a virtual machine hands out idle memory."""

    def prepare() -> None:
        load()
        ctypes.CDLL(None).malloc_trim(0)

    return Contender(name, load, is_right, prepare)


def _ours(settings: Settings, path: Path, framework: Any = "torch") -> State:
    return sw.load_set(path, framework=framework, threads=settings.threads)


def _safetensors_loads(path: Path) -> dict[str, Callable[[], State]]:
    import safetensors.numpy
    import safetensors.torch

    def mapped_and_copied() -> State:
        return {name: tensor.clone() for name, tensor in safetensors.torch.load_file(path).items()}

    return {
        "safetensors, mapped and copied": mapped_and_copied,
        "safetensors by pread": partial(safetensors.torch.load_file, path, backend="pread"),
        "safetensors to NumPy": partial(safetensors.numpy.load_file, path),
        "safetensors to NumPy by pread": partial(
            safetensors.numpy.load_file, path, backend="pread"
        ),
    }


def _optional_loads(path: Path, threads: int) -> dict[str, Callable[[], State]]:
    """Loaders that are made for GPUs and object stores. They run if they are installed."""

    def streamed() -> State:
        os.environ["RUNAI_STREAMER_CONCURRENCY"] = str(threads)
        with importlib.import_module("runai_model_streamer").SafetensorsStreamer() as streamer:
            streamer.stream_file(str(path))
            return {name: tensor.clone() for name, tensor in streamer.get_tensors()}

    def fast() -> State:
        opener = importlib.import_module("fastsafetensors").fastsafe_open
        with opener([str(path)], nogds=True, device="cpu") as file:
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}

    loads = {"runai_model_streamer": streamed, "fastsafetensors": fast}
    return {name: load for name, load in loads.items() if importlib.util.find_spec(name)}


def set_load(settings: Settings) -> Result:
    """load_set of 240 tensors from each format, beside one array and the formats' libraries."""
    import torch

    folder, state = _model(settings)
    torch.save(state, folder / "w.pt")
    np.savez(folder / "w.npz", **{name: tensor.numpy() for name, tensor in state.items()})
    sw.save(folder / "model", state, num_shards=4)
    flat = np.concatenate([tensor.numpy().ravel() for tensor in state.values()])
    np.save(folder / "one.npy", flat)
    os.sync()

    files = ("w.safetensors", "model", "w.pt", "w.npz")
    loads: dict[str, Callable[[], State]] = {
        f"load_set of {file}": partial(_ours, settings, folder / file) for file in files
    }
    peers: dict[str, Callable[[], State]] = {
        **_safetensors_loads(folder / "w.safetensors"),
        "torch.load": partial(torch.load, folder / "w.pt"),
        "np.load": lambda: dict(np.load(folder / "w.npz")),
        **_optional_loads(folder / "w.safetensors", settings.threads),
    }
    one = _contender(
        "one array",
        partial(sw.load, folder / "one.npy", threads=settings.threads),
        partial(np.array_equal, flat),
    )
    rest = [_contender(name, load, _has_values(state)) for name, load in (loads | peers).items()]
    alone, *timings = race([one, *rest], settings.rounds(7), flat.nbytes)
    ours, theirs = timings[: len(loads)], timings[len(loads) :]
    figures = [speedup(timing, alone, at_least=0.9) for timing in ours]
    figures += [speedup(timing, *theirs, at_least=1) for timing in ours]
    return Result(f"240 tensors, {flat.nbytes / 1e9:.2f} GB", [alone, *timings], figures)


def set_small(settings: Settings) -> Result:
    """30,000 small tensors beside safetensors, and the time for a tenth as many."""
    import safetensors.numpy

    count, rng = settings.scaled(30_000), np.random.default_rng(0)
    figures, timings = [], []
    for values in 256, 9000:
        state = {f"experts.{i}.weight": rng.random(values, np.float32) for i in range(count)}
        tenth = dict(list(state.items())[: count // 10])
        path, few = (settings.folder / f"{name}{values}.safetensors" for name in ("many", "few"))
        safetensors.numpy.save_file(state, path)
        safetensors.numpy.save_file(tenth, few)
        loads: dict[str, Callable[[], State]] = {
            f"load_set to {to}": partial(_ours, settings, path, to) for to in ("numpy", "torch")
        }
        contenders = [
            _contender(f"{name}, {4 * values} B each", load, _has_values(state))
            for name, load in (loads | _safetensors_loads(path)).items()
        ]
        fewer = _contender("a tenth", partial(_ours, settings, few, "numpy"), _has_values(tenth))
        to_numpy, to_torch, *peers, short = race([*contenders, fewer], settings.rounds(5), None)
        timings += [to_numpy, to_torch, *peers, short]
        figures += [
            speedup(to_numpy, *peers, at_least=1),
            speedup(to_torch, *(peer for peer in peers if "NumPy" not in peer.name), at_least=1),
            Figure("time for ten times as many", to_numpy.median / short.median, "x", at_most=13),
        ]
    return Result(f"{count} tensors", timings, figures)


def set_distributed(settings: Settings) -> Result:
    """A distributed checkpoint from two ranks into one process, beside dcp.load."""
    import torch
    import torch.distributed.checkpoint as dcp

    folder, state = _model(settings)
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    argv = [sys.executable, "-c", SAVE_FROM_A_RANK, str(folder)]
    for rank in [subprocess.Popen([*argv, str(i)], env=environment) for i in range(2)]:
        rank.wait()

    def with_dcp() -> State:
        empty = {name: torch.empty_like(tensor) for name, tensor in state.items()}
        with warnings.catch_warnings(action="ignore"):  # That there is only one process.
            dcp.load(empty, checkpoint_id=folder / "dcp")
        return empty

    loads: dict[str, Callable[[], State]] = {
        "load_set": partial(_ours, settings, folder / "dcp"),
        "dcp.load": with_dcp,
    }
    contenders = [_contender(name, load, _has_values(state)) for name, load in loads.items()]
    timings = race(contenders, settings.rounds(5), _size(state))
    return Result(f"{_size(state) / 1e9:.2f} GB", timings, [speedup(*timings, at_least=3)])


def set_convert(settings: Settings) -> Result:
    """Converting to four synced bfloat16 shards, beside PyTorch with safetensors."""
    import safetensors.torch
    import torch

    folder, state = _model(settings)
    source, out = folder / "w.safetensors", folder / "converted"

    def with_shardwise() -> None:
        cast = sw.open_set(source, dtype="bfloat16")
        sw.save(out, cast, num_shards=4, threads=settings.threads)

    def with_pytorch() -> None:
        items = list(safetensors.torch.load_file(source).items())
        for shard in range(4):
            part = {name: tensor.bfloat16() for name, tensor in items[60 * shard : 60 * shard + 60]}
            safetensors.torch.save_file(part, path := out / f"{shard}.safetensors")
            with path.open("rb") as written:
                os.fsync(written.fileno())

    def clear() -> None:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        os.sync()

    def is_converted(_: None) -> bool:
        files = map(safetensors.torch.load_file, out.glob("*.safetensors"))
        found = {name: tensor for file in files for name, tensor in file.items()}
        return all(torch.equal(found[name], tensor.bfloat16()) for name, tensor in state.items())

    runs = {"sw.save": with_shardwise, "PyTorch and safetensors": with_pytorch}
    contenders = [Contender(name, run, is_converted, clear) for name, run in runs.items()]
    zeros = np.zeros(_size(state) // 2, np.uint8)
    plain = partial(sw.save, out / "zeros", zeros, threads=settings.threads)
    disk = Contender(
        "saving as many bytes from memory", plain, lambda report: bool(report.shards), clear
    )
    timings = race([*contenders, disk], settings.rounds(7), _size(state))
    work = f"{_size(state) / 1e9:.2f} GB of float32"
    return Result(
        work,
        timings,
        [speedup(timings[0], timings[1], at_least=1.5), speedup(timings[0], timings[2])],
    )


BENCHMARKS: list[Benchmark] = [set_load, set_small, set_distributed, set_convert]
