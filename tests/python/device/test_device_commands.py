"""`--backend`, `probe` and `devices`. OpenCL really runs, on PoCL; the GPUs are hidden."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

CODES = {
    "cuda": "NVIDIA_CUDA_UNAVAILABLE",
    "rocm": "AMD_ROCM_UNAVAILABLE",
    "xpu": "INTEL_XPU_UNAVAILABLE",
    "opencl": "OPENCL_UNAVAILABLE",
}


@pytest.fixture
def no_devices(tmp_path_factory):
    empty = str(tmp_path_factory.mktemp("vendors"))
    return {"OCL_ICD_VENDORS": empty, "CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}


def listed(command, **options):
    return {entry["name"]: entry for entry in command.json("devices", **options)["backends"]}


@pytest.fixture
def opencl(command):
    """The name of OpenCL's first device."""
    entry = listed(command)["opencl"]
    if not entry["available"]:
        assert "opencl" not in os.environ.get("SHARDWISE_REQUIRE_BACKENDS", ""), entry["reason"]
        pytest.skip(entry["reason"])
    return entry["devices"][0]["name"]


def test_the_cpu_probe_prints_the_two_lines(command):
    first, second, _ = command("probe").stdout.splitlines()
    assert first == "backend=cpu actual_device=cpu parity=PASS"
    total = sum(value * value for value in range(100_000))
    assert re.fullmatch(rf"transfer_inclusive_seconds=\d+\.\d{{6}} result={total}", second)
    assert command.json("probe", "--backend", " CPU ")["result"] == total


def test_a_device_probe_prints_them_too_and_names_the_device(command, opencl):
    first, second, name = command("probe", "--backend", "OpenCL:0").stdout.splitlines()
    total = (np.arange(262_144, dtype=np.float64) * 2 + 1).sum()
    assert first == "backend=opencl actual_device=opencl parity=PASS"
    assert second.endswith(f" result={total:.1f}")
    assert name == f"device_name={opencl}"


@pytest.mark.parametrize("backend", CODES)
@pytest.mark.parametrize(
    "words", ["probe", "read", "demo", "digest x", "corpus build", "corpus verify x"]
)
def test_an_unavailable_back_end_is_refused_before_any_work(
    command, tmp_path, no_devices, backend, words
):
    result = command(*words.split(), "--backend", backend, status=3, env=no_devices, cwd=tmp_path)
    assert re.match(rf"error: {CODES[backend]}: (no library|old driver|no device): ", result.stderr)
    assert not result.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["tpu", "", "cuda:", "cuda:-1", "cuda:x", "gpu:0"])
def test_an_unknown_back_end_is_bad_usage(command, name):
    assert command.json("probe", "--backend", name, status=2)["error"].startswith("INVALID_BACKEND")


def test_devices_gives_each_back_ends_reason(command, no_devices):
    found = listed(command, env=no_devices)
    assert list(found) == ["cpu", *CODES]
    assert (found["cpu"]["available"], found["cpu"]["reason"]) == (True, None)
    for name, code in CODES.items():
        assert not found[name]["available"]
        assert found[name]["reason"].startswith(code)


def test_xpu_does_not_take_another_opencl_device(command, opencl):
    if listed(command)["xpu"]["available"]:
        pytest.skip("there is an Intel GPU")
    error = command("probe", "--backend", "xpu", status=3).stderr
    assert "no Intel GPU" in error
    assert opencl in error


def test_a_command_that_cannot_use_a_device_does_not_pretend_to(command, tmp_path, opencl):
    np.save(tmp_path / "a.npy", [1])
    error = command("digest", tmp_path, "--backend", "opencl", status=2).stderr
    assert "cpu back end alone" in error
    assert command.json("digest", tmp_path, "--backend", "cpu")["actual_device"] == "cpu"


def test_read_verifies_what_the_device_holds(command, tmp_path, opencl):
    folder, out = tmp_path / "s", tmp_path / "out.npy"
    command("write", "--shard-dir", folder, "--shape", "400000,7", "--num-shards", 5)
    flags = ("--backend", "opencl", "--rows", "5:-5", "--dtype", "float16")
    report = command.json("read", folder, *flags, "--out", out)
    assert (report["backend"], report["actual_device"]) == ("opencl", "opencl")
    assert (report["device_name"], report["verified"]) == (opencl, True)
    expected = np.random.default_rng(0).standard_normal((400_000, 7), np.float32)[5:-5]
    np.testing.assert_array_equal(np.load(out), expected.astype("f2"), strict=True)
    command("read", folder, *flags, "--seed", 1, status=1)


def test_a_corpus_built_on_a_device_has_the_cpus_bytes(command, tmp_path, opencl):
    build = ("corpus", "build", "--length", 500, "--series", 200, "--out")
    command(*build, tmp_path / "cpu")
    assert command.json(*build, tmp_path / "cl", "--backend", "opencl")["device_name"] == opencl
    for path in (tmp_path / "cpu").iterdir():
        assert path.read_bytes() == (tmp_path / "cl" / path.name).read_bytes()
    report = command.json("corpus", "verify", tmp_path / "cpu", "--backend", "opencl")
    assert (report["actual_device"], report["values_differing"]) == ("opencl", 0)


SIGNALS = """
import signal, shardwise as sw
caught = []
signal.signal(signal.SIGUSR1, lambda *_: caught.append("usr1"))
sw.corpus.generate([1], length=64, family="gp", backend="opencl")
signal.signal(signal.SIGTERM, lambda *_: caught.append("term"))
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    caught.append("int")
signal.raise_signal(signal.SIGUSR1)
signal.raise_signal(signal.SIGTERM)
print(*caught)
"""


@pytest.mark.usefixtures("opencl")
def test_a_programs_signal_handlers_outlive_opencls_compiler(tmp_path):
    env = {**os.environ, "POCL_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", SIGNALS], env=env, text=True)
    assert output == "int usr1 term\n"
