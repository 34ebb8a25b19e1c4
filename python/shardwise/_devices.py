"""`devices` and `probe`, and what they give."""

import dataclasses
import importlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from . import _backends, _native
from ._backends import CPU, Request
from ._errors import BackendUnavailable, Error, InvalidError


@dataclass(frozen=True, eq=False)
class _Report(Mapping[str, Any]):
    """Its fields are the keys of the command's JSON, and may be used either way."""

    def to_dict(self) -> dict[str, Any]:
        """The command's JSON."""
        return dataclasses.asdict(self)

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


@dataclass(frozen=True, eq=False)
class DeviceInfo(_Report):
    """One device. `memory` is in bytes, and `is_cpu` says that it is the host's own processor."""

    index: int
    name: str
    memory: int
    float64: bool
    is_cpu: bool


@dataclass(frozen=True, eq=False)
class BackendInfo(_Report):
    """A back end's devices, or the reason why it has none."""

    name: str
    available: bool
    reason: str | None
    devices: list[DeviceInfo]


@dataclass(frozen=True, eq=False)
class ProbeReport(_Report):
    """A probe that passed. `actual_device` is what the runtime says owns the result."""

    backend: str
    actual_device: str
    device_name: str
    parity: str
    transfer_inclusive_seconds: float
    result: int | float

    def __str__(self) -> str:
        return (
            f"backend={self.backend} actual_device={self.actual_device} parity={self.parity}\n"
            f"transfer_inclusive_seconds={self.transfer_inclusive_seconds:.6f} "
            f"result={self.result}\ndevice_name={self.device_name}"
        )


_CODES = {
    "cpu": "CPU_UNAVAILABLE",
    "cuda": "NVIDIA_CUDA_UNAVAILABLE",
    "rocm": "AMD_ROCM_UNAVAILABLE",
    "xpu": "INTEL_XPU_UNAVAILABLE",
    "opencl": "OPENCL_UNAVAILABLE",
}
_SQUARES = 100_000
_VALUES = 262_144


def _unavailable(request: Request, reason: str) -> BackendUnavailable:
    return BackendUnavailable(f"{_CODES[request.backend]}: {reason}")


def _import_torch() -> Any:
    try:
        return importlib.import_module("torch")
    except (ImportError, OSError) as error:
        raise BackendUnavailable(
            f"PYTORCH_NOT_INSTALLED_IN_SELECTED_INTERPRETER: {error}"
        ) from None


def _built_for(torch: Any) -> str:
    # A ROCm build calls its devices "cuda" too.
    if torch.version.hip is not None:
        return "rocm"
    if getattr(torch.version, "cuda", None) is not None:
        return "cuda"
    return "cpu" if getattr(torch.version, "xpu", None) is None else "xpu"


def _runtime(torch: Any, request: Request) -> Any:
    """`torch.cuda` or `torch.xpu`, once it is known to have the device."""
    runtime: Any = getattr(torch, "xpu" if request.backend == "xpu" else "cuda", None)
    is_hip = torch.version.hip is not None
    wrong_vendor = request.backend == ("cuda" if is_hip else "rocm")
    if wrong_vendor or runtime is None or not runtime.is_available():
        build = _built_for(torch)
        if build != request.backend:
            raise _unavailable(
                request, f"this PyTorch was built for {build}, not {request.backend}."
            )
        raise _unavailable(
            request, f"this PyTorch was built for {build}, but finds no device or no usable driver."
        )
    if request.number and request.number >= (count := runtime.device_count()):
        raise _unavailable(request, f"there is no device {request.number}: PyTorch finds {count}.")
    return runtime


def _require_owner(torch: Any, request: Request, device: Any) -> str:
    actual = "rocm" if device.type == "cuda" and torch.version.hip is not None else str(device.type)
    if actual != request.backend or (request.number is not None and device.index != request.number):
        found = Request(actual, None if request.number is None else device.index)
        raise Error(f"DEVICE_MISMATCH:requested={request}:actual={found}")
    return actual


def _probe_cpu(torch: Any, request: Request) -> ProbeReport:
    name = request.open().name
    start = time.perf_counter()
    values = torch.arange(_SQUARES, dtype=torch.int64, device="cpu")
    total = (values * values).sum()
    result = int(total)
    seconds = time.perf_counter() - start
    actual = _require_owner(torch, CPU, total.device)
    if result != (expected := (_SQUARES - 1) * _SQUARES * (2 * _SQUARES - 1) // 6):
        raise Error(f"CPU_PARITY_FAILED: the sum is {result}, not {expected}.")
    return ProbeReport("cpu", actual, name, "PASS", seconds, result)


def _probe_device(torch: Any, request: Request) -> ProbeReport:
    runtime = _runtime(torch, request)
    kind = "xpu" if request.backend == "xpu" else "cuda"
    device = torch.device(str(request._replace(backend=kind)))
    values = torch.arange(_VALUES, dtype=torch.float32, device="cpu")
    expected = values * 2.0 + 1.0

    runtime.synchronize(device)
    start = time.perf_counter()
    computed = values.to(device) * 2.0 + 1.0
    returned = computed.to("cpu")
    runtime.synchronize(device)
    seconds = time.perf_counter() - start

    actual = _require_owner(torch, request, computed.device)
    if not torch.equal(returned, expected):
        wrong = int((returned != expected).sum())
        raise Error(f"CPU_PARITY_FAILED: {wrong} of {_VALUES} values differ from the CPU's.")
    name = runtime.get_device_name(computed.device)
    return ProbeReport(
        request.backend, actual, name, "PASS", seconds, float(returned.double().sum())
    )


def _probe_with_torch(request: Request) -> ProbeReport:
    """PyTorch brings runtimes of its own, so it may fail where ours work."""
    if request.backend == "opencl":
        raise _unavailable(request, "PyTorch has no OpenCL back end. Probe it without via=.")
    torch = _import_torch()
    if request.backend == "cpu":
        return _probe_cpu(torch, request)
    try:
        return _probe_device(torch, request)
    except RuntimeError as error:  # Such as a build that has no kernels for this GPU.
        raise _unavailable(request, f"PyTorch cannot run on the device: {error}") from error


def devices() -> list[BackendInfo]:
    """Every back end, with the devices that it finds or why it is unavailable.

    This opens each runtime that is installed, so a child forked afterwards cannot use them.
    """
    return [
        BackendInfo(name, reason is None, reason, [DeviceInfo(*device) for device in found])
        for name, reason, found in _native.devices()
    ]


def probe(name: str = "cpu", *, via: Literal["torch"] | None = None) -> ProbeReport:
    """Proves that a back end runs, and says on which device.

    On the CPU it sums the squares below 100,000. Elsewhere it computes 2x + 1 over 262,144 float32
    values, copied there and back, and compares them exactly.

    Args:
        name: "cpu", "cuda", "rocm", "xpu" or "opencl", with or without ":INDEX".
        via: "torch" makes the same proof through the PyTorch of this interpreter.

    Raises:
        BackendUnavailable: It cannot run.
        Error: It ran and failed. The message begins with DEVICE_MISMATCH or CPU_PARITY_FAILED.
    """
    request = _backends.parse("name", name)
    if via == "torch":
        return _probe_with_torch(request)
    if via is not None:
        raise InvalidError(f"via must be 'torch' or None, not {via!r}.")
    owner, failure, seconds, total = _native.probe(request.open())
    if failure is not None:
        raise Error(failure)
    result = total if request.backend == "cpu" else float(total)
    return ProbeReport(request.backend, owner.backend, owner.name, "PASS", seconds, result)
