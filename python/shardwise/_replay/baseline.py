"""The replay that shows what rounding alone does to each module."""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from .. import _modules
from . import precision
from .arguments import Arguments
from .outputs import Outputs
from .replay import Replay, distance
from .runs import PreciseRun
from .state import RandomState

_FEW_VALUES = 32
_MORE_DRAWS = 5
# A near tie that falls the other way in the port may hold in most draws.
_MORE_DRAWS_FOR_TIES = 15


def _is_discrete(tensor: torch.Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex())


def _is_erratic(value: object, has_ranked: bool) -> bool:
    """Whether one run says too little about its noise, so that the worst of several is taken.

    A right loss would have over three times the error of another in a fifth of all runs. And where
    experts are ranked, a tie may fall one way in the baseline and the other in the port.
    """
    if not isinstance(value, torch.Tensor):
        return False
    return has_ranked or value.numel() < _FEW_VALUES or _is_discrete(value)


def _is_exact(tensor: torch.Tensor, dtype: torch.dtype) -> bool:
    """Whether a narrow type holds an input as it is, so that it brings no noise with it."""
    is_narrow = dtype.itemsize < 4 and tensor.layout == torch.strided
    return is_narrow and bool((tensor.to(dtype) == tensor).all())


def _errors(expected: Outputs, name: str, value: Any) -> float:
    """The sum of their squares or, for integers, their number."""
    right = expected.get(name)
    if not all(isinstance(one, torch.Tensor) for one in (value, right)):
        return 0
    if _is_discrete(value) and value.shape == expected[name].shape:
        return float((value != right).sum())
    return distance({name: value}, expected)


class Baseline(Replay):
    """The reference, with each parameter in the type of the port's, and autocast where that has it.

    Buffers are not cast. RoPE's frequencies in bfloat16 make errors that would excuse real bugs.
    """

    mode_type = precision.Mixed
    mode: precision.Mixed

    def __init__(self, record: PreciseRun, port: Replay) -> None:
        super().__init__(record.model, record, port.dtype)
        self._port = port
        self.within_noise: list[str] = []
        """The outputs of integers that are wrong in the port about as often as here."""
        self._types = {
            id(parameter): theirs.dtype
            for name, module in self.model.named.items()
            if name in port.model.named
            for key, parameter in module._parameters.items()
            if (theirs := port.model.named[name]._parameters.get(key)) is not None
            and _modules.is_wide_float(theirs)
        }
        self._draws = torch.Generator().manual_seed(0)
        # In float64 it would be the precise run over again, with no error at all.
        self._dithers = port.dtype == torch.float64

    def prepare(self) -> None:
        for name, dtype in self._port.autocast.items():
            if (module := self.model.named.get(name)) is not None:
                vars(module)["forward"] = torch.autocast(self.device.type, dtype)(module.forward)

    def weight(self, parameter: torch.Tensor) -> torch.Tensor:
        dtype = self._types.get(id(parameter), self.dtype)
        values = parameter
        if self._dithers:
            coarsest = min([dtype, *self._port.autocast.values()], key=lambda one: one.itemsize)
            values = precision.dithered(parameter, coarsest, self._draws)
        return precision.cast(values, dtype, parameter.device)

    def like(self, tensor: torch.Tensor, ours: torch.Tensor | None) -> torch.Tensor:
        if self._dithers and ours is not None and not _is_exact(tensor, ours.dtype):
            tensor = precision.dithered(tensor, ours.dtype, self._draws)
        return super().like(tensor, ours)

    def replay(
        self, call: str, module: torch.nn.Module, own: Arguments, pairs: dict[str, str]
    ) -> Outputs | None:
        again = functools.partial(super().replay, call, module, own, pairs)
        before, rankings = RandomState([self.device]), self.mode.rankings
        if (outputs := again()) is None:
            return None
        # Some models draw a number that they use only in training.
        if before.has_moved() and self._differs(again(), outputs):
            self.reasons[call] = "the reference's output is random, even in eval mode"
            return None
        expected, actual = self.calls[call].outputs, self._port.outputs.get(call, {})
        errors = functools.partial(_errors, expected)
        has_ranked = self.mode.rankings > rankings
        erratic = [
            name for name, one in outputs.items() if name in actual and _is_erratic(one, has_ranked)
        ]
        for _ in range(_MORE_DRAWS_FOR_TIES if has_ranked else _MORE_DRAWS):
            # More draws matter only while the port's RMS error is over twice the worst so far.
            if all(
                errors(name, actual[name]) <= 4 * errors(name, outputs[name]) for name in erratic
            ):
                break
            with self._dithering():
                drawn = again() or {}
            for name in drawn.keys() & erratic:
                outputs[name] = max(outputs[name], drawn[name], key=functools.partial(errors, name))
        for name in erratic:
            is_close = 0 < errors(name, actual[name]) <= 4 * errors(name, outputs[name])
            if is_close and _is_discrete(outputs[name]):
                self.within_noise.append(name)
        return outputs

    def _differs(self, second: Outputs | None, first: Mapping[str, Any]) -> bool:
        """By more than two ditherings would."""
        if second is None:
            return True
        tensors = {name: one for name, one in first.items() if isinstance(one, torch.Tensor)}
        size = distance({name: torch.zeros_like(one) for name, one in tensors.items()}, tensors)
        return distance(second, tensors) > (1e-20 * size if math.isfinite(size) else 0)

    @contextlib.contextmanager
    def _dithering(self) -> Iterator[None]:
        before, self._dithers = self._dithers, True
        self.mode.tie_breaks = self._draws
        self._weights.clear()
        try:
            yield
        finally:
            self._dithers, self.mode.tie_breaks = before, None
