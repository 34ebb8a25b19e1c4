"""The cuda and rocm back ends on fake runtimes, which abort if a rule of the real ones is broken.

tests/cpp/gpu/fake_gpu.hpp describes the fakes.
"""

import itertools
import os
import subprocess
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import pytest

from helpers import Command, random_array

BUILD = Path(__file__).parents[3] / "build"
FAKES = BUILD / "fake_gpu"
CUDA_STUB = Path("/usr/local/cuda/lib64/stubs/libcuda.so")
CODES = {"cuda": "NVIDIA_CUDA_UNAVAILABLE", "rocm": "AMD_ROCM_UNAVAILABLE"}
FAILED, ERROR, UNAVAILABLE = 1, 2, 3

both = pytest.mark.parametrize("backend", CODES)


def fake(**settings):
    assert (FAKES / "libcuda.so.1").exists(), "the fakes are missing: run `make test`"
    variables = {f"FAKE_GPU_{name.upper()}": str(value) for name, value in settings.items()}
    path = ":".join(filter(None, [str(FAKES), os.environ.get("LD_LIBRARY_PATH")]))
    return {"LD_LIBRARY_PATH": path, **variables}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A file that takes at least three copies."""
    path = tmp_path_factory.mktemp("source") / "rows.npy"
    np.save(path, random_array((2500, 1000), "int32"))
    return path


@both
def test_the_conformance_suite_passes(backend, tmp_path):
    tests = Command(BUILD / "bin" / "shardwise_tests", tmp_path)
    env = {**fake(), "SHARDWISE_REQUIRE_BACKENDS": backend}
    output = tests(f"--gtest_filter=Backend/Conformance.*/{backend}:*Forked*/{backend}", env=env)
    assert f"OK ] Backend/Conformance.TheCallersMemoryIsFilledAndNoMore/{backend}" in output.stdout


@both
def test_devices_are_listed(command, backend):
    report = command.json("devices", env=fake(devices=2, memory=5000))
    (entry,) = (one for one in report["backends"] if one["name"] == backend)
    found = [(device["index"], device["name"], device["memory"]) for device in entry["devices"]]
    assert found == [(0, "Fake GPU 0", 5000), (1, "Fake GPU 1", 5000)]


@pytest.mark.parametrize(
    ("backend", "settings"),
    [("cuda", {}), ("cuda", {"architecture": 990}), ("rocm", {}), ("rocm", {"version": 50700000})],
)
def test_the_probe_runs_on_the_device_named(command, backend, settings):
    output = command("probe", "--backend", f"{backend}:1", env=fake(devices=2, **settings)).stdout
    assert output.startswith(f"backend={backend} actual_device={backend} parity=PASS\n")
    assert "Fake GPU 1" in output


@both
def test_the_probe_fails_if_a_copy_is_lost(command, backend):
    result = command("probe", "--backend", backend, env=fake(drop_copy=2), status=FAILED)
    assert "CPU_PARITY_FAILED" in result.stdout + result.stderr


@both
def test_what_is_read_comes_back_the_same(command, backend, source, tmp_path):
    out = tmp_path / "out.npy"
    arguments = ["read", source, "--backend", f"{backend}:1", "--threads", 3, "--out", out]
    assert command.json(*arguments, env=fake(devices=2))["actual_device"] == backend
    np.testing.assert_array_equal(np.load(out), np.load(source))


@both
def test_any_failed_copy_is_an_error(command, backend, source):
    arguments = ["read", source, "--backend", backend, "--threads", 2, "--no-verify"]
    for number in itertools.count(1):
        env = {**os.environ, **fake(refuse_copy=number)}
        refused = subprocess.run(
            command.argv(*arguments), env=env, capture_output=True, text=True, check=False
        )
        if refused.returncode == 0:
            break
        assert refused.returncode == ERROR, refused.stderr
        assert f"cannot copy on {backend}:0: " in refused.stderr
        failed = command(*arguments, env=fake(fail_copy=number), status=ERROR)
        assert f"cannot finish a copy or a kernel on {backend}:0: " in failed.stderr
    assert number > 3


@pytest.mark.skipif(find_library("amdhip64") == "libamdhip64.so.7", reason="a real one comes first")
def test_rocm_and_its_compiler_are_found_under_rocm_path(command, tmp_path):
    (tmp_path / "lib").symlink_to(FAKES)
    env = {"ROCM_PATH": str(tmp_path)}
    assert "Fake GPU 0" in command("probe", "--backend", "rocm", env=env).stdout


@both
def test_too_little_memory_says_how_much_is_free(command, backend, source):
    result = command("read", source, "--backend", backend, env=fake(memory=3_000_000), status=ERROR)
    assert f"needs 10.0 MB of memory on {backend}:0" in result.stderr
    assert "room for 3.0 MB" in result.stderr


@pytest.mark.parametrize(
    ("backend", "settings", "reason"),
    [
        ("cuda", {"devices": 0}, "no device: "),
        ("cuda", {"devices": 0, "start_status": 0}, "no device: the driver finds none"),
        ("cuda", {"version": 10020}, "old driver: it has CUDA 10.2"),
        ("cuda", {"version": 11000}, "old driver: it has CUDA 11, and cannot run what NVRTC 13"),
        ("cuda", {"start_status": 803}, "old driver: "),
        ("cuda", {"start_status": 34}, "no library: libcuda.so.1 is the toolkit's stub"),
        ("rocm", {"devices": 0}, "no device: "),
        ("rocm", {"version": 40500000}, "old driver: it has HIP 4"),
        ("rocm", {"start_status": 35}, "old driver: "),
    ],
)
def test_a_refusal_has_its_code_and_reason(command, backend, settings, reason):
    result = command("probe", "--backend", backend, env=fake(**settings), status=UNAVAILABLE)
    assert f"{CODES[backend]}: {reason}" in result.stderr


@pytest.mark.parametrize(
    ("backend", "name"), [("cuda", "libcuda.so.1"), ("rocm", "libamdhip64.so.7")]
)
def test_a_library_without_a_call_is_an_old_driver(command, backend, name, tmp_path):
    (tmp_path / name).symlink_to(
        FAKES / ("libamdhip64.so.7" if backend == "cuda" else "libcuda.so.1")
    )
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    result = command("probe", "--backend", backend, env=env, status=UNAVAILABLE)
    assert f"{CODES[backend]}: old driver: {name} has no function" in result.stderr


@pytest.mark.skipif(not CUDA_STUB.exists(), reason="the CUDA toolkit is not installed")
def test_the_toolkits_own_stub_is_refused(command, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(CUDA_STUB)
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    result = command("probe", "--backend", "cuda", env=env, status=UNAVAILABLE)
    assert "no library: libcuda.so.1 is the toolkit's stub" in result.stderr
