"""Whether a PyTorch tensor's values are the bytes at its address.

Many tensors have a shape, a type and even an address, with no memory behind them. PyTorch exports
them through DLPack all the same.
"""

import sys
from typing import Any

from ._arguments import type_name
from ._errors import InvalidError


def _refuse_subclass(tensor: Any) -> None:
    torch = sys.modules["torch"]
    if torch.nn.parameter.is_lazy(tensor):
        raise InvalidError(f"The {type_name(tensor)} has no values yet. Run its module once first.")
    # A subclass that takes over the operators decides for itself what its values are.
    if type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return
    if hasattr(tensor, "full_tensor") and hasattr(tensor, "to_local"):
        raise InvalidError(
            f"A {type_name(tensor)} is spread over ranks. Pass its .to_local() for this rank's "
            "part or, to read all of it, call its .full_tensor() on every rank."
        )
    raise InvalidError(
        f"A {type_name(tensor)} does not keep its values in memory as a plain tensor does. "
        "Pass a plain torch.Tensor."
    )


def _refuse_layout(tensor: Any) -> None:
    if tensor.is_nested:
        kind, remedy = "nested", "torch.nested.to_padded_tensor(tensor, value)"
    elif tensor.is_quantized:
        kind, remedy = "quantized", "its .dequantize()"
    elif str(tensor.layout) != "torch.strided":
        kind, remedy = f"laid out as {tensor.layout}", "its .to_dense()"
    else:
        return
    raise InvalidError(f"The tensor is {kind}. It must be a dense one, such as {remedy}.")


def _stored_bytes(tensor: Any) -> int:
    try:
        storage = tensor.untyped_storage()
        return storage.nbytes() if storage.device == tensor.device and storage.data_ptr() else 0
    except RuntimeError:  # It has no storage at all.
        return 0


def require_memory(tensor: Any) -> None:
    if not tensor.is_nested:  # For these, of whatever class, there is better advice.
        _refuse_subclass(tensor)
    _refuse_layout(tensor)
    if not tensor.numel():
        return
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    last = tensor.storage_offset() + sum((size - 1) * stride for size, stride in axes)
    if _stored_bytes(tensor) < (last + 1) * tensor.element_size():
        raise InvalidError(
            f"The {type_name(tensor)} of shape {tuple(tensor.shape)} has no storage for its "
            "values. It may have been freed, as FSDP does, or be a stand-in, as in torch.vmap."
        )


def resolved(tensor: Any) -> Any:
    """A tensor that `require_memory` has passed, without the flags that DLPack cannot carry."""
    plain = tensor.detach().resolve_conj().resolve_neg()
    require_memory(plain)  # Under a mode such as FakeTensorMode, even that gives a stand-in.
    return plain


def require_writable(out: Any) -> None:
    require_memory(out)
    if out.requires_grad:
        raise InvalidError("out requires a gradient. Pass out.detach(), which shares its memory.")
    if out.is_conj() or out.is_neg():
        raise InvalidError("out is a conjugated or negated view. Pass a plain tensor.")
