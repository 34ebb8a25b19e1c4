"""A run that leaves the model as it was, and the one that records the reference's calls."""

import contextlib
import dataclasses
import functools
from typing import Any

import torch

from .. import _modules
from . import precision
from .arguments import Arguments, is_object
from .outputs import Outputs, named_outputs
from .state import Copier, Parameters, RandomState, borrowed


@dataclasses.dataclass
class Model:
    module: torch.nn.Module
    named: dict[str, torch.nn.Module]
    """Under the reference's names."""
    chosen: set[str]
    """The names of those to compare."""
    devices: list[torch.device]
    """Its inputs go to the first."""


@dataclasses.dataclass
class Call:
    arguments: Arguments
    outputs: Outputs = dataclasses.field(default_factory=dict)


class Run:
    """The model in eval mode, without gradients, with `enter` and `leave` around each module."""

    mode_type = precision.Unchanged

    def __init__(self, model: Model) -> None:
        self.model, self.device = model, model.devices[0]
        self.mode = self.mode_type()
        self.is_watching = True
        self._calls = _modules.Calls()
        self._open: dict[str, list[str]] = {}
        self._registered = set(map(id, model.module.parameters()))
        self._weights: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def weight(self, parameter: torch.Tensor) -> torch.Tensor:
        return parameter.detach().clone()

    def buffer(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach().clone()

    def prepare(self) -> None:
        """May change the modules, which are put back."""

    def enter(self, name: str, call: str, module: torch.nn.Module, arguments: Arguments) -> None:
        """Before each call of a module."""

    def leave(self, call: str, output: object) -> None:
        """After each call of a module that was chosen."""

    def run(self, args: Any, kwargs: Any, dtype: torch.dtype | None = None) -> None:
        """Floats keep their types, unless there is a `dtype`."""
        root = self.model.module
        with contextlib.ExitStack() as stack:
            stack.callback(RandomState(self.model.devices).restore)
            stack.enter_context(_modules.uncompiled(root))
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.no_grad())
            stack.enter_context(borrowed(root, Copier(self._attribute)))
            for module in root.modules():
                # Not by `eval()`, which some modules override to change their weights.
                vars(module)["training"] = False
                vars(module)["_parameters"] = Parameters(module._parameters, self._parameter)
            self.prepare()
            for name, module in self.model.named.items():
                before, after = (
                    functools.partial(one, name) for one in (self._before, self._after)
                )
                module.register_forward_pre_hook(before, prepend=True, with_kwargs=True)
                module.register_forward_hook(after)
            copier = Copier(lambda one: precision.cast(one, dtype or one.dtype, self.device))
            args, kwargs = copier((tuple(args), dict(kwargs)))
            with self.mode:
                root(*args, **kwargs)

    def _attribute(self, tensor: torch.Tensor) -> torch.Tensor:
        is_weight = id(tensor) in self._registered  # An RNN lists its own a second time.
        return self._parameter(tensor) if is_weight else self.buffer(tensor)

    def _parameter(self, parameter: torch.Tensor) -> torch.Tensor:
        """A copy, since a call may change a weight, as an embedding with `max_norm` does."""
        if id(parameter) not in self._weights:
            with self.mode.paused():
                copy = self._copy_of(parameter)
            self._weights[id(parameter)] = parameter, copy
        return self._weights[id(parameter)][1]

    def _copy_of(self, parameter: torch.Tensor) -> torch.Tensor:
        kind = type(parameter)
        if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            return parameter.detach().clone()  # Quantized, say. Only its class knows its values.
        with torch._C.DisableTorchFunctionSubclass():
            copy = torch.Tensor._make_subclass(kind, self.weight(parameter))
        vars(copy).update(vars(parameter))
        return copy

    def _before(self, name: str, module: torch.nn.Module, args: Any, kwargs: Any) -> None:
        if self.is_watching:
            call = self._calls.next(name)
            self._open.setdefault(name, []).append(call)
            self.enter(name, call, module, Arguments.of(module, args, kwargs))

    def _after(self, name: str, _module: object, _args: object, output: object) -> None:
        self._weights.clear()
        if self.is_watching:
            call = self._open[name].pop()
            if name in self.model.chosen:
                self.leave(call, output)


def _are_equal(one: torch.Tensor, other: torch.Tensor) -> bool:
    are_alike = one.dtype == other.dtype and one.layout == other.layout == torch.strided
    return bool(are_alike and one.equal(other))


class PreciseRun(Run):
    """The reference in float64. `calls` are in the order in which they began."""

    mode_type = precision.Widened

    def __init__(self, model: Model, kept_as: torch.dtype) -> None:
        super().__init__(model)
        self.calls: dict[str, Call] = {}
        self._kept_as = kept_as
        self._kept: dict[int, torch.Tensor] = {}

    def weight(self, parameter: torch.Tensor) -> torch.Tensor:
        return precision.cast(parameter, torch.float64, parameter.device)

    def buffer(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.weight(tensor)

    def enter(self, name: str, call: str, module: torch.nn.Module, arguments: Arguments) -> None:
        if name in self.model.chosen:
            copier = Copier(self._keep)
            for value in filter(is_object, arguments.places().values()):
                copier.put(value, object())
            self.calls[call] = Call(arguments.copied(copier))

    def leave(self, call: str, output: object) -> None:
        with self.mode.paused():
            self.calls[call].outputs = named_outputs(call, output, self._keep)

    def _keep(self, tensor: torch.Tensor) -> torch.Tensor:
        """One copy serves all the modules that a tensor passes through, until it is changed."""
        with self.mode.paused():
            copy = precision.cast(tensor, self._kept_as, "cpu")
            old = self._kept.get(id(tensor))
            if old is None or not _are_equal(old, copy):
                self._kept[id(tensor)] = copy
        return self._kept[id(tensor)]
