"""`compare_models`: which module of a port is wrong by itself. `_replay` makes the runs."""

import itertools
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arguments, _dtypes, _memory, _modules, _native, _selection
from ._compare import Comparison
from ._errors import InvalidError, WrongTypeError
from ._modules import WHOLE_MODEL
from ._selection import Patterns, Renames

if TYPE_CHECKING:
    import torch

    from ._replay.baseline import Baseline
    from ._replay.outputs import Outputs
    from ._replay.replay import Replay
    from ._replay.runs import Model, PreciseRun

# In place of an array of which only the name matters.
_NOTHING = np.empty(0)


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
    return _as_set(dict.fromkeys(names, _NOTHING), label, {}).select(selection)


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


def _arrays(calls: Mapping[str, "Outputs"], skipped: Mapping[str, str]) -> "Outputs":
    return {
        name: value
        for call, outputs in calls.items()
        if call not in skipped
        for name, value in outputs.items()
    }


def _run(
    port: "Model", reference: "Model", args: Any, kwargs: Any
) -> tuple["Replay", "PreciseRun", "Baseline"]:
    import torch

    from ._replay import inputs, precision, runs
    from ._replay.baseline import Baseline
    from ._replay.replay import Replay

    weights = [one.dtype for one in port.module.parameters() if _modules.is_wide_float(one)]
    main = _modules.main_type(port.module)
    args, kwargs = inputs.as_taken(port, (args, kwargs), [weights[0], main] if weights else [])
    given = [
        one.dtype for _, one in _modules.tensors("", (args, kwargs)) if _modules.is_wide_float(one)
    ]
    types = weights or given or [torch.get_default_dtype()]
    is_narrow = all(one.itemsize < 4 for one in types) and torch.float64 not in given

    precise = runs.PreciseRun(reference, torch.float32 if is_narrow else torch.float64)
    with precision.without_autocast(precise.device):
        precise.run(args, kwargs, torch.float64)
    actual = Replay(port, precise, main or types[0])
    actual.run(args, kwargs)
    baseline = Baseline(precise, actual)
    with precision.without_autocast(precise.device):
        baseline.run(args, kwargs)
    return actual, precise, baseline


def _sides(
    port: "Model", reference: "Model", args: Any, kwargs: Any, skipped: dict[str, str]
) -> list[_native.ArraySet]:
    """Actual, expected and baseline. `skipped` has the modules that the caller left out."""
    from ._replay.outputs import Opaque

    actual, precise, baseline = _run(port, reference, args, kwargs)
    expected = {name: call.outputs for name, call in precise.calls.items()}
    skipped |= actual.reasons | baseline.reasons
    skipped |= _never_called([port, reference], {*expected, *actual.outputs})
    for call in (one for one in actual.outputs if one in expected and one not in skipped):
        if all(isinstance(one, Opaque) for one in expected[call].values()):
            skipped[call] = "in the reference it returns no tensor, number or text"
        elif not _is_alike(baseline.outputs.get(call, {}), expected[call]):
            skipped[call] = "the reference takes another path at the port's precision"
    # A parent answers for any other module, but nothing does for the model itself.
    if WHOLE_MODEL in port.chosen and (WHOLE_MODEL in skipped or WHOLE_MODEL not in actual.outputs):
        raise InvalidError(
            f"Cannot compare the model's own output: {skipped.get(WHOLE_MODEL, 'it was not seen')}."
            f'\nTo compare only the modules within it, pass ignore="{WHOLE_MODEL}".'
        )

    sides = [_arrays(one, skipped) for one in (actual.outputs, expected, baseline.outputs)]
    skipped |= dict.fromkeys(
        baseline.within_noise, "rounding alone changes about as many of its integers"
    )
    for name, value in (sides[0] | sides[1]).items():
        if isinstance(value, Opaque):
            skipped[name] = f"the contents of its type, {value.kind}, are not read"
    ours, theirs, rounded = (
        {name: one for name, one in side.items() if name not in skipped and type(one) is not Opaque}
        for side in sides
    )
    # Given their values, hints would pair these by renaming outputs that were never replayed.
    ours |= dict.fromkeys([name for name in ours if name not in theirs], _NOTHING)
    for name in expected.get(WHOLE_MODEL, ()):
        if name in theirs and name not in ours:
            ours[name] = _NOTHING
            skipped[name] = "the port does not return it, which is a failure unless it is ignored"
    if _modules.is_compiled(port.module):
        skipped["torch.compile"] = "the port ran uncompiled"
    autocast = ", with autocast" if actual.autocast else ""
    return [
        _as_set(ours, _modules.label(port.module) + autocast, skipped),
        _as_set(theirs, _modules.label(reference.module, sys.modules["torch"].float64), {}),
        _as_set(rounded, _modules.label(reference.module, actual.dtype) + autocast, {}),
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
    equal_nan: bool = False,
    only: Patterns = None,
    ignore: Patterns = None,
    rename: Renames = None,
    transpose: Patterns = None,
    out: _arguments.PathLike | None = None,
    html: _arguments.PathLike | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Finds the innermost module of `port` that is wrong by itself, with no tolerance given.

    The reference is run in float64. Each module of the port is then called on the inputs that the
    reference's had, and fails if its error is beyond that of the reference's own module at the
    port's precision. A fault between modules is their parent's. The result's `first_failure` is
    the module to look at. The port must return all that the reference does.

    Both models run in eval mode, and neither they nor the arguments are changed.

    Args:
        port: The model in doubt, in any type and on any device.
        reference: The model that is trusted.
        args: What to call both with. The port gets floats in the types given, except those that it
            refuses. The reference gets the same values.
        kwargs: The same.
        noise_factor: A module fails if its RMS error is over so many times that of rounding.
        equal_nan: NaN matches NaN.
        only: Names or shell patterns of modules, after renaming. The model itself is "(model)".
        ignore: The same, for modules or single outputs to leave out.
        rename: Regular expressions and their replacements, for the names of the port's modules.
        transpose: The port's outputs whose last two axes are swapped.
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
    if noise_factor == 0:
        raise InvalidError("noise_factor must be above 0.")

    from ._replay.runs import Model

    ours, theirs = _named(port, rename), _named(reference, None)
    chosen = _select(ours | theirs, "the pair of models", _selection.parse(only, ignore))
    inputs = [tensor for _, tensor in _modules.tensors("", (args, kwargs))]
    models = [
        Model(model, named, set(chosen.names()), _devices(model, inputs))
        for model, named in ((port, ours), (reference, theirs))
    ]
    report = _native.compare(
        # It calls this only once it has found that the reports can be written.
        lambda: _sides(models[0], models[1], args, kwargs, chosen.skipped()),
        _native.Tolerance(None, None, None, False, _arguments.flag("equal_nan", equal_nan), 0, 0),
        [],
        False,  # partial
        True,  # common_names
        noise_factor,
        _selection.parse(ignore=ignore, transpose=transpose),
        # No hint then offers to round the precise run to another type.
        _dtypes.parse("expected_as", "float64"),
        _arguments.optional_path("out", out),
        _arguments.optional_path("html", html),
        _arguments.flag("overwrite", overwrite),
        [],
        0,  # threads
        False,  # progress
    )
    return Comparison(report)
