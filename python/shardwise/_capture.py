"""`capture`: what each layer of a PyTorch model puts out, in the form that `compare` takes."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from . import _arguments, _dtypes, _memory, _modules, _native, _rows, _selection, _sets
from ._errors import InvalidError
from ._pushed_save import pushed_save

if TYPE_CHECKING:
    import torch

_FLOAT32 = _native.DType.parse("float32")


class Captured(dict[str, Any]):
    """NumPy arrays that remember which of them were widened to float32, and from what."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label = "a capture"
        self._true_types: dict[str, str] = {}

    def _keep(self, name: str, array: _native.Array) -> None:
        # Copied at once: a later layer that works in place would put its fault on this one.
        self[name] = _rows.read_widened(array)
        if array.dtype.name in _dtypes.NOT_IN_NUMPY:
            self._true_types[name] = array.dtype.name

    def _narrowed(self, arrays: _native.ArraySet, threads: int) -> _native.ArraySet:
        """`arrays`, which views this dict, with each in its true type if that holds its values."""
        types = {}
        for position, name in enumerate(arrays.names()):
            array = arrays.at(position)
            if name in self._true_types and array.dtype.name == "float32":
                narrow = array.cast(_native.DType.parse(self._true_types[name]), True)
                if _native.are_identical(narrow.cast(_FLOAT32, False), array, threads):
                    types[name] = self._true_types[name]
        return arrays.select(_selection.parse(dtype=types, allow_overflow=True))


class _Hooks:
    """Names what passes through a model's modules, and hands it to `store`."""

    def __init__(self, store: Callable[[str, _native.Array], None], gradients: bool) -> None:
        self.calls, self.backward_calls = _modules.Calls(), _modules.Calls()
        self.handles: list[Any] = []
        self._entries = _modules.Calls()
        self._store, self._gradients = store, gradients
        self._lock = threading.Lock()  # Each device's gradients come on a thread of its own.

    def on_inputs(self, name: str, _module: object, args: Any, kwargs: Any) -> None:
        place = f"{self._entries.next(name)}@input"
        self._take(_modules.tensors(place, args) + _modules.tensors(place, kwargs))

    def on_output(self, name: str, _module: object, _args: object, output: object) -> None:
        self._take(_modules.outputs(self.calls.next(name), output))

    def watch(self, name: str, tensor: Any) -> None:
        if not (self._gradients and _memory.is_torch_tensor(tensor) and tensor.requires_grad):
            return
        self.handles.append(tensor.register_hook(functools.partial(self._on_gradient, name)))
        base = tensor._base
        if base is None or base.is_leaf or not base.is_contiguous() or base.dtype != tensor.dtype:
            return
        # A view that is changed in place drops out of the graph with its hook, as a linear layer's
        # output does before an in-place ReLU. Its gradient is then a part of its base's.
        view, version = tensor.detach(), tensor._version
        offset = view.storage_offset() - base.storage_offset()

        def on_base(gradient: Any) -> None:
            if gradient is not None and view._version != version:
                whole = gradient.contiguous()
                part = whole.as_strided(view.shape, view.stride(), whole.storage_offset() + offset)
                self._on_gradient(name, part)

        self.handles.append(base.register_hook(on_base))

    def _take(self, found: list[tuple[str, Any]]) -> None:
        for name, value in found:
            with self._lock:
                self._store(name, _modules.as_array(name, value))
            self.watch(name, value)

    def _on_gradient(self, name: str, gradient: Any) -> None:
        if gradient is None:
            return
        with self._lock:
            name = self.backward_calls.next(f"{name}@grad")
            dense = gradient.to_dense() if gradient.is_sparse else gradient
            self._store(name, _modules.as_array(name, dense))


@contextlib.contextmanager
def _writing(path: bytes, overwrite: bool) -> Iterator[Callable[[str, _native.Array], None]]:
    with pushed_save(path, overwrite) as push:

        def store(name: str, array: _native.Array) -> None:
            if path.endswith(b".npz") and array.dtype.name in _dtypes.NOT_IN_NUMPY:
                array = array.cast(_FLOAT32, False)
            push(_arguments.text("A module's name", name), array)

        yield store


@contextlib.contextmanager
def capture(
    model: "torch.nn.Module",
    *,
    inputs: bool = False,
    gradients: bool = False,
    to: _arguments.PathLike | None = None,
    overwrite: bool = False,
) -> Iterator[dict[str, Any]]:
    """Gives a dict that takes a copy of each module's output while the block runs.

        with shardwise.capture(model) as outputs:
            model(batch)

    The entries are in the order in which the modules finish, so the first that `compare` finds to
    differ is where two runs diverge. They are NumPy arrays, with bfloat16 and float8 widened
    exactly to float32; `compare` knows their true types. A module's second call is named "NAME#2",
    and a tensor within a tuple, a dict or a dataclass "NAME/0" or "NAME/KEY". The model itself is
    "(model)".

    Within the block, whatever `torch.compile` made runs uncompiled, under the uncompiled names.

    Args:
        model: A `torch.nn.Module`.
        inputs: Also take each call's tensors, as "NAME@input/0" or "NAME@input/KEYWORD".
        gradients: Also take the gradients of all those and of the parameters, as "NAME@grad". The
            block must call `backward`.
        to: Stream to this folder or file instead of memory, as `save` writes a set. It appears
            when the block ends without an error, and the dict then has its arrays, unread.
        overwrite: Replace what `to` already has.
    """
    _modules.require_module("model", model)
    inputs, gradients = _arguments.flag("inputs", inputs), _arguments.flag("gradients", gradients)
    path, overwrite = _arguments.optional_path("to", to), _arguments.flag("overwrite", overwrite)
    captured = Captured()
    captured.label = _modules.label(model)

    with contextlib.ExitStack() as stack:
        stack.enter_context(_modules.uncompiled(model))
        store = captured._keep if path is None else stack.enter_context(_writing(path, overwrite))
        hooks = _Hooks(store, gradients)
        stack.callback(lambda: [handle.remove() for handle in hooks.handles])
        for name, module in _modules.named_modules(model):
            if inputs:
                before = functools.partial(hooks.on_inputs, name)
                hooks.handles.append(module.register_forward_pre_hook(before, with_kwargs=True))
            after = functools.partial(hooks.on_output, name)
            hooks.handles.append(module.register_forward_hook(after))
        if gradients:
            for name, parameter in _modules.named_parameters(model):
                hooks.watch(name, parameter)
        yield captured
        if not hooks.calls:
            raise InvalidError(
                "No module of the model was called in the block, so nothing was captured. "
                "Call it as model(x): model.forward(x) and a copy of the model are not seen."
            )
        if gradients and not hooks.backward_calls:
            raise InvalidError(
                "gradients=True, but none was computed in the block. Call backward() within it."
            )
    if to is not None:
        captured.update(_sets.open_set(to))
