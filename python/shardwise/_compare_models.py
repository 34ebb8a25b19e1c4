"""`compare_models`: which module of a port is wrong by itself. `_replay` makes the runs."""

import itertools
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arguments, _memory, _modules, _native, _selection
from ._array_set import ArraySet
from ._compare import Comparison, compare
from ._errors import InvalidError, WrongTypeError
from ._modules import WHOLE_MODEL
from ._selection import Patterns, Renames

if TYPE_CHECKING:
    import torch

    from ._replay.runs import Model, Outputs


def _require_runnable(role: str, model: "torch.nn.Module") -> None:
    _modules.require_module(role, model)
    torch = sys.modules["torch"]
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise InvalidError(
            f"{role} has TorchScript in it, whose modules cannot be watched. Pass the model that "
            "it was made from, or compare the two outputs with shardwise.compare."
        )
    for name, tensor in itertools.chain(model.named_parameters(), model.named_buffers()):
        if torch.nn.parameter.is_lazy(tensor):
            raise InvalidError(f"{role}: {name} has no values yet. Run the model once first.")
        if tensor.is_meta:
            raise InvalidError(f"{role}: {name} is on the meta device. Load its values first.")


def _as_set(values: "Outputs", label: str, skipped: Mapping[str, str]) -> _native.ArraySet:
    return _native.ArraySet.of_named(
        [(name.encode(), _modules.as_array(name, value)) for name, value in values.items()],
        label.encode(),
        [(name.encode(), reason.encode()) for name, reason in skipped.items()],
    )


def _select(names: Iterable[str], label: str, selection: _native.Selection) -> _native.ArraySet:
    """Modules are chosen and renamed by the very rules for arrays, as a set of empty ones."""
    return _as_set(dict.fromkeys(names, np.empty(0)), label, {}).select(selection)


def _named(model: "torch.nn.Module", rename: Renames) -> dict[str, "torch.nn.Module"]:
    (_, root), *inner = _modules.named_modules(model)
    names = _select(dict(inner), "the port", _selection.parse(rename=rename)).names()
    return {WHOLE_MODEL: root} | {name: one for name, (_, one) in zip(names, inner, strict=True)}


def _devices(model: "torch.nn.Module", inputs: list[Any]) -> list["torch.device"]:
    tensors = [*model.parameters(), *model.buffers()] or inputs
    devices = dict.fromkeys(tensor.device for tensor in tensors)
    return list(devices) or [sys.modules["torch"].device("cpu")]


def _never_called(models: Sequence["Model"], calls: set[str]) -> dict[str, str]:
    """The modules that only one model has, and that no output stands for."""
    return {
        name: f"only the {role} has it, and never calls it"
        for role, model, other in zip(("port", "reference"), models, models[::-1], strict=True)
        for name, module in model.named.items()
        if name in model.chosen and name not in other.named and name not in calls
        if next(module.children(), None) is None
    }


def _side(calls: Mapping[str, "Outputs"], label: str, skipped: Mapping[str, str]) -> ArraySet:
    values = {
        name: value
        for call, outputs in calls.items()
        if call not in skipped
        for name, value in outputs.items()
        if name not in skipped
    }
    side: ArraySet = ArraySet._make(_as_set(values, label, skipped), label, 0, lambda: side)
    return side


