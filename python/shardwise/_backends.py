"""The argument `backend`: "NAME" or "NAME:INDEX"."""

import re
from typing import NamedTuple, Protocol

from . import _native
from ._arguments import type_name
from ._errors import InvalidError, WrongTypeError

_FORM = re.compile(r"(cpu|cuda|rocm|xpu|opencl)(?:\s*:\s*([0-9]{1,18}))?")


class Request(NamedTuple):
    """A device that has been named, and not yet opened."""

    backend: str
    number: int | None = None

    def open(self) -> _native.Device:
        return _native.Device.open(str(self))

    def __str__(self) -> str:
        return self.backend if self.number is None else f"{self.backend}:{self.number}"


CPU = Request("cpu")


def parse(name: str, value: object) -> Request:
    if not isinstance(value, str):
        raise WrongTypeError(
            f'INVALID_BACKEND: {name} must be a str such as "cuda:0", not {type_name(value)}.'
        )
    if not (match := _FORM.fullmatch(value.strip().lower())):
        raise InvalidError(
            f"INVALID_BACKEND: {value!r} is not one of cpu, cuda, rocm, xpu and opencl, "
            "with or without :INDEX."
        )
    request = Request(match[1], int(match[2]) if match[2] else None)
    return CPU if request == ("cpu", 0) else request


def optional(value: object) -> Request | None:
    return None if value is None else parse("backend", value)


def open(value: object) -> _native.Device:
    return (optional(value) or CPU).open()


class _HasDevice(Protocol):
    @property
    def _handle(self) -> _native.DeviceArray | _native.Recipe: ...


class Placed:
    """Where an array's memory is, or where a recipe's recursions run."""

    __slots__ = ()

    @property
    def backend(self: _HasDevice) -> str:
        """The back end that was asked for."""
        return self._handle.device.backend

    @property
    def actual_device(self: _HasDevice) -> str:
        """The back end that has the memory or does the work, as its runtime says."""
        return self._handle.owner().backend

    @property
    def device_name(self: _HasDevice) -> str:
        """What the runtime calls that device."""
        return self._handle.owner().name
