"""`capture`: what each layer of a PyTorch model puts out, in the form that `compare` takes."""

import collections
import contextlib
import dataclasses
import functools
import sys
import types
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from . import _arguments, _memory, _rows
from ._errors import InvalidError, WrongTypeError

if TYPE_CHECKING:
    import torch

# PyTorch's name for the model itself is empty.
_WHOLE_MODEL = "(model)"
# The name under which the wrapper that `torch.compile` returns keeps the module.
_COMPILED = "_orig_mod"
_PLAIN = (np.ndarray, np.generic, int, float, complex, str)


def _named_modules(model: "torch.nn.Module") -> Iterator[tuple[str, "torch.nn.Module"]]:
    """As they would be if nothing were compiled."""
    for name, module in model.named_modules():
        if _COMPILED not in dict(module.named_children()):
            parts = (part for part in name.split(".") if part != _COMPILED)
            yield ".".join(parts) or _WHOLE_MODEL, module


def _uncompiled(model: "torch.nn.Module") -> contextlib.AbstractContextManager[object]:
    """Code that is compiled already would never call the hooks."""
    compiler: Any = getattr(sys.modules["torch"], "compiler", None)
    if hasattr(compiler, "set_stance"):
        return cast("contextlib.AbstractContextManager[object]", compiler.set_stance("force_eager"))
    for module in model.modules():
        if hasattr(module, _COMPILED) or getattr(module, "_compiled_call_impl", None):
            raise InvalidError("A compiled model can be captured only with PyTorch 2.6 or later.")
    return contextlib.nullcontext()


def _leaves(name: str, output: object) -> Iterator[tuple[str, Any]]:
    if isinstance(output, Mapping | list | tuple):
        for key, item in output.items() if isinstance(output, Mapping) else enumerate(output):
            yield from _leaves(f"{name}/{key}", item)
    elif dataclasses.is_dataclass(output):
        fields = dataclasses.fields(output)
        yield from _leaves(name, {field.name: getattr(output, field.name) for field in fields})
    elif isinstance(output, types.SimpleNamespace):
        yield from _leaves(name, vars(output))
    elif output is not None:
        yield name, output


def _tensors(name: str, output: object) -> list[tuple[str, Any]]:
    return [leaf for leaf in _leaves(name, output) if _memory.is_torch_tensor(leaf[1])]


def _in_place_of_tensors(name: str, output: object, depth: int = 3) -> list[tuple[str, Any]]:
    """For a model that returns none: its plain values, or those in a distribution's attributes."""
    found: list[tuple[str, Any]] = []
    for place, leaf in _leaves(name, output):
        if _memory.is_torch_tensor(leaf) or isinstance(leaf, _PLAIN):
            found.append((place, leaf))
        elif depth > 0 and hasattr(leaf, "__dict__"):
            public = {key: item for key, item in vars(leaf).items() if not key.startswith("_")}
            found += _in_place_of_tensors(place, public, depth - 1)
    return found


def _copy(name: str, value: Any) -> NDArray[Any]:
    if getattr(value, "is_nested", False):  # nn.TransformerEncoder makes these of a padded batch.
        value = sys.modules["torch"].nested.to_padded_tensor(value, 0)
    try:
        return _rows.read_widened(_memory.view_or_fetch(value))
    except InvalidError as error:
        raise type(error)(f"Cannot capture the output of {name}. {error}") from None


@contextlib.contextmanager
def capture(model: "torch.nn.Module") -> Iterator[dict[str, NDArray[Any]]]:
    """Gives a dict that takes a copy of each module's output while the block runs.

        with shardwise.capture(model) as outputs:
            model(batch)

    The entries are in the order in which the modules finish, so the first that `compare` finds to
    differ is where two runs diverge. They are NumPy arrays, with bfloat16 and float8 widened
    exactly to float32. A module's second call is named "NAME#2", and a tensor within a tuple, a
    dict or a dataclass "NAME/0" or "NAME/KEY". The model itself is "(model)".

    Within the block, whatever `torch.compile` made runs uncompiled, under the uncompiled names.
    """
    if not _memory.is_torch_module(model):
        raise WrongTypeError(f"model must be a torch.nn.Module, not {_arguments.type_name(model)}.")
    outputs: dict[str, NDArray[Any]] = {}
    calls = collections.Counter[str]()

    def keep(module_name: str, _module: object, _inputs: object, output: object) -> None:
        calls[module_name] += 1
        call = module_name if calls[module_name] == 1 else f"{module_name}#{calls[module_name]}"
        found = _tensors(call, output)
        # What follows the last layer shows nowhere else, so two models could differ and pass.
        if module_name == _WHOLE_MODEL and not found and any(_leaves(call, output)):
            found = _in_place_of_tensors(call, output)
            if not found:
                kind = _arguments.type_name(output)
                raise InvalidError(
                    f"Cannot capture the model's output, a {kind}: it has no tensor or number. "
                    "Capture a module within the model."
                )
        # Copied at once: a later layer that works in place would put its fault on this one.
        outputs.update({name: _copy(name, value) for name, value in found})

    with contextlib.ExitStack() as hooks:
        hooks.enter_context(_uncompiled(model))
        for name, module in _named_modules(model):
            hook = module.register_forward_hook(functools.partial(keep, name))
            hooks.callback(hook.remove)
        yield outputs
    if not calls:
        raise InvalidError(
            "No module of the model was called in the block, so nothing was captured. "
            "Call it as model(x): model.forward(x) and a copy of the model are not seen."
        )
