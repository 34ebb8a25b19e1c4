"""Device arrays and the probe with the real PyTorch. tests/gpu_kit has what needs a GPU."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

import shardwise as sw
from device_helpers import isolated, on_fake_gpus
from helpers import refused

pytestmark = pytest.mark.large

DATA = np.arange(60, dtype=np.float32).reshape(20, 3)
TYPES = ["bool", "int16", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64"]


@pytest.fixture
def folder(tmp_path):
    sw.save(tmp_path / "emb", DATA, num_shards=3)
    return tmp_path / "emb"


def check_sharing(torch, folder, backend):
    for dtype in (getattr(torch, name) for name in TYPES):
        [(_, array)] = sw.load_tiles(folder, [backend], dtype=dtype)
        tensor, again = torch.from_dlpack(array), torch.from_dlpack(array.__dlpack__())
        assert (tensor.dtype, tensor.data_ptr()) == (dtype, again.data_ptr())
        del array, again
        sw.load_tiles(folder, [backend], rows=slice(None, None, -1))  # Would reuse freed memory.
        assert sw.digest(tensor.cpu()) == sw.digest(torch.from_numpy(DATA).to(dtype))


def test_pytorch_takes_a_cpu_tile_without_a_copy(folder):
    check_sharing(importlib.import_module("torch"), folder, "cpu")


def test_autograd_sees_that_out_has_changed(folder):
    torch = importlib.import_module("torch")
    data, weight = torch.zeros(40, 3), torch.zeros(40, 3, requires_grad=True)
    loss = (data * weight).sum()
    sw.load(folder, out=data[:20])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        out = torch.zeros(20, 3)
    assert sw.compare(sw.load(folder, out=out), DATA)


@isolated
def test_a_capsule_that_pytorch_refuses_is_deleted_once(folder):
    torch, array = importlib.import_module("torch"), sw.load(folder, backend="opencl")
    for _ in range(3):
        with pytest.raises((RuntimeError, BufferError)):
            torch.from_dlpack(array)
    assert sw.compare(array.numpy(), DATA)


@on_fake_gpus
def test_nvrtc_from_pip_is_used_without_pytorch():
    assert sw.probe("cuda").parity == "PASS"
    loaded = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    [nvrtc] = [path for path in loaded if "/libnvrtc.so" in path]
    assert "/nvidia/cu13/lib/" in nvrtc
    assert "torch" not in sys.modules


@isolated(CUDA_VISIBLE_DEVICES="", HIP_VISIBLE_DEVICES="-1")
def test_with_no_gpu_pytorch_proves_the_cpu_and_refuses_the_rest():
    report = sw.probe("cpu", via="torch")
    assert (report.actual_device, report.result) == ("cpu", 333_328_333_350_000)
    for name, code in [("cuda", "NVIDIA_CUDA_UNAVAILABLE"), ("rocm", "AMD_ROCM_UNAVAILABLE")]:
        with refused(code, "built for", kind=sw.BackendUnavailable):
            sw.probe(name, via="torch")
