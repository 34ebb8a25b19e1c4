"""Puts the arguments that a module of the reference was given to the port's module."""

import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any

import torch

from .._modules import is_wide_float, leaves
from .state import Copier, is_atom

# Additive masks are written with anything from this to minus infinity.
_MASKED = -9_000


@dataclasses.dataclass
class Arguments:
    """By name, so that it does not matter which of them a caller passes by position."""

    values: dict[str, Any]
    positional: int

    @classmethod
    def of(cls, module: torch.nn.Module, args: Any, kwargs: dict[str, Any]) -> "Arguments":
        try:
            parameters = list(inspect.signature(module.forward).parameters.values())
        except ValueError:  # It is built in.
            parameters = []
        names = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
        names += map(str, range(len(names), len(args)))
        return cls({**dict(zip(names, args, strict=False)), **kwargs}, len(args))

    def give_to(self, module: torch.nn.Module) -> Any:
        items = list(self.values.items())
        args = [value for _, value in items[: self.positional]]
        return module(*args, **dict(items[self.positional :]))

    def places(self) -> dict[str, Any]:
        return dict(leaves("", self.values))

    def copied(self, copier: Copier) -> "Arguments":
        return Arguments(copier(self.values), self.positional)


def is_object(value: object) -> bool:
    """Such as a cache. Only the model that made it knows what it holds, so each keeps its own."""
    return not is_atom(value) and not isinstance(value, torch.Tensor)


def _is_float(value: object) -> bool:
    return isinstance(value, torch.Tensor) and (is_wide_float(value) or value.is_complex())


def _is_data(value: Any) -> bool:
    """A tensor that carries rounding errors, as masks and indices do not."""
    if not _is_float(value):
        return False
    if value.is_complex() or value.layout != torch.strided:
        return True
    return value.numel() > 0 and bool(value.max() > 0 or ((value < 0) & (value > _MASKED)).any())


def partners(own: Arguments, recorded: Arguments) -> dict[str, str] | None:
    """For the place of each recorded tensor of data, that of the port's. None if they do not pair.

    They pair by name, and the rest in order.
    """
    ours, theirs = own.places(), recorded.places()
    wanted = [place for place, value in theirs.items() if _is_data(value)]
    pairs = {place: place for place in wanted if _is_float(ours.get(place))}
    left = [place for place in wanted if place not in pairs]
    free = [place for place, value in ours.items() if place not in pairs and _is_data(value)]
    if len(left) != len(free):
        return None
    pairs |= zip(left, free, strict=True)
    return pairs if all(theirs[a].shape == ours[b].shape for a, b in pairs.items()) else None


def _is_same(one: Any, other: Any) -> bool:
    if not isinstance(one, torch.Tensor) or not isinstance(other, torch.Tensor):
        return type(one) is type(other) and bool(one == other)
    if _is_float(one) and _is_float(other):
        one, other = one < 0, other < 0
    return one.dtype == other.dtype and bool(torch.equal(one.cpu(), other.cpu()))


def readings(
    own: Arguments, recorded: Arguments, pairs: dict[str, str], like: Any
) -> Iterator[Arguments]:
    """The ways to call the module on the recorded data. `like(tensor, ours)` makes it as ours is.

    The first keeps the port's own masks, indices and flags, for eager and fused attention write one
    mask in two ways. If the reference's differ, the second has those, for the port's may be its
    parent's mistake. A module is wrong by itself only if it is wrong both ways.
    """
    ours, theirs = own.places(), recorded.places()
    data = {place: like(theirs[place], ours[partner]) for place, partner in pairs.items()}
    swaps = {id(ours[partner]): data[place] for place, partner in pairs.items()}
    # One tensor may be several of our arguments, where the reference has different ones.
    is_faithful = len(swaps) == len({(id(theirs[a]), id(ours[b])) for a, b in pairs.items()})
    if is_faithful:
        yield own.copied(Copier(lambda one: swaps.get(id(one), one).clone()))

    rest = (ours.keys() - pairs.values()) | (theirs.keys() - pairs.keys())
    rest = {place for place in rest if not is_object(ours.get(place))}
    if is_faithful and all(_is_same(ours.get(place), theirs.get(place)) for place in rest):
        return
    swaps = {id(theirs[place]): tensor for place, tensor in data.items()}
    typical = next(iter(data.values()), None)
    copier = Copier(lambda one: swaps[id(one)] if id(one) in swaps else like(one, typical))
    for place, value in theirs.items():
        if is_object(value):
            copier.put(value, Copier(torch.clone)(ours.get(place)))
    yield recorded.copied(copier)
