"""The caller's own memory: arrays and tensors to read from, and `out=` to write to."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from . import _dlpack, _dtypes, _native, _tensors
from ._arguments import type_name
from ._errors import InvalidError, WrongTypeError


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...
    def __dlpack_device__(self) -> tuple[Any, int]: ...


def _is_instance(value: object, module_name: str, class_name: str) -> bool:
    """Without importing the module: if nobody has, the value cannot be one of its."""
    module = sys.modules.get(module_name)
    return module is not None and isinstance(value, getattr(module, class_name))


def is_torch_tensor(value: object) -> bool:
    return _is_instance(value, "torch", "Tensor")


def is_torch_module(value: object) -> bool:
    return _is_instance(value, "torch.nn", "Module")


def is_data_frame(value: object) -> bool:
    return _is_instance(value, "pandas", "DataFrame")


def _instances_in(value: object, module_name: str, class_name: str) -> Iterator[Any]:
    """The value itself, or those in its nested lists, where `np.asarray` looks too."""
    module = sys.modules.get(module_name)
    if module is None:
        return
    wanted = getattr(module, class_name)
    pending: list[Sequence[object]] = [(value,)]
    seen = set()
    while pending:
        items = pending.pop()
        if any(issubclass(kind, (wanted, list, tuple)) for kind in set(map(type, items))):
            for item in items:
                if isinstance(item, wanted):
                    yield item
                elif isinstance(item, list | tuple) and id(item) not in seen:
                    seen.add(id(item))
                    pending.append(item)


def _refuse_masked(value: object) -> None:
    if _is_instance(value, "torch.masked", "MaskedTensor"):
        raise InvalidError(
            "A masked tensor cannot be used, because its mask would be lost. "
            "Pass its .to_tensor(value)."
        )
    if next(_instances_in(value, "numpy.ma", "MaskedArray"), None) is not None:
        raise InvalidError(
            "A masked array cannot be used, because its mask would be lost. "
            "Pass its .filled(value) or its .data."
        )


def _view_numpy(array: NDArray[Any]) -> _native.Array:
    if _dtypes.is_from_ml_dtypes(array.dtype) and not array.dtype.isnative:
        # These cross by name, and a name has no byte order.
        array = array.byteswap().view(array.dtype.newbyteorder())
    text = _dtypes.describe(array.dtype)
    return _native.view(array.ctypes.data, text, array.shape, array.strides, array)


def _view_dlpack(producer: Any) -> _native.Array:
    try:
        tensor = _native.Tensor(producer)
    except TypeError:
        raise InvalidError(
            f"The {type_name(producer)} did not export its data through DLPack as a CPU array."
        ) from None
    if not tensor.address and 0 not in tensor.shape:
        raise InvalidError(f"The {type_name(producer)} exported no memory through DLPack.")
    text = _dlpack.dtype_name(*tensor.type)
    strides = [stride * tensor.type[1] // 8 for stride in tensor.strides]
    return _native.view(tensor.address, text, tensor.shape, strides, tensor)


def _refuse_rounded_integers(value: object, array: NDArray[Any]) -> None:
    """Beside a float, or an integer of the other sign, `np.asarray` makes floats of integers."""
    large = np.abs(array) >= np.float64(2**53)
    if not large.any():
        return
    for given, held in zip(np.asarray(value, object)[large], array[large], strict=True):
        if isinstance(given, int | np.integer) and int(given) != int(held.real):
            raise InvalidError(
                f"The {type_name(value)} holds {given}, which {array.dtype} would round. "
                "Pass a NumPy array of the type that you mean."
            )


def _is_dlpack_producer(value: object) -> bool:
    """NumPy's arrays are too, but DLPack lacks most of their types."""
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)


def _is_on_device(value: Any) -> bool:
    return (
        _is_dlpack_producer(value) and value.__dlpack_device__()[0] not in _dlpack.HOST_DEVICE_TYPES
    )


