"""Files that PyTorch itself writes, with PyTorch as the oracle."""

import subprocess
import sys
import zipfile

import numpy as np
import pytest

import shardwise as sw
from helpers import refused
from scripted_server import Server
from servers import isolate

pytestmark = [pytest.mark.large, pytest.mark.filterwarnings("ignore::UserWarning")]

TYPES = "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32 float64"
TYPES += " complex64 complex128 float8_e4m3fn float8_e5m2"
BIT_TYPES = ["float8_e8m0fnu", "float8_e4m3fnuz", "float8_e5m2fnuz", "float4_e2m1fn_x2"]


@pytest.fixture
def torch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pytest.importorskip("torch")


def random_bits(torch, name):
    return torch.randint(2 if name == "bool" else 256, (6, 32), dtype=torch.uint8).view(
        getattr(torch, name)
    )


@pytest.mark.parametrize("crc", [True, False])
@pytest.mark.parametrize("protocol", [2, 5])
def test_every_type_and_view_agrees(torch, protocol, crc):
    tensors = {name: random_bits(torch, name) for name in [*TYPES.split(), *BIT_TYPES, "complex32"]}
    base, z = torch.randn(4, 5, 6, 7), torch.randn(5, 3, dtype=torch.complex64)
    tagged, tagged_parameter = torch.randn(3), torch.nn.Parameter(torch.randn(3))
    tagged.note = tagged_parameter.note = "words"
    tensors |= {
        "base": base,
        "permuted": base.permute(2, 0, 3, 1),
        "channels_last": base.to(memory_format=torch.channels_last),
        "sliced": base[1:, ::2, 3, 2:5],
        "expanded": base[0, 0, :, :1].expand(3, 6, 9),
        "scalar": base[1, 2, 3, 4],
        "empty": base[:0],
        "nothing": torch.empty(0),
        "conj": z.conj(),
        "neg": z.clone().conj().imag,
        "parameter": torch.nn.Parameter(base[2]),
        "tagged": tagged,
        "tagged_parameter": tagged_parameter,
    }
    torch.serialization.set_crc32_options(crc)
    try:
        torch.save(
            tensors | {"meta": torch.empty(3, device="meta")}, "a.pt", pickle_protocol=protocol
        )
    finally:
        torch.serialization.set_crc32_options(True)
    report = sw.compare("a.pt", tensors, exact=True, equal_nan=True)
    assert report, report
    assert [one["name"] for one in report.not_compared] == ["meta"]


def test_a_training_checkpoint_agrees_and_so_does_a_copy_zipped_again(torch):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(5, 3)).sum().backward()
    optimizer.step()
    torch.save({"model": model.state_dict(), "opt": optimizer.state_dict(), "epoch": 1}, "a.pth")
    expected = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        expected |= {f"opt.state.{index}.{name}": tensor for name, tensor in state.items()}
    with zipfile.ZipFile("a.pth") as old, zipfile.ZipFile("b", "w", zipfile.ZIP_DEFLATED) as new:
        for name in reversed(old.namelist()):
            new.writestr(name, old.read(name))
    assert sw.compare("a.pth", expected, exact=True)
    assert sw.compare("b", expected, exact=True)


def test_what_is_not_a_plain_tensor_is_refused_by_name(torch):
    values = {
        "sparse": torch.eye(3).to_sparse(),
        "quantized": torch.quantize_per_tensor(torch.ones(3), 0.1, 0, torch.qint8),
        "NumPy": np.ones(3),
        "Linear": torch.nn.Linear(2, 2),
    }
    for cause, value in values.items():
        for saved in (value, {"w": torch.ones(2), "odd": value}):
            torch.save(saved, "a.pt")
            with refused("a.pt", cause, "torch.load"):
                sw.compare("a.pt", "a.pt")


def test_the_advice_for_the_old_format_works(torch):
    torch.save({"w": torch.arange(3)}, "old.pt", _use_new_zipfile_serialization=False)
    with refused("1.6") as caught:
        sw.load("old.pt:w")
    exec(
        str(caught.value).partition("PyTorch: ")[2].rstrip("."), {"torch": torch, "FILE": "old.pt"}
    )
    assert sw.load("new.pt:w").tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", BIT_TYPES)
def test_a_type_of_bits_has_one_digest_everywhere(torch, name):
    from safetensors.torch import save_file

    tensor = random_bits(torch, name)
    torch.save({"w": tensor}, "a.pt")
    save_file({"w": tensor}, "a.safetensors")
    sources = [tensor, "a.pt", "a.safetensors", sw.load("a.pt")]
    assert len({sw.digest(source) for source in sources}) == 1
    assert sw.digest(tensor) != sw.digest(tensor.view(torch.uint8))
    out = torch.empty_like(tensor)
    sw.load("a.safetensors", out=out)
    assert out.view(torch.uint8).equal(tensor.view(torch.uint8))


def test_a_remote_tensor_costs_no_request_for_its_header(torch, tmp_path, monkeypatch):
    tensors = {f"w{i}": torch.randn(5000 + i) for i in range(40)}
    torch.save(tensors, "a.pt")
    with Server() as server:
        server.publish(tmp_path, "")
        isolate(monkeypatch, tmp_path / "home", server.url)
        assert sw.compare(f"{server.url}/a.pt", tensors, exact=True)
        assert len(server.requests) <= len(tensors) + 6


RANK = """
import os, sys, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

dist.init_process_group("gloo", f"file://{sys.argv[2]}/store", rank=int(sys.argv[1]), world_size=4)
line, grid = init_device_mesh("cpu", (4,)), init_device_mesh("cpu", (2, 2))
whole = torch.load("whole.pt")
model = {
    "rows": distribute_tensor(whole["model.rows"], line, [Shard(0)]),
    "few": distribute_tensor(whole["model.few"], line, [Shard(0)]),
    "columns": distribute_tensor(whole["model.columns"], line, [Shard(1)]),
    "grid": distribute_tensor(whole["model.grid"], grid, [Shard(2), Shard(0)]),
    "hybrid": distribute_tensor(whole["model.hybrid"], grid, [Replicate(), Shard(1)]),
    **{name: whole[f"model.{name}"] for name in ("transposed", "scalar", "empty")},
}
dcp.save({"model": model, "step": 5, "betas": (0.9, 0.99)}, checkpoint_id="saved")
dist.barrier()
os._exit(0)  # Gloo's threads sometimes abort an orderly exit.
"""


def test_a_checkpoint_from_four_ranks_agrees(torch, tmp_path, monkeypatch):
    whole = {
        "model.rows": torch.randn(1001, 33),
        "model.few": torch.randn(2, 3).bfloat16(),
        "model.columns": torch.randn(70, 301),
        "model.grid": torch.randn(5, 4, 7),
        "model.hybrid": torch.randint(9, (3, 5)),
        "model.transposed": torch.randn(4, 6).T,
        "model.scalar": torch.tensor(2.5),
        "model.empty": torch.empty(0, 3),
    }
    torch.save(whole, "whole.pt")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, str(i), tmp_path]) for i in range(4)]
    try:
        assert [rank.wait(300) for rank in ranks] == [0] * 4
    finally:
        for rank in ranks:
            rank.kill()
    report = sw.compare("saved", whole, exact=True)
    assert report, report
    assert {one["name"] for one in report.not_compared} == {"step", "betas"}
    for name, tensor in whole.items():
        assert sw.digest(f"saved:{name}") == sw.digest(tensor)
