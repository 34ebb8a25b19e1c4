"""Runs a model on copies of all that a call could change, so that the model stays as it was."""

import collections
import contextlib
import copy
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


class Copier:
    """As `deepcopy`, but tensors go through `convert`, and modules and functions are shared."""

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
        # To drop a copy of something with a finaliser might close the original's file.
        if callable(value) or isinstance(value, types.ModuleType) or hasattr(value, "__del__"):
            return value
        try:
            twin = copy.copy(value)
        except Exception:  # Such as a lock.
            return value
        if twin is not value:
            self.put(value, twin)
            self._fill(twin)
        return twin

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
    try:
        for attributes, original in originals:
            for name, value in original.items():
                if name not in _MACHINERY:
                    attributes[name] = copier(value)
                elif isinstance(value, dict | set):
                    attributes[name] = value.copy()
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