def _sides(
    port: "Model", reference: "Model", args: Any, kwargs: Any, skipped: dict[str, str]
) -> list[ArraySet]:
    """Actual, expected and baseline. What is left out of them is added to `skipped`."""
    import torch

    from ._replay import precision, runs
    from ._replay.baseline import Baseline
    from ._replay.replay import Replay

    weights = [one.dtype for one in port.module.parameters() if _modules.is_wide_float(one)]
    given = [
        one.dtype for _, one in _modules.tensors("", (args, kwargs)) if one.is_floating_point()
    ]
    first = (weights or given or [torch.get_default_dtype()])[0]
    is_narrow = all(one.itemsize < 4 for one in [first, *weights])

    precise = runs.PreciseRun(reference, torch.float32 if is_narrow else torch.float64)
    with precision.without_autocast(precise.device):
        precise.run(args, kwargs, torch.float64)
    actual = Replay(port, precise, _modules.main_type(port.module) or first)
    actual.run(args, kwargs, first)
    baseline = Baseline(precise, actual)
    with precision.without_autocast(precise.device):
        baseline.run(args, kwargs, first)

    expected = {name: call.outputs for name, call in precise.calls.items()}
    skipped |= actual.reasons | baseline.reasons
    skipped |= _never_called([port, reference], {*expected, *actual.outputs})
    for call in (one for one in actual.outputs if one in expected and one not in skipped):
        if not (expected[call] and actual.outputs[call]):
            skipped[call] = "it returns no tensor"
        elif not _is_alike(baseline.outputs.get(call, {}), expected[call]):
            skipped[call] = "the reference takes another path at the port's precision"
    if WHOLE_MODEL in port.chosen and WHOLE_MODEL in skipped:
        warnings.warn(
            f"The model's own output was not compared: {skipped[WHOLE_MODEL]}.", stacklevel=3
        )
    if _modules.is_compiled(port.module):
        skipped["torch.compile"] = "the port ran uncompiled"
    autocast = ", with autocast" if actual.autocast else ""
    return [
        _side(actual.outputs, _modules.label(port.module) + autocast, skipped),
        _side(expected, _modules.label(reference.module, torch.float64), skipped),
        _side(baseline.outputs, _modules.label(reference.module, actual.dtype) + autocast, skipped),
    ]


def _is_alike(outputs: "Outputs", expected: "Outputs") -> bool:
    return all(
        name in outputs and np.shape(outputs[name]) == np.shape(one)
        for name, one in expected.items()
    )


def compare_models(
    port: "torch.nn.Module",
    reference: "torch.nn.Module",
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    noise_factor: float = 3.0,
    only: Patterns = None,
    ignore: Patterns = None,
    rename: Renames = None,
    out: _arguments.PathLike | None = None,
    html: _arguments.PathLike | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Finds the innermost module of `port` that is wrong by itself, with no tolerance given.

    The reference is run in float64. Each module of the port is then called on the inputs that the
    reference's had, and fails if its error is beyond that of the reference's own module at the
    port's precision. A fault between modules is their parent's. The result's `first_failure` is
    the module to look at.

    Both models run in eval mode, and neither they nor the arguments are changed.

    Args:
        port: The model in doubt, in any type and on any device.
        reference: The model that is trusted.
        args: What to call both with. Floats are cast, and tensors moved, to suit each model.
        kwargs: The same.
        noise_factor: A module fails if its RMS error is over so many times that of rounding.
        only: Names or shell patterns of modules, after renaming. The model itself is "(model)".
        ignore: The same, for modules or single outputs to leave out.
        rename: Regular expressions and their replacements, for the names of the port's modules.
        out: A new file for the report as JSON.
        html: A new file for the report as a page.
        overwrite: Replace `out` and `html` if they exist.
    """
    _require_runnable("port", port)
    _require_runnable("reference", reference)
    if not isinstance(args, tuple | list):
        kind = _arguments.type_name(args)
        raise WrongTypeError(f"args must be a tuple such as (x,), not {kind}.")
    if kwargs is not None and not _memory.is_mapping(kwargs):
        raise WrongTypeError(f"kwargs must be a dict, not {_arguments.type_name(kwargs)}.")
    kwargs = dict(kwargs or {})
    noise_factor = _arguments.limit("noise_factor", noise_factor)

    from ._replay.runs import Model

    ours, theirs = _named(port, rename), _named(reference, None)
    chosen = _select(ours | theirs, "the pair of models", _selection.parse(only, ignore))
    inputs = [tensor for _, tensor in _modules.tensors("", (args, kwargs))]
    actual, expected, baseline = _sides(
        Model(port, ours, set(chosen.names()), _devices(port, inputs)),
        Model(reference, theirs, set(chosen.names()), _devices(reference, inputs)),
        args,
        kwargs,
        chosen.skipped(),
    )
    return compare(
        actual,
        expected,
        baseline=baseline,
        noise_factor=noise_factor,
        common_names=True,
        ignore=ignore,
        out=out,
        html=html,
        overwrite=overwrite,
    )
