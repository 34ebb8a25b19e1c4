"""Whether `compare_models` names the module in which a bug was planted, beside a fixed tolerance.

The reference is float32 with eager attention. Each port uses SDPA, so none is the reference's code.
"""

import contextlib
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import shardwise as sw
from bench.harness import Benchmark, Figure, Result, Settings

# What one would try first: the defaults in float32, and for bfloat16 a generous guess.
FIXED: dict[str, dict[str, Any]] = {"float32": {}, "bfloat16": {"rtol": 0.05, "atol": 0.1}}
BEYOND_NOISE = 3


@dataclass(frozen=True)
class Trial:
    what: str
    module: str | None
    """The one with the bug. None for a clean port."""
    output_error: float
    """The median error of the model's output. SmolLM2's first token would swamp an RMS error."""
    ours: str | None
    ratio: float
    """The noise ratio of the module with the bug, or a clean port's highest."""
    fixed: str | None


@contextlib.contextmanager
def planted(model: Any, bug: Any) -> Iterator[None]:
    module = model.get_submodule(bug.module)
    before = {k: v.copy() if isinstance(v, dict) else v for k, v in vars(module).items()}
    bug.plant(module)
    yield
    vars(module).clear()
    vars(module).update(before)


def module_of(name: str | None) -> str | None:
    return name and name.partition("/")[0].partition("#")[0]


def attempt(what: str, module: str | None, port: Any, reference: Any, inputs: Any) -> Trial:
    import torch

    with torch.no_grad(), sw.capture(reference) as expected:
        right = reference(**inputs)[0]
    with torch.no_grad(), sw.capture(port) as actual:
        error = (port(**inputs)[0].double() - right).abs().median()
    tolerance = FIXED[str(port.dtype).removeprefix("torch.")]
    fixed = sw.compare(actual, expected, common_names=True, **tolerance)
    ours = sw.compare_models(port, reference, kwargs=inputs)
    ratio = max(
        one["noise_ratio"] or 0
        for one in ours.to_dict()["arrays"]
        if module in (None, module_of(one["name"]))
    )
    first = module_of(fixed.first_failure)
    # A whole run can show a module's own bug no sooner than in its next child, so that counts.
    first = module if first and first.startswith(f"{module}.") else first
    return Trial(what, module, float(error), module_of(ours.first_failure), ratio, first)


def trials_of(subject: Any, dtype: Any, most_bugs: int | None) -> Iterator[Trial]:
    """The first is the clean port that the bugs are planted in."""
    import torch

    inputs = subject.inputs()
    eager, port = subject.load(torch.float32, "eager"), subject.load(dtype, "sdpa")
    yield attempt("clean, SDPA against eager", None, port, eager, inputs)
    for bug in subject.bugs[:most_bugs]:
        with planted(port, bug):
            yield attempt(f"{bug.kind} {bug.what}".strip(), bug.module, port, eager, inputs)
    sdpa = subject.load(torch.float32, "sdpa")
    yield attempt("clean, SDPA against SDPA", None, port, sdpa, inputs)
    port = subject.load(dtype, "eager")
    yield attempt("clean, eager against SDPA", None, port, sdpa, inputs)


def line_of(trial: Trial, clean: Trial) -> str:
    def verdict(named: str | None) -> str:
        return "right" if named == trial.module else f"blames {named}" if named else "passes"

    return (
        f"{trial.what:<38}{trial.module or '':<50}"
        f"output {trial.output_error / clean.output_error:8.2g} x noise; ratio {trial.ratio:7.2g}: "
        f"{verdict(trial.ours)}; fixed: {verdict(trial.fixed)}"
    )


def scores(name: str, trials: list[Trial], visible: list[Trial]) -> Iterator[Figure]:
    bugs, clean = [t for t in trials if t.module], [t for t in trials if not t.module]
    for method, is_ours in ("compare_models", True), ("fixed tolerance", False):
        named = {trial: trial.ours if is_ours else trial.fixed for trial in trials}
        right = sum(named[trial] == trial.module for trial in visible)
        yield Figure(
            f"{name}, {method}: {right} of {len(visible)} beyond noise",
            100 * right / max(1, len(visible)),
            "% named",
            at_least=90 if is_ours else None,
        )
        right = sum(named[trial] == trial.module for trial in bugs)
        yield Figure(
            f"{name}, {method}: {right} of all {len(bugs)}", 100 * right / len(bugs), "% named"
        )
        wrong = sum(named[trial] not in (None, trial.module) for trial in bugs)
        yield Figure(f"{name}, {method}: another module blamed", wrong, "bugs")
        yield Figure(
            f"{name}, {method}: false alarms",
            sum(named[trial] is not None for trial in clean),
            f"of {len(clean)}",
            at_most=0 if is_ours else None,
        )


def planted_bugs(settings: Settings) -> Result:
    """How often compare_models names the module with the bug, in three models from the Hub."""
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        return Result("not run: it needs PyTorch and transformers")
    import torch
    import transformers

    from bench.verbs.planted_bugs import SUBJECTS

    transformers.logging.disable_progress_bar()
    subjects, most_bugs = (SUBJECTS[-1:], 1) if settings.quick else (SUBJECTS, None)
    lines = ["one short input for each model"]
    figures: list[Figure] = []
    for name in FIXED:
        trials: list[Trial] = []
        visible: list[Trial] = []
        for subject in subjects:
            try:
                own = list(trials_of(subject, getattr(torch, name), most_bugs))
            except OSError as error:
                return Result(f"not run: cannot fetch {subject.name}: {error}")
            lines += [f"{subject.name}, {name}", *(f"  {line_of(one, own[0])}" for one in own)]
            least = BEYOND_NOISE * own[0].output_error
            visible += [one for one in own if one.module and one.output_error > least]
            trials += own
        figures += scores(name, trials, visible)
    return Result("\n  ".join(lines), figures=figures)


BENCHMARKS: list[Benchmark] = [planted_bugs]
