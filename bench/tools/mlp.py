"""The control of `sweep mlp`, beside the same MLP untiled in PyTorch.

Our times are a sample's own `seconds`: the four exchanges, both products, the sums and the GELU.
Neither side is charged for making its inputs, or for its first touch of memory.
"""

import importlib
import json
import subprocess
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bench.harness import (
    COMMAND,
    Benchmark,
    BenchmarkError,
    Contender,
    Result,
    Settings,
    race,
    speedup,
)

TARGET = 0.6
ROWS, INNER, HIDDEN = 729, 1152, 4304
# The control keeps its grids at this size.
QUICK_ROWS = 121


def run_step(step: str, rows: int, settings: Settings) -> Any:
    """One of the processes of a sweep. A sample fails unless all its output is right."""
    reference = settings.folder / "mlp-reference.f64"
    argv = (COMMAND, step, reference, "--set", f"m={rows}", "--threads", settings.threads, "--json")
    ended = subprocess.run([*map(str, argv)], capture_output=True, text=True, timeout=900)
    if ended.returncode != 0:
        raise BenchmarkError(f"{step} ended with status {ended.returncode}: {ended.stderr}")
    return json.loads(ended.stdout)


def torch_contenders(torch: Any, rows: int) -> list[Contender]:
    """Which form is fastest depends on the CPU."""
    torch.manual_seed(0)
    x = torch.randn(rows, INNER) / 4
    w1, w2 = torch.randn(INNER, HIDDEN) / 16, torch.randn(HIDDEN, INNER) / 16
    hidden, y = torch.empty(rows, HIDDEN), torch.empty(rows, INNER)
    expected = torch.nn.functional.gelu(x.double() @ w1.double(), approximate="tanh") @ w2.double()

    def in_place(up: Any, down: Any) -> Callable[[], Any]:
        def run() -> Any:
            torch.ops.aten.gelu_(torch.mm(x, up, out=hidden), approximate="tanh")
            return torch.mm(hidden, down, out=y)

        return run

    def is_right(output: Any) -> bool:
        return bool((output - expected).abs().max() < 1e-4)

    by_columns = [weights.T.contiguous() for weights in (w1, w2)]
    forms = {
        "torch.mm": in_place(w1, w2),
        "torch.mm, weights by columns": in_place(*(weights.T for weights in by_columns)),
    }
    if torch.backends.mkldnn.is_available():
        up, down = (torch.ops.mkldnn._reorder_linear_weight(w, rows) for w in by_columns)
        linear = torch.ops.mkldnn._linear_pointwise
        forms["torch oneDNN, packed and fused"] = lambda: linear(
            linear(x, up, None, "gelu", [], "tanh"), down, None, "none", [], ""
        )
    # A run off the clock wakes its threads and refills the caches.
    return [Contender(name, run, is_right, prepare=run) for name, run in forms.items()]


def mlp_control(settings: Settings) -> Result:
    """The MLP on 1,472 virtual tiles, against PyTorch's untiled one."""
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return Result("not run: it needs PyTorch")
    rows = QUICK_ROWS if settings.quick else ROWS
    run_step("mlp-reference", rows, settings)
    samples: list[dict[str, float]] = []

    def take_sample() -> dict[str, float]:
        samples.append(run_step("mlp-sample", rows, settings))
        return samples[-1]

    ours = Contender("1,472 tiles", take_sample, lambda s: s["max_error"] <= s["tolerance"])
    rounds, threads_before = settings.rounds(9), torch.get_num_threads()
    torch.set_num_threads(settings.threads)
    try:
        tiled, *peers = race([ours, *torch_contenders(torch, rows)], rounds, None)
    finally:
        torch.set_num_threads(threads_before)
    tiled = replace(tiled, seconds=[sample["seconds"] for sample in samples[-rounds:]])
    work = (
        f"{rows} x {INNER} x {HIDDEN} in float32, {4 * rows * INNER * HIDDEN / 1e9:.1f} GFLOP; "
        f"the tiles also exchange {samples[-1]['bytes_moved'] / 1e6:.0f} MB"
    )
    return Result(work, [tiled, *peers], [speedup(tiled, *peers, at_least=TARGET)])


BENCHMARKS: list[Benchmark] = [mlp_control]
