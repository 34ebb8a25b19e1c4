"""The types in which the caller's arguments go to the port."""

import contextlib
from collections.abc import Iterable
from typing import Any

import torch

from .._modules import is_wide_float, leaves
from . import precision
from .runs import Model, Run
from .state import Copier


def _floats_in(value: object) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []

    def note(tensor: torch.Tensor) -> torch.Tensor:
        found.append(tensor)
        return tensor

    Copier(note)(value)
    return list(filter(is_wide_float, found))


def _takes(port: Model, inputs: Any) -> bool:
    # An error that has another cause is raised again by the run that follows.
    with contextlib.suppress(Exception):
        Run(port).run(*inputs)
        return True
    return False


def as_taken(port: Model, inputs: Any, dtypes: Iterable[torch.dtype]) -> Any:
    """`inputs`, with only those floats cast to one of `dtypes` that the port refuses otherwise.

    Every run gets these same values, so that their rounding is not taken for noise. A timestep
    near 1,000 moves by up to 2 in bfloat16, which would excuse almost any bug.
    """
    arguments = [_floats_in(leaf) for _, leaf in leaves("", inputs)]
    floats = [one for argument in arguments for one in argument]
    dtypes = [dtype for dtype in dict.fromkeys(dtypes) if any(one.dtype != dtype for one in floats)]
    if not dtypes or _takes(port, inputs):
        return inputs

    def cast(dtype: torch.dtype, kept: set[int]) -> Any:
        return Copier(
            lambda one: one if id(one) in kept else precision.cast(one, dtype, one.device)
        )(inputs)

    for dtype in dtypes:
        kept: set[int] = set()
        for argument in arguments:
            more = {id(one) for one in argument if one.dtype != dtype} - kept
            if more and _takes(port, cast(dtype, kept | more)):
                kept |= more
        if kept or _takes(port, cast(dtype, kept)):
            return cast(dtype, kept)
    return cast(dtypes[0], set())