def view(value: Any) -> _native.Array:
    """The library's view of an array, a tensor, or anything that `np.asarray` takes."""
    _refuse_masked(value)
    if isinstance(value, Mapping):  # np.asarray would make an array of its keys.
        raise WrongTypeError(
            f"Expected one array, not {type_name(value)}. Of several arrays, pass just one."
        )
    for tensor in _instances_in(value, "torch", "Tensor"):
        if tensor.device.type != "cpu":
            raise InvalidError(f"The tensor is on {tensor.device}. It must be on the CPU.")
        _tensors.require_memory(tensor)
    if is_torch_tensor(value):
        return _view_dlpack(_tensors.resolved(value))
    if _is_dlpack_producer(value):
        if _is_on_device(value):
            raise InvalidError(f"The {type_name(value)} is on a device. It must be on the CPU.")
        return _view_dlpack(value)
    try:
        array = np.asarray(value)
    except (RuntimeError, TypeError, ValueError) as error:
        raise InvalidError(f"The {type_name(value)} is not an array: {error}") from None
    if array.dtype.hasobject and array.ndim == 0 and not isinstance(value, np.ndarray):
        raise WrongTypeError(f"Expected an array, a tensor or a path, not {type_name(value)}.")
    if array.dtype.kind in "fc" and not isinstance(value, np.ndarray | np.generic):
        _refuse_rounded_integers(value, array)
    return _view_numpy(array)


def view_or_fetch(value: Any) -> _native.Array:
    """As `view`, but what is on a device is copied to the host by the library that owns it."""
    if is_torch_tensor(value) and value.device.type == "cuda":
        _refuse_masked(value)
        _tensors.require_memory(value)  # To copy freed memory would end CUDA for the process.
    try:
        if is_torch_tensor(value):
            if value.device.type != "cpu":
                value = value.detach().cpu()
        elif _is_on_device(value):
            host = (_dlpack.DEVICE_TYPES["cpu"], 0)
            return _view_dlpack(value.__dlpack__(max_version=(1, 1), dl_device=host, copy=True))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidError(
            f"The {type_name(value)} could not be copied to the CPU: {error}"
        ) from None
    return view(value)


def view_as(array: NDArray[np.void], dtype: _native.DType) -> _native.Array:
    """Void data as what it really is."""
    _refuse_masked(array)
    if array.itemsize != dtype.itemsize:
        raise InvalidError(
            f"The array's elements have {array.itemsize} bytes, but stored_as is {dtype.name}, "
            f"which has {dtype.itemsize}."
        )
    return _native.view(array.ctypes.data, dtype.name, array.shape, array.strides, array)


def check_out(
    array: _native.Array, shape: tuple[int, ...], dtype: str, *, contiguous: bool
) -> None:
    if shape != tuple(array.shape):
        raise InvalidError(f"out has shape {shape}, but the result has {tuple(array.shape)}.")
    if dtype != array.dtype.name:
        raise InvalidError(
            f"out has dtype {dtype}, but the result has {array.dtype.name}. "
            "To convert while loading, pass dtype= as well."
        )
    if not contiguous:
        raise InvalidError("out must be contiguous in C order.")


def _numpy_destination(out: NDArray[Any], array: _native.Array) -> NDArray[np.uint8]:
    name = _native.DType.parse(_dtypes.describe(out.dtype)).name
    check_out(array, out.shape, name, contiguous=out.flags.c_contiguous)
    if not out.flags.writeable:
        raise InvalidError("out is read-only.")
    if out.dtype != out.dtype.newbyteorder("="):
        raise InvalidError(f"out must be in native byte order, but its dtype is {out.dtype}.")
    return np.ndarray(out.nbytes, np.uint8, buffer=out)


def _torch_destination(out: Any, array: _native.Array) -> NDArray[np.uint8]:
    torch = sys.modules["torch"]
    _tensors.require_writable(out)
    name = _dtypes.torch_name(out.dtype)
    check_out(array, tuple(out.shape), name, contiguous=out.is_contiguous())
    # Not view(-1): an axis of length 1 may have any stride, and would keep it.
    as_bytes = out.as_strided((out.numel(),), (1,)).view(torch.uint8)
    flat: NDArray[np.uint8] = _tensors.resolved(as_bytes).numpy()
    return flat


def destination(out: object, array: _native.Array) -> NDArray[np.uint8]:
    """The bytes of an `out` on the host, once it is known to be fit to take `array`."""
    _refuse_masked(out)
    if isinstance(out, np.ndarray):
        return _numpy_destination(out, array)
    if is_torch_tensor(out):
        return _torch_destination(out, array)
    raise WrongTypeError(
        "out must be a NumPy array, a PyTorch tensor or an array on a CUDA or ROCm device, "
        f"not {type_name(out)}."
    )
