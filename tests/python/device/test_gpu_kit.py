"""The kit that `make gpu-kit` leaves, run from a copy."""

import contextlib
import ctypes
import json
import os
import runpy
import shutil
import subprocess
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import shardwise as sw
from device_helpers import consume, free_on_cuda, on_fake_gpus
from shardwise import _native

ROOT = Path(__file__).parents[3]
KIT = ROOT / "build" / "gpu-kit"

large = pytest.mark.large


def script(name):
    return SimpleNamespace(**runpy.run_path(str(ROOT / "tests" / "gpu_kit" / name)))


@pytest.fixture
def check(tmp_path):
    assert KIT.exists(), "run `make gpu-kit`"
    copy = shutil.copytree(KIT, tmp_path / "a copy")

    def run(backend, *options, **environment):
        command = [copy / "check", backend, *options, "--quick", "--out", tmp_path / "out"]
        env = {**os.environ, "PYTHON": sys.executable, **environment}
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    return run


@large
def test_it_passes_on_opencl_and_keeps_its_results(check, tmp_path):
    result = check("opencl")
    assert result.returncode == 0, result.stdout + result.stderr
    out = tmp_path / "out"
    summary = (out / "summary.txt").read_text()
    passed = [line for line in summary.splitlines() if line.startswith("passed")]
    for step in "conformance", "frozen digests", "sharing with PyTorch":
        assert any(step in line for line in passed), summary
    expected = script("run.py").BENCHMARKS
    assert json.loads((out / "benchmarks.json").read_text())["benchmarks"].keys() == set(expected)
    assert len(list(out.iterdir())) <= 8

    assert "exists already" in check("opencl").stderr
    assert (out / "summary.txt").read_text() == summary


@large
def test_an_absent_back_end_fails_and_the_rest_still_runs(check):
    result = check("cuda", CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1
    assert "NVIDIA_CUDA_UNAVAILABLE" in result.stdout
    passed = [line.split()[3] for line in result.stdout.splitlines() if line.startswith("passed")]
    assert passed == ["devices", "threads"], result.stdout


@large
def test_steps_can_be_chosen_and_one_that_lacks_a_package_is_skipped(check, tmp_path):
    assert "no step has 'nothing'" in check("opencl", "--only", "nothing").stderr
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['safetensors'] = None")
    result = check("opencl", "--only", "conformance", "safetensors", PYTHONPATH=str(tmp_path))
    assert "safetensors is not installed" in result.stdout
    assert "1 passed, 0 failed, 1 skipped" in result.stdout


def test_the_check_of_normals_notices_another_geometry():
    normals = script("normals.py")

    def torch_on(multiprocessors):
        def manual_seed(seed):
            return iter(_native.cuda_normals(multiprocessors, 2048, seed, normals.COUNTS))

        def randn(_count, generator, **_options):
            values = np.array(next(generator))
            return SimpleNamespace(cpu=lambda: SimpleNamespace(numpy=lambda: values))

        gpu = SimpleNamespace(multi_processor_count=132, max_threads_per_multi_processor=2048)
        return SimpleNamespace(
            cuda=SimpleNamespace(get_device_properties=lambda _: gpu),
            Generator=lambda **_: SimpleNamespace(manual_seed=manual_seed),
            randn=randn,
            float64=None,
        )

    normals.check(torch_on(132))
    with pytest.raises(AssertionError, match="1000003 values"):
        normals.check(torch_on(108))


class OnFakeCuda:
    """Stands in for a library in the checks that need a GPU. Its arrays are NumPy's."""

    backend, on_gpu = "cuda", True
    side_stream = contextlib.nullcontext
    zeros = staticmethod(lambda *shape: np.zeros(shape, np.float32))
    to_host = staticmethod(lambda array: array)
    keep_busy = staticmethod(lambda: None)
    is_busy = staticmethod(lambda: True)
    memory = staticmethod(lambda: (free_on_cuda(), 10**9))
    count_devices = staticmethod(lambda: 2)

    def __init__(self):
        self.module = self
        stream = SimpleNamespace(is_capturing=lambda: "FAKE_GPU_CAPTURING" in os.environ)
        runtime = SimpleNamespace(is_hip=False)
        cuda = SimpleNamespace(runtime=runtime, get_current_stream=lambda: stream)
        sys.modules["cupy"] = SimpleNamespace(cuda=cuda)

    def from_dlpack(self, array):
        managed = consume(array.__dlpack__(max_version=(1, 0)))
        memory = (ctypes.c_char * array.nbytes).from_address(managed.tensor.data)
        weakref.finalize(memory, managed.deleter, ctypes.addressof(managed))
        return np.ndarray(array.shape, array.dtype, memory)

    @contextlib.contextmanager
    def using(self, index):
        cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), index) == 0
        assert cuda.cuCtxPushCurrent_v2(context) == 0
        yield
        assert cuda.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0

    def replay_capture_of(self, work):
        os.environ["FAKE_GPU_CAPTURING"] = "1"
        work()
        del os.environ["FAKE_GPU_CAPTURING"]


@on_fake_gpus
def test_the_checks_that_need_a_gpu_pass_on_a_simulated_one(tmp_path):
    sharing, library = script("sharing.py"), OnFakeCuda()
    sw.save(tmp_path, sharing.DATA, num_shards=3)
    sw.load(tmp_path, backend="cuda")  # This starts the driver.
    assert len(sharing.NEED_A_GPU) == 4
    for one in sharing.NEED_A_GPU:
        one(library, tmp_path)
