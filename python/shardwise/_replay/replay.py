"""Calls each module on the inputs that the reference's had."""

import contextlib
import math
from collections.abc import Iterator

import torch

from .._errors import InvalidError
from . import precision
from .arguments import Arguments, partners, readings
from .outputs import Outputs, named_outputs
from .runs import Model, PreciseRun, Run
from .state import Copier, borrowed


def _on_host(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().to("cpu", copy=True)


def distance(outputs: Outputs, expected: Outputs) -> float:
    """Only to choose among a few results. The verdict is `compare`'s."""
    total = 0.0
    for name in outputs.keys() & expected.keys():
        one, other = outputs[name], expected[name]
        if isinstance(one, torch.Tensor) and isinstance(other, torch.Tensor):
            if one.shape != other.shape:
                return math.inf
            wide = torch.promote_types(other.dtype, torch.float64)
            errors = torch.where(one == other, 0, one.to(wide) - other.to(wide))
            total += float(errors.abs().square().sum())
    return math.inf if math.isnan(total) else total


class Replay(Run):
    """The port. `outputs` are in the order in which calls ended, so the innermost come first."""

    def __init__(self, model: Model, record: PreciseRun, dtype: torch.dtype) -> None:
        super().__init__(model)
        self.calls, self.dtype = record.calls, dtype
        self.outputs: dict[str, Outputs] = {}
        self.reasons: dict[str, str] = {}
        """Why a call could not be replayed."""
        self.autocast: dict[str, torch.dtype] = {}
        self._waiting: dict[str, Outputs] = {}

    def enter(self, name: str, call: str, module: torch.nn.Module, arguments: Arguments) -> None:
        if dtype := precision.autocast_type(self.device):
            self.autocast[name] = dtype
        if call not in self.calls:
            return
        pairs = partners(arguments, self.calls[call].arguments)
        if pairs is None:
            self.reasons[call] = "the two modules take tensors that differ in number or shape"
        elif (outputs := self.replay(call, module, arguments, pairs)) is not None:
            self._waiting[call] = outputs

    def leave(self, call: str, output: object) -> None:
        if call in self._waiting:
            self.outputs[call] = self._waiting.pop(call)
        elif call not in self.calls:
            self.outputs[call] = named_outputs(call, output, _on_host)

    def replay(
        self, call: str, module: torch.nn.Module, own: Arguments, pairs: dict[str, str]
    ) -> Outputs | None:
        results, failure = [], None
        for arguments in readings(own, self.calls[call].arguments, pairs, self.like):
            try:
                with self._aside(module):
                    output = arguments.give_to(module)
                    results.append(self._named(call, named_outputs(call, output, _on_host)))
            except (InvalidError, MemoryError, torch.OutOfMemoryError):
                raise
            except Exception as error:
                failure = failure or f"{type(error).__name__}: {error}".splitlines()[0]
        if not results:
            self.reasons[call] = f"it does not take the reference's inputs ({failure})"
            return None
        if len(results) > 1:
            results.sort(key=lambda outputs: distance(outputs, self.calls[call].outputs))
        return results[0]

    def like(self, tensor: torch.Tensor, ours: torch.Tensor | None) -> torch.Tensor:
        if ours is None:
            return precision.cast(tensor, self.dtype, self.device)
        if tensor.is_complex() and ours.is_complex():
            return tensor.to(ours.device, ours.dtype, copy=True)
        return precision.cast(tensor, ours.dtype, ours.device)

    def _named(self, call: str, outputs: Outputs) -> Outputs:
        """One model may return a tuple where the other returns a dict."""
        expected = self.calls[call].outputs
        if not outputs.keys().isdisjoint(expected):
            return outputs
        names = [*expected, *list(outputs)[len(expected) :]]
        return dict(zip(names, outputs.values(), strict=False))

    @contextlib.contextmanager
    def _aside(self, module: torch.nn.Module) -> Iterator[None]:
        """The run goes on afterwards as if the module had not been called."""
        self.is_watching = False
        try:
            with borrowed(module, Copier(torch.clone)):
                yield
        finally:
            self.is_watching = True
