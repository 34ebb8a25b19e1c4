"""Runs a model at another precision than it was written for."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from .._modules import is_wide_float, tensors
from .state import Convert, Copier

_RANKINGS = frozenset({"topk", "argmax", "argmin", "argsort", "sort"})
_TO_NUMPY = (torch.Tensor.numpy, torch.Tensor.__array__)


def cast(tensor: torch.Tensor, dtype: torch.dtype, device: torch.device | str) -> torch.Tensor:
    """A copy. Only floats change their type, and a mask's most negative value stays finite."""
    tensor = tensor.detach()
    if not is_wide_float(tensor):
        return tensor.to(device, copy=True)
    result = tensor.to(dtype, copy=True)
    least = torch.finfo(dtype).min
    if least > torch.finfo(tensor.dtype).min and _goes_down_to(tensor, least):
        result.masked_fill_(tensor.isfinite() & (tensor < least), least)
    return result.to(device)


def _goes_down_to(tensor: torch.Tensor, value: float) -> bool:
    is_dense = tensor.layout == torch.strided and not tensor.is_nested
    return is_dense and tensor.numel() > 0 and not tensor.min() > value


def with_infinite_masks(value: Any) -> Any:
    """A type's most negative value stands for minus infinity, and differs from type to type."""
    if not isinstance(value, torch.Tensor) or not is_wide_float(value):
        return value
    least = 0.99 * max(torch.finfo(value.dtype).min, torch.finfo(torch.bfloat16).min)
    return value.masked_fill(value <= least, -torch.inf) if _goes_down_to(value, least) else value


def dithered(tensor: torch.Tensor, dtype: torch.dtype, draws: torch.Generator) -> torch.Tensor:
    """Moved by under a step of `dtype`, so that it and all that follows from it round anew."""
    if not is_wide_float(tensor) or tensor.layout != torch.strided:
        return tensor
    shares = torch.rand(tensor.shape[-1:], generator=draws, dtype=torch.float64, device="cpu")
    factors = 1 + 1.5 * torch.finfo(dtype).eps * (shares - 0.5)
    return tensor * factors.to(tensor.device, torch.float32 if dtype.itemsize < 4 else None)


def autocast_type(device: torch.device) -> torch.dtype | None:
    if torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type):
        return torch.get_autocast_dtype(device.type)
    return None


def without_autocast(device: torch.device) -> Any:
    return (
        torch.autocast(device.type, enabled=False)
        if autocast_type(device)
        else contextlib.nullcontext()
    )


class Unchanged(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """For the port. Any mode turns off `nn.Transformer`'s fused path, which zeroes the padding."""

    is_paused = False

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        before, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = before

    def __torch_function__(
        self, function: Any, _types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        if self.is_paused:
            return function(*args, **(kwargs or {}))
        return self.call(function, args, kwargs or {})

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return function(*args, **kwargs)


def _float_types(values: object) -> list[torch.dtype]:
    return [one.dtype for _, one in tensors("", values) if is_wide_float(one)]


def _with_floats(values: Any, convert: Convert) -> Any:
    return Copier(lambda one: convert(one) if is_wide_float(one) else one)(values)


def _is_in_place(function: Any, kwargs: dict[str, Any]) -> bool:
    name = getattr(function, "__name__", "")
    return "out" in kwargs or name == "__setitem__" or (name[-1:] == "_" and name[-2:] != "__")


class Mixed(Unchanged):
    """Buffers keep their types. One is cast only for an operation that refuses mixed floats."""

    choose: Any = min
    rankings = 0
    """How many operations have ranked floats, whose result the least rounding can overturn."""
    tie_breaks: torch.Generator | None = None
    """If set, what is ranked is dithered first, so that near ties fall either way."""

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if getattr(function, "__name__", "") in _RANKINGS and _float_types(args):
            self.rankings += 1
            if (draws := self.tie_breaks) is not None:
                args = _with_floats(args, lambda one: dithered(one, one.dtype, draws).to(one.dtype))
        if function in _TO_NUMPY and args[0].dtype == torch.bfloat16:  # NumPy has no such type.
            args = args[0].float(), *args[1:]
        try:
            return function(*args, **kwargs)
        except (RuntimeError, ValueError):
            found = _float_types((kwargs.get("out"), args, kwargs))
            if len(set(found)) < 2:
                raise
        is_in_place = _is_in_place(function, kwargs)
        dtype = found[0] if is_in_place else self.choose(found, key=lambda one: one.itemsize)
        args, kwargs = _with_floats((args, kwargs), lambda one: one.to(dtype))
        return function(*args, **kwargs)


class Widened(Mixed):
    """Where a model asks for float32, as norms and softmax do, it gets float64.

    Otherwise the precise run would share those roundings with a float32 baseline, and hide them.
    """

    choose = max

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        wide_function, wide_args, wide_kwargs = function, args, kwargs
        if function is torch.Tensor.float:
            wide_function = torch.Tensor.double
        elif function is not torch.Tensor.view:
            wide_args = [torch.float64 if one is torch.float32 else one for one in args]
            if kwargs.get("dtype") is torch.float32:
                wide_kwargs = {**kwargs, "dtype": torch.float64}
        try:
            return super().call(wide_function, wide_args, wide_kwargs)
        except RuntimeError:
            if _is_in_place(function, kwargs) or torch.float64 not in _float_types((args, kwargs)):
                raise
        # Some kernels have no float64, such as the grouped product of a mixture of experts.
        draws = torch.Generator().manual_seed(1)
        args, kwargs = _with_floats(
            (args, kwargs), lambda one: dithered(one, torch.float32, draws).float()
        )
        return _with_floats(function(*args, **kwargs), torch.Tensor.double)
