"""What `devices` and `probe` give."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any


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
