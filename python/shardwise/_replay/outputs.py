"""What there is to compare in the result of a module's call, and what there is only to name."""

import contextlib
import dataclasses
import enum
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from .. import _arguments, _modules
from .precision import with_infinite_masks
from .state import Convert

Outputs = dict[str, Any]

_PLAIN = (np.ndarray, np.generic, int, float, complex, str, bytes, list)
_DEEPEST_OBJECT = 4


@dataclasses.dataclass
class Opaque:
    """Stands for a value that has no numbers or text to be read."""

    kind: str


def _is_row(value: object) -> bool:
    """As from `tolist()`. One by one, its numbers would say too little about their noise."""
    if not isinstance(value, list) or not value:
        return False
    return {type(one) for one in value} in ({float}, {int}, {bool})


def _plain(value: Any) -> Any:
    """Numbers become tensors, so that they are judged as those are."""
    array = np.array(value)
    if array.dtype.kind in "SU":
        return array
    with contextlib.suppress(TypeError):
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
    return Opaque(_arguments.type_name(value))


def _attributes(name: str, value: object, depth: int) -> Iterator[tuple[str, Any]]:
    for key, item in getattr(value, "__dict__", {}).items():
        # Other private attributes are bookkeeping, in which two right models may differ.
        is_data = isinstance(item, np.ndarray | torch.distributions.Distribution)
        if not key.startswith("_") or is_data or _modules.tensors(key, item):
            yield from _values(f"{name}/{key}", item, depth)


def _values(name: str, output: object, depth: int) -> Iterator[tuple[str, Any]]:
    """`depth` is how many objects within each other may be opened."""
    for place, leaf in _modules.leaves(name, output, _is_row):
        if isinstance(leaf, torch.Tensor):
            yield place, leaf
        elif isinstance(leaf, _PLAIN):
            yield place, _plain(leaf)
        elif isinstance(leaf, enum.Enum):
            yield place, _plain(leaf.name)
        elif isinstance(leaf, torch.distributions.Distribution):
            yield f"{place}/type", _plain(type(leaf).__name__)
            yield from _attributes(place, leaf, depth)
        elif not isinstance(leaf, torch.dtype | torch.device):  # These differ on purpose.
            opens = depth > 0 and not isinstance(leaf, type | torch.nn.Module)
            inner = list(_attributes(place, leaf, depth - 1)) if opens else []
            yield from inner or [(place, Opaque(_arguments.type_name(leaf)))]


def named_outputs(call: str, output: object, keep: Convert) -> Outputs:
    """The first of a tuple goes by the module's name, as the same tensor would if it were alone.

    Only the model's own objects are opened. A layer's cache holds the errors of earlier layers.
    """
    depth = _DEEPEST_OBJECT if call == _modules.WHOLE_MODEL else 0
    # Tensors come first, since outputs whose names all differ are paired in order.
    found = dict(_modules.tensors(call, output)) | dict(_values(call, output, depth))
    return {
        call if name == f"{call}/0" else name: (
            with_infinite_masks(keep(value)) if isinstance(value, torch.Tensor) else value
        )
        for name, value in found.items()
    }
