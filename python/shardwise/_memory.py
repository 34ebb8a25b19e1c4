"""The caller's own arrays and tensors, as arrays that the library can read."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from . import _dlpack, _dtypes, _native
from ._arguments import type_name
from ._errors import InvalidError, WrongTypeError


def _refuse_subclass(tensor: Any) -> None:
    torch = sys.modules["torch"]
    if torch.nn.parameter.is_lazy(tensor):
        raise InvalidError(f"The {type_name(tensor)} has no values yet. Run its module once first.")
    # A subclass that takes over the operators decides for itself what its values are.
    if type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return
    if hasattr(tensor, "full_tensor") and hasattr(tensor, "to_local"):
        raise InvalidError(
            f"A {type_name(tensor)} is spread over ranks. Pass its .to_local() for this rank's "
            "part or, to read all of it, call its .full_tensor() on every rank."
        )
    raise InvalidError(
        f"A {type_name(tensor)} does not keep its values in memory as a plain tensor does. "
        "Pass a plain torch.Tensor."
    )


def _refuse_layout(tensor: Any) -> None:
    if tensor.is_nested:
        kind, remedy = "nested", "torch.nested.to_padded_tensor(tensor, value)"
    elif tensor.is_quantized:
        kind, remedy = "quantized", "its .dequantize()"
    elif str(tensor.layout) != "torch.strided":
        kind, remedy = f"laid out as {tensor.layout}", "its .to_dense()"
    else:
        return
    raise InvalidError(f"The tensor is {kind}. It must be a dense one, such as {remedy}.")


def _stored_bytes(tensor: Any) -> int:
    try:
        storage = tensor.untyped_storage()
        return storage.nbytes() if storage.device == tensor.device and storage.data_ptr() else 0
    except RuntimeError:  # It has no storage at all.
        return 0


def require_memory(tensor: Any) -> None:
    """Refuses a tensor whose values are not the bytes at its address.

    Many have a shape, a type and even an address, with no memory behind them. PyTorch exports them
    through DLPack all the same.
    """
    if not tensor.is_nested:  # For these, of whatever class, there is better advice.
        _refuse_subclass(tensor)
    _refuse_layout(tensor)
    if not tensor.numel():
        return
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    last = tensor.storage_offset() + sum((size - 1) * stride for size, stride in axes)
    if _stored_bytes(tensor) < (last + 1) * tensor.element_size():
        raise InvalidError(
            f"The {type_name(tensor)} of shape {tuple(tensor.shape)} has no storage for its "
            "values. It may have been freed, as FSDP does, or be a stand-in, as in torch.vmap."
        )


def resolved(tensor: Any) -> Any:
    """A tensor that `require_memory` has passed, without the flags that DLPack cannot carry."""
    plain = tensor.detach().resolve_conj().resolve_neg()
    require_memory(plain)  # Under a mode such as FakeTensorMode, even that gives a stand-in.
    return plain


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...
    def __dlpack_device__(self) -> tuple[Any, int]: ...


def is_instance(value: object, module_name: str, class_name: str) -> bool:
    """Without importing the module: if nobody has, the value cannot be one of its."""
    module = sys.modules.get(module_name)
    return module is not None and isinstance(value, getattr(module, class_name))


def is_torch_tensor(value: object) -> bool:
    return is_instance(value, "torch", "Tensor")


def is_torch_module(value: object) -> bool:
    return is_instance(value, "torch.nn", "Module")


def is_array_like(value: object) -> bool:
    protocols = ("__array__", "__array_interface__", "__dlpack__")
    return any(hasattr(value, protocol) for protocol in protocols)


def is_mapping(value: object) -> bool:
    """As `dict()` sees it. A Zarr group, for one, is no `Mapping`."""
    if isinstance(value, Mapping):
        return True
    return hasattr(value, "keys") and hasattr(value, "__getitem__") and not is_array_like(value)


def is_data_frame(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame")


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


def refuse_masked(value: object) -> None:
    if is_instance(value, "torch.masked", "MaskedTensor"):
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


def _view_torch(tensor: Any) -> _native.Array:
    name = _dtypes.torch_name(tensor.dtype)
    if name not in _dtypes.BITS_AS_RECORDS:
        return _view_dlpack(tensor)
    # DLPack has no code for most of these, so they cross as integers.
    return _view_dlpack(
        tensor.view(getattr(sys.modules["torch"], f"int{8 * tensor.itemsize}")), name
    )


def _view_dlpack(producer: Any, real_type: str | None = None) -> _native.Array:
    try:
        tensor = _native.Tensor(producer)
    except TypeError:
        raise InvalidError(
            f"The {type_name(producer)} did not export its data through DLPack as a CPU array."
        ) from None
    if not tensor.address and 0 not in tensor.shape:
        raise InvalidError(f"The {type_name(producer)} exported no memory through DLPack.")
    text = real_type or _dlpack.dtype_name(*tensor.type)
    strides = [stride * tensor.type[1] * tensor.type[2] // 8 for stride in tensor.strides]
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
    refuse_masked(value)
    if is_mapping(value):  # np.asarray would make an array of its keys.
        raise WrongTypeError(
            f"Expected one array, not {type_name(value)}. Of several arrays, pass just one."
        )
    for tensor in _instances_in(value, "torch", "Tensor"):
        if tensor.device.type != "cpu":
            raise InvalidError(f"The tensor is on {tensor.device}. It must be on the CPU.")
        require_memory(tensor)
    if is_torch_tensor(value):
        return _view_torch(resolved(value))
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
        refuse_masked(value)
        require_memory(value)  # To copy freed memory would end CUDA for the process.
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
    refuse_masked(array)
    if array.itemsize != dtype.itemsize:
        raise InvalidError(
            f"The array's elements have {array.itemsize} bytes, but stored_as is {dtype.name}, "
            f"which has {dtype.itemsize}."
        )
    return _native.view(array.ctypes.data, dtype.name, array.shape, array.strides, array)
