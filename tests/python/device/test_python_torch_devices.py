"""Device arrays and the probe with the real PyTorch. What needs a GPU is skipped without one."""

import importlib

import numpy as np
import pytest

import shardwise as sw
from device_helpers import isolated
from helpers import assert_same, refused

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


@isolated(CUDA_VISIBLE_DEVICES="", HIP_VISIBLE_DEVICES="-1")
def test_with_no_gpu_pytorch_proves_the_cpu_and_refuses_the_rest():
    report = sw.probe("cpu", via="torch")
    assert (report.actual_device, report.result) == ("cpu", 333_328_333_350_000)
    for name, code in [("cuda", "NVIDIA_CUDA_UNAVAILABLE"), ("rocm", "AMD_ROCM_UNAVAILABLE")]:
        with refused(code, "built for", kind=sw.BackendUnavailable):
            sw.probe(name, via="torch")


@isolated
def test_pytorch_and_shardwise_share_a_gpu(folder):
    torch = importlib.import_module("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no CUDA or ROCm device")
    name = "cuda" if torch.version.hip is None else "rocm"
    report = sw.probe(name, via="torch")
    assert (report.actual_device, report.result) == (name, sw.probe(name).result)
    check_sharing(torch, folder, name)

    def keep_the_stream_busy():
        square = torch.ones(4096, 4096, device="cuda")
        for _ in range(20):
            square = square @ square

    with torch.cuda.stream(torch.cuda.Stream()):
        array = sw.load(folder, backend=name)
        keep_the_stream_busy()
        torch.from_dlpack(array).add_(1)
        assert_same(array.numpy(), DATA + 1)

        whole = torch.empty(4, 3, device="cuda")
        keep_the_stream_busy()
        whole.zero_()
        sw.load(folder, rows=[9, 8], out=whole[1:3])
        assert whole[:, 0].tolist() == [0, 27, 24, 0]

    for out, backend, message in [
        (torch.zeros(3, 20, device="cuda").T, None, "C order"),
        (torch.zeros(20, 3, device="cuda", requires_grad=True), None, "detach"),
        (torch.zeros(20, 3, device="cuda"), "cpu", f"out is on {name}:0"),
        (torch.zeros(20, 3), name, "out is on cpu"),
    ]:
        with refused(message):
            sw.load(folder, out=out, backend=backend)
