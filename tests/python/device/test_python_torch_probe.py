"""`probe(via="torch")` on GPUs, with a stand-in for PyTorch that computes in NumPy."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import shardwise as sw
from helpers import refused


def device(name):
    kind, _, index = name.partition(":")
    return SimpleNamespace(type=kind, index=None if kind == "cpu" else int(index or 0))


@pytest.fixture
def install(monkeypatch):
    def install(build, *, count=2, place=lambda target: target, error=0):
        class Tensor(np.ndarray):
            device = None

            def __array_finalize__(self, source):
                self.device = getattr(source, "device", None)

            def to(self, target):
                moved = self.copy()
                moved.device = device("cpu") if target == "cpu" else place(target)
                moved[7] += 0 if target == "cpu" else error
                return moved

            def double(self):
                return self.astype(np.float64)

        def runtime(devices):
            return SimpleNamespace(
                is_available=lambda: devices > 0,
                device_count=lambda: devices,
                synchronize=lambda device: None,
                get_device_name=lambda device: f"card {device.index}",
            )

        versions = {name: "1" if name == build else None for name in ("cuda", "hip", "xpu")}
        torch = SimpleNamespace(
            version=SimpleNamespace(**versions),
            cuda=runtime(count if build in ("cuda", "hip") else 0),
            device=device,
            float32=np.float32,
            arange=lambda size, dtype, device: np.arange(size, dtype=dtype).view(Tensor),
            equal=np.array_equal,
            **({"xpu": runtime(count)} if build == "xpu" else {}),
        )
        monkeypatch.setitem(sys.modules, "torch", torch)

    return install


@pytest.mark.parametrize(("build", "name"), [("cuda", "cuda"), ("hip", "rocm"), ("xpu", "xpu")])
def test_each_build_proves_its_own_back_end(install, build, name):
    install(build)
    report = sw.probe(f"{name}:1", via="torch")
    assert str(report).startswith(f"backend={name} actual_device={name} parity=PASS\n")
    assert (report.device_name, report.result) == ("card 1", 2**36)


@pytest.mark.parametrize(
    ("build", "count", "name", "code", "reason"),
    [
        ("hip", 1, "cuda", "NVIDIA_CUDA", "built for rocm"),
        ("cuda", 1, "rocm", "AMD_ROCM", "built for cuda"),
        ("cpu", 0, "cuda", "NVIDIA_CUDA", "built for cpu"),
        ("cuda", 1, "xpu", "INTEL_XPU", "built for cuda"),
        ("hip", 0, "rocm", "AMD_ROCM", "no device"),
        ("cuda", 1, "cuda:1", "NVIDIA_CUDA", "no device 1"),
        ("cuda", 1, "opencl", "OPENCL", "no OpenCL"),
    ],
)
def test_a_refusal_has_a_code_and_a_reason(install, build, count, name, code, reason):
    install(build, count=count)
    with refused(reason, kind=sw.BackendUnavailable) as caught:
        sw.probe(name, via="torch")
    assert caught.value.code == f"{code}_UNAVAILABLE"


def no_kernels(target):
    raise RuntimeError("no kernel image")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"place": lambda _: device("cpu")}, "^DEVICE_MISMATCH:requested=cuda:1:actual=cpu$"),
        ({"place": lambda _: device("cuda:0")}, "^DEVICE_MISMATCH:.*actual=cuda:0$"),
        ({"error": 1e-6}, "^CPU_PARITY_FAILED: 1 of"),
        ({"place": no_kernels}, "^NVIDIA_CUDA_UNAVAILABLE: .*no kernel image"),
    ],
)
def test_a_faulty_device_fails_the_probe(install, fault, message):
    install("cuda", **fault)
    with pytest.raises(sw.Error, match=message):
        sw.probe("cuda:1", via="torch")


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_without_pytorch_nothing_stands_in_for_it(monkeypatch, name):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(sw.BackendUnavailable) as caught:
        sw.probe(name, via="torch")
    assert caught.value.code == "PYTORCH_NOT_INSTALLED_IN_SELECTED_INTERPRETER"


def test_there_is_no_other_way():
    with refused("via", "jax"):
        sw.probe(via="jax")
