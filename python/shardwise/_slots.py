"""The tensors that `load_into` fills, and what it takes to fill each kind."""

import math
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _backends, _dtypes, _members, _memory, _native, _out, _sets
from ._arguments import type_name
from ._device_array import DeviceArray
from ._errors import InvalidError, WrongTypeError


def _is_distributed(tensor: object) -> bool:
    return hasattr(tensor, "placements") and hasattr(tensor, "to_local")


def _own_box(tensor: Any) -> tuple[list[int], list[int]] | None:
    """Where a DTensor's local part begins, and its size. None if this rank has no part."""
    mesh, placements = tensor.device_mesh, tensor.placements
    for at, placement in enumerate(placements):
        # Such a cut leaves one box only if the later cuts of its axis are the ones it allows for.
        factor = getattr(placement, "split_factor", None)
        later = [
            mesh.size(axis)
            for axis in range(at + 1, len(placements))
            if factor and getattr(placements[axis], "dim", None) == placement.dim
        ]
        if placement.is_partial() or factor not in (None, 1, math.prod(later)):
            raise InvalidError(f"With the placements {placements}, a rank's part is not one box.")
    if mesh.get_coordinate() is None:
        return None
    (chunk,) = tensor.__create_chunk_list__()
    return list(chunk.offsets), list(chunk.sizes)


@dataclass
class Slot:
    """One tensor or array, with every name that it goes by."""

    tensor: Any
    names: list[str] = field(default_factory=list)

    @property
    def is_meta(self) -> bool:
        return _memory.is_torch_tensor(self.tensor) and self.tensor.is_meta

    @property
    def dtype(self) -> _native.DType:
        if isinstance(self.tensor, DeviceArray):
            return self.tensor._handle.dtype
        if _memory.is_torch_tensor(self.tensor):
            return _native.DType.parse(_dtypes.torch_name(self.tensor.dtype))
        return _native.DType.parse(_dtypes.describe(np.dtype(self.tensor.dtype)))

    def own_part(self, array: _native.Array) -> _native.Array | None:
        if not _is_distributed(self.tensor):
            return array
        box = _own_box(self.tensor)
        if box is None or (0 in box[1] and not self.is_meta):
            return None
        first, size = box
        return array.box([0] * len(size) if 0 in size else first, size)

    def memory(self) -> Any:
        """What is to be written to."""
        if not _memory.is_torch_tensor(self.tensor):
            return self.tensor
        if sys.modules["torch"].nn.parameter.is_lazy(self.tensor):
            _memory.require_memory(self.tensor)
        plain = self.tensor.detach()
        return plain.to_local() if _is_distributed(plain) else plain

    def new_memory(self, array: _native.Array, place: _backends.Request) -> Any:
        """For a tensor on the meta device."""
        torch = sys.modules["torch"]
        if _is_distributed(self.tensor):
            device = self.tensor.device_mesh.device_type
        else:
            kind = "cuda" if place.backend == "rocm" else place.backend
            device = kind if place.number is None else f"{kind}:{place.number}"
        if device != "cpu":
            return torch.empty(array.shape, dtype=self.tensor.dtype, device=device)
        # NumPy asks for huge pages, which take far less time to fill than PyTorch's own.
        memory = np.empty(math.prod(array.shape) * array.dtype.itemsize, np.uint8)
        return _sets.torch_maker(array.dtype.name)(array.shape, memory)

    def replacement(self, memory: Any) -> Any:
        """A tensor like this one, which is on the meta device, with `memory` as its values."""
        torch, old = sys.modules["torch"], self.tensor
        if _is_distributed(old):
            memory = type(old).from_local(
                memory, old.device_mesh, old.placements, shape=old.shape, stride=old.stride()
            )
            is_parameter = isinstance(old, torch.nn.Parameter)
            new = torch.nn.Parameter(memory, old.requires_grad) if is_parameter else memory
        else:
            new = torch.Tensor._make_subclass(type(old), memory, old.requires_grad)
        for name, value in vars(old).items():
            vars(new).setdefault(name, value)
        return new


def memory_key(tensor: Any) -> object:
    """Equal for two tensors that are the same elements of the same memory."""
    if isinstance(tensor, np.ndarray) and tensor.size:
        return tensor.ctypes.data, tensor.shape, tensor.strides, tensor.dtype
    if not _memory.is_torch_tensor(tensor):
        return id(tensor)
    if sys.modules["torch"].nn.parameter.is_lazy(tensor):
        return id(tensor)
    local = tensor.detach().to_local() if _is_distributed(tensor) else tensor
    try:
        address = 0 if local.is_meta or not local.numel() else local.data_ptr()
    except RuntimeError:  # It has no storage, which is reported when it is to be filled.
        address = 0
    if not address:
        return id(tensor)
    return address, local.device, local.shape, local.stride(), local.dtype


@dataclass
class Target:
    slots: list[Slot]
    unfillable: list[str]
    """Entries of a module's state_dict that are copies, or no tensors."""
    module: Any

    @classmethod
    def of(cls, target: Any) -> "Target":
        unfillable: list[str] = []
        module = target if _memory.is_torch_module(target) else None
        if module is not None:
            module = getattr(module, "_orig_mod", module)  # As torch.compile wraps it.
            held = {memory_key(tensor) for tensor in (*module.parameters(), *module.buffers())}
            entries = module.state_dict(keep_vars=True)
            unfillable = [name for name, value in entries.items() if memory_key(value) not in held]
            named = [item for item in entries.items() if item[0] not in unfillable]
        elif _members.is_set(target):
            named = [
                (leaf.text, leaf.value)
                for leaf in _members.leaves("target", target, opens_lists=True)
                if hasattr(leaf.value, "shape") and not isinstance(leaf.value, np.generic)
            ]
        else:
            raise WrongTypeError(
                f"target must be a module or a mapping of tensors, not {type_name(target)}."
            )
        slots: dict[object, Slot] = {}
        for name, tensor in named:
            slots.setdefault(memory_key(tensor), Slot(tensor)).names.append(name)
        return cls(list(slots.values()), unfillable, module)

    def replace(self, new: dict[int, Any]) -> None:
        """Puts new tensors in place of those with these ids, wherever they are: so ties hold."""
        for part in self.module.modules() if new else ():
            for table in part._parameters, part._buffers:
                for name, old in table.items():
                    if id(old) in new:
                        table[name] = new[id(old)]

    def names_on_meta(self) -> tuple[str, ...]:
        if self.module is None:
            return ()
        both = (
            *self.module.named_parameters(remove_duplicate=False),
            *self.module.named_buffers(remove_duplicate=False),
        )
        return tuple(name for name, tensor in both if tensor.is_meta)


def needs_copy(memory: Any) -> bool:
    """Whether PyTorch must copy the values in, since we cannot write there ourselves."""
    if not _memory.is_torch_tensor(memory):
        return False
    _out.require_writable(memory)
    if any(size > 1 and not step for size, step in zip(memory.shape, memory.stride(), strict=True)):
        raise InvalidError("It is expanded, so its elements share memory. Give it its .clone().")
    return memory.device.type not in ("cpu", "cuda") or not memory.is_contiguous()
