"""The names of a PyTorch model's modules and of what they return. PyTorch is not imported."""

import collections
import contextlib
import dataclasses
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from . import _arguments, _dtypes, _memory, _native
from ._errors import InvalidError, WrongTypeError

if TYPE_CHECKING:
    import torch

# PyTorch's name for the model itself is empty.
WHOLE_MODEL = "(model)"
# The name under which the wrapper that `torch.compile` returns keeps the module.
_COMPILED = "_orig_mod"
_PLAIN = (np.ndarray, np.generic, int, float, complex, str)


def require_module(role: str, model: object) -> None:
    if not _memory.is_torch_module(model):
        kind = _arguments.type_name(model)
        raise WrongTypeError(f"{role} must be a torch.nn.Module, not {kind}.")


def _uncompiled_name(name: str) -> str:
    return ".".join(part for part in name.split(".") if part != _COMPILED)


def named_modules(model: "torch.nn.Module") -> Iterator[tuple[str, "torch.nn.Module"]]:
    """As they would be if nothing were compiled."""
    for name, module in model.named_modules():
        if _COMPILED not in dict(module.named_children()):
            yield _uncompiled_name(name) or WHOLE_MODEL, module


def named_parameters(model: "torch.nn.Module") -> Iterator[tuple[str, "torch.Tensor"]]:
    return ((_uncompiled_name(name), one) for name, one in model.named_parameters())


def is_compiled(model: "torch.nn.Module") -> bool:
    return any(
        hasattr(module, _COMPILED) or getattr(module, "_compiled_call_impl", None)
        for module in model.modules()
    )


def uncompiled(model: "torch.nn.Module") -> contextlib.AbstractContextManager[object]:
    """Code that is compiled already would never call the hooks."""
    compiler: Any = getattr(sys.modules["torch"], "compiler", None)
    if hasattr(compiler, "set_stance"):
        return cast("contextlib.AbstractContextManager[object]", compiler.set_stance("force_eager"))
    if is_compiled(model):
        raise InvalidError("A compiled model can be captured only with PyTorch 2.6 or later.")
    return contextlib.nullcontext()


def label(model: "torch.nn.Module", dtype: object = None) -> str:
    """Such as "LlamaForCausalLM, bfloat16 on cpu". By default the type is the commonest."""
    kind = type(next(named_modules(model))[1]).__name__
    if (first := next(model.parameters(), None)) is None:
        return kind
    return (
        f"{kind}, {_dtypes.torch_name(dtype or main_type(model) or first.dtype)} on {first.device}"
    )


def is_wide_float(tensor: Any) -> bool:
    """Narrower floats mean nothing without their scales, so they are never cast."""
    return bool(tensor.is_floating_point() and tensor.element_size() >= 2)


def main_type(model: "torch.nn.Module") -> Any:
    """The type of most of its weights, or None if it has no floats."""
    sizes = collections.Counter[Any]()
    for one in filter(is_wide_float, model.parameters()):
        sizes[one.dtype] += 0 if sys.modules["torch"].nn.parameter.is_lazy(one) else one.numel()
    return sizes.most_common(1)[0][0] if sizes else None


class Calls(collections.Counter[str]):
    def next(self, name: str) -> str:
        """The name itself the first time, and then "NAME#2"."""
        self[name] += 1
        return name if self[name] == 1 else f"{name}#{self[name]}"


def leaves(
    name: str, output: object, is_whole: Callable[[object], bool] | None = None
) -> Iterator[tuple[str, Any]]:
    if isinstance(output, Mapping | list | tuple) and not (is_whole and is_whole(output)):
        for key, item in output.items() if isinstance(output, Mapping) else enumerate(output):
            yield from leaves(f"{name}/{key}", item, is_whole)
    elif dataclasses.is_dataclass(output) and not isinstance(output, type):
        fields = {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
        yield from leaves(name, fields, is_whole)
    elif isinstance(output, types.SimpleNamespace):
        yield from leaves(name, vars(output), is_whole)
    elif output is not None:
        yield name, output


def tensors(name: str, output: object) -> list[tuple[str, Any]]:
    return [leaf for leaf in leaves(name, output) if _memory.is_torch_tensor(leaf[1])]


def _in_place_of_tensors(name: str, output: object, depth: int = 3) -> list[tuple[str, Any]]:
    """For a model that returns none: its plain values, or those in a distribution's attributes."""
    found: list[tuple[str, Any]] = []
    for place, leaf in leaves(name, output):
        if _memory.is_torch_tensor(leaf) or isinstance(leaf, _PLAIN):
            found.append((place, leaf))
        elif depth > 0 and hasattr(leaf, "__dict__"):
            public = {key: item for key, item in vars(leaf).items() if not key.startswith("_")}
            found += _in_place_of_tensors(place, public, depth - 1)
    return found


def outputs(call: str, output: object) -> list[tuple[str, Any]]:
    """What `capture` takes from the result of a module's call."""
    found = tensors(call, output)
    # What follows the last layer shows nowhere else, so two models could differ and pass.
    if call.partition("#")[0] == WHOLE_MODEL and not found and any(leaves(call, output)):
        found = _in_place_of_tensors(call, output)
        if not found:
            raise InvalidError(
                f"Cannot capture the model's output, a {_arguments.type_name(output)}: it has no "
                "tensor or number. Capture a module within the model."
            )
    return found


def as_array(name: str, value: Any) -> _native.Array:
    if getattr(value, "is_nested", False):  # nn.TransformerEncoder makes these of a padded batch.
        value = sys.modules["torch"].nested.to_padded_tensor(value, 0)
    try:
        return _memory.view_or_fetch(value)
    except InvalidError as error:
        raise type(error)(f"Cannot capture {name}. {error}") from None
