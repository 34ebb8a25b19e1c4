"""`DeviceArray`: an array in a device's memory."""

from typing import Any, NoReturn

from numpy.typing import NDArray

from . import _arguments, _backends, _dlpack, _native, _rows
from ._array import Shaped
from ._errors import ExportError, WrongTypeError


class DeviceArray(Shaped, _backends.Placed):
    """A whole array in a device's memory, in C order. `shardwise.load(backend=)` makes one.

    `torch.from_dlpack` and `cupy.from_dlpack` take it without a copy. The memory is freed once it
    and all that they made of it have gone.
    """

    __slots__ = ("__weakref__", "_handle")
    _handle: _native.DeviceArray

    def __init__(self, *_args: object, **_kwargs: object) -> None:
        raise WrongTypeError("A DeviceArray is made by shardwise.load(source, backend=...).")

    @classmethod
    def _make(cls, handle: _native.DeviceArray) -> "DeviceArray":
        self = cls.__new__(cls)
        self._handle = handle
        return self

    def numpy(self) -> NDArray[Any]:
        """A copy on the host, made once the work that is queued on the device has ended."""
        return _rows.read(self._handle.array(), 0)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.DEVICE_TYPES[self.backend], self._handle.device.index

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A capsule, as the array API standard describes it."""
        # No work of ours is pending on the array, so there is none for the stream to wait for.
        _dlpack.check_stream(self.backend, stream)
        code = _dlpack.type_code(self._handle.dtype)
        versioned = max_version is not None and _dlpack.pair("max_version", max_version)[0] >= 1
        copy = None if copy is None else _arguments.flag("copy", copy)

        handle = self._handle
        if dl_device is not None and self._moves_to_host(_dlpack.pair("dl_device", dl_device)):
            if copy is False:
                raise ExportError(
                    f"The array is on {handle.device.label}, so the CPU can only have a copy."
                )
            handle = _native.load_onto(handle.array(), _backends.CPU.open(), 0, False, None)
        elif copy:
            handle = _native.load_onto(handle.array(), handle.device, 0, False, None)
        export = _native.versioned_capsule if versioned else _native.legacy_capsule
        device_type = _dlpack.DEVICE_TYPES[handle.device.backend]
        return export(handle, device_type, code, handle is not self._handle)

    def _moves_to_host(self, target: tuple[int, int]) -> bool:
        if target not in (self.__dlpack_device__(), (_dlpack.DEVICE_TYPES["cpu"], 0)):
            raise ExportError(
                f"The array is on {self._handle.device.label}. It can be exported there or to the "
                f"CPU, not to DLPack's device {target}."
            )
        return target != self.__dlpack_device__()

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise WrongTypeError(
            f"The array is on {self._handle.device.label}, and is never copied implicitly. "
            "Call .numpy() for a copy on the host."
        )

    def __reduce__(self) -> NoReturn:
        raise WrongTypeError("A DeviceArray cannot be pickled or copied. Use its .numpy().")

    def __repr__(self) -> str:
        return (
            f"<shardwise.DeviceArray on {self._handle.device.label}: shape={self.shape}, "
            f"dtype={self._handle.dtype.name}>"
        )
