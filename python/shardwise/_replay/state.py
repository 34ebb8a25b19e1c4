"""Runs a model on copies of all that a call could change, so that the model stays as it was."""

import collections
import contextlib
import copy
import functools
import random
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

Convert = Callable[[torch.Tensor], torch.Tensor]

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.device})
# What every module has, such as its hooks. It is changed only by those who own the module.
_MACHINERY = frozenset(vars(torch.nn.Module())) - {"_buffers"}


def is_atom(value: object) -> bool:
    return type(value) in _ATOMS


def _shallow(value: Any) -> Any:
    return value.copy() if isinstance(value, dict | set) else value


def _is_shared(value: Any) -> bool:
    if isinstance(value, torch.nn.Module):  # A module that is being run has copies already.
        return isinstance(vars(value).get("_parameters"), Parameters)
    if isinstance(value, types.FunctionType):
        is_compiled = value.__globals__.get("__name__", "").startswith("torch._dynamo")
        return is_compiled or not value.__closure__
    if callable(value) and type(value).__module__.partition(".")[0] == "torch":
        return True  # An operator, or a part of the compiler.
    # To drop a copy of something with a finaliser might close the original's file.
    return isinstance(value, type | types.ModuleType) or hasattr(value, "__del__")


class Copier:
    """As `deepcopy`, but tensors go through `convert`, and what functions enclose is copied too."""

    def __init__(self, convert: Convert) -> None:
        self._convert = convert
        # Each original is held too, so that no other object takes its id.
        self._copies: dict[int, tuple[object, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if is_atom(value):
            return value
        if id(value) not in self._copies:
            self.put(value, self._copy(value))
        return self._copies[id(value)][1]

    def put(self, original: object, replacement: object) -> None:
        self._copies[id(original)] = original, replacement

    def _copy(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self._convert(value)
        if isinstance(value, np.ndarray):
            return value.copy()
        if isinstance(value, torch.Generator):
            return torch.Generator(value.device).set_state(value.get_state())
        if isinstance(value, tuple):
            items = [self(item) for item in value]
            return value._make(items) if hasattr(value, "_make") else type(value)(items)
        if _is_shared(value):
            return value
        if isinstance(value, np.random.Generator | np.random.RandomState | torch.jit.ScriptModule):
            return copy.deepcopy(value)
        if isinstance(value, torch.nn.Module):
            return self._module(value)
        if isinstance(value, types.FunctionType):
            return self._closure(value)
        if isinstance(value, types.MethodType):
            return types.MethodType(self(value.__func__), self(value.__self__))
        if type(value) is functools.partial:
            partial = functools.partial(self(value.func), *self(value.args), **self(value.keywords))
            vars(partial).update(vars(value))
            return partial
        try:
            twin = copy.copy(value)
        except Exception:  # Such as a lock.
            return value
        if twin is not value:
            self.put(value, twin)
            self._fill(twin)
        return twin

    def _module(self, module: torch.nn.Module) -> torch.nn.Module:
        twin = object.__new__(type(module))
        self.put(module, twin)
        vars(twin).update(self.attributes(module))
        vars(twin).update({name: self(vars(module)[name]) for name in ("_parameters", "_modules")})
        return twin

    def _closure(self, function: Any) -> Any:
        new = [cell for cell in function.__closure__ if id(cell) not in self._copies]
        for cell in new:
            self.put(cell, types.CellType())
        cells = tuple(map(self, function.__closure__))
        twin = types.FunctionType(
            function.__code__, function.__globals__, function.__name__, function.__defaults__, cells
        )
        twin.__kwdefaults__ = function.__kwdefaults__
        vars(twin).update(vars(function))
        self.put(function, twin)
        for cell in new:
            with contextlib.suppress(ValueError):  # It is empty.
                self(cell).cell_contents = self(cell.cell_contents)
        return twin

    def attributes(self, module: torch.nn.Module) -> dict[str, Any]:
        """Copies of its attributes and buffers, and new lists of its hooks, weights and modules."""
        return {
            name: _shallow(value) if name in _MACHINERY else self(value)
            for name, value in vars(module).items()
        }

    def _fill(self, twin: Any) -> None:
        if isinstance(twin, dict | list | collections.deque):
            for key, item in list(twin.items() if isinstance(twin, dict) else enumerate(twin)):
                if not is_atom(item):
                    twin[key] = self(item)
        if isinstance(attributes := getattr(twin, "__dict__", None), dict):
            attributes.update({name: self(item) for name, item in attributes.items()})
        for kind in type(twin).__mro__:
            for slot in vars(kind).values() if "__slots__" in vars(kind) else ():
                if isinstance(slot, types.MemberDescriptorType):
                    with contextlib.suppress(AttributeError):
                        slot.__set__(twin, self(slot.__get__(twin)))


@contextlib.contextmanager
def borrowed(model: torch.nn.Module, copier: Copier) -> Iterator[None]:
    """Each module has copies of its attributes, buffers and hooks until the block ends."""
    originals = [(vars(module), dict(vars(module))) for module in model.modules()]
    for module in model.modules():
        copier.put(module, module)
    try:
        for module in model.modules():
            vars(module).update(copier.attributes(module))
        yield
    finally:
        for attributes, original in originals:
            attributes.clear()
            attributes.update(original)


class Parameters(dict[str, Any]):
    """A module's parameters, each converted as it is asked for. No model is ever held twice."""

    def __init__(self, parameters: dict[str, Any], convert: Convert) -> None:
        super().__init__(dict.items(parameters))
        self._convert = convert

    def __getitem__(self, name: str) -> Any:
        parameter = super().__getitem__(name)
        return None if parameter is None else self._convert(parameter)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def items(self) -> Any:
        return ((name, self[name]) for name in list(self))

    def values(self) -> Any:
        return (self[name] for name in list(self))

    def copy(self) -> "Parameters":
        return Parameters(self, self._convert)


class RandomState:
    """That of Python, of NumPy, and of PyTorch on the CPU and on these devices."""

    def __init__(self, devices: Iterable[torch.device]) -> None:
        self._python, self._numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
        self._cpu = torch.get_rng_state()
        self._others = {
            device: getattr(torch, device.type).get_rng_state(device)
            for device in devices
            if hasattr(getattr(torch, device.type, None), "get_rng_state")
        }

    def restore(self) -> None:
        random.setstate(self._python)
        np.random.set_state(self._numpy)  # noqa: NPY002
        torch.set_rng_state(self._cpu)
        for device, state in self._others.items():
            getattr(torch, device.type).set_rng_state(state, device)

    def has_moved(self) -> bool:
        now = RandomState(self._others)
        return not (
            now._python == self._python
            and all(map(np.array_equal, now._numpy, self._numpy))
            and torch.equal(now._cpu, self._cpu)
            and all(map(torch.equal, now._others.values(), self._others.values()))
        )
