"""`devices` and `probe`."""

from typing import Literal

from . import _backends, _native, _torch_probe
from ._device_reports import BackendInfo, DeviceInfo, ProbeReport
from ._errors import Error, InvalidError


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
        return _torch_probe.probe(request)
    if via is not None:
        raise InvalidError(f"via must be 'torch' or None, not {via!r}.")
    owner, failure, seconds, total = _native.probe(request.open())
    if failure is not None:
        raise Error(failure)
    result = total if request.backend == "cpu" else float(total)
    return ProbeReport(request.backend, owner.backend, owner.name, "PASS", seconds, result)
