"""Results as text and as JSON."""

import json
from dataclasses import asdict

from bench.harness import Figure, Result, Timing

LABEL_WIDTH = 58


def format_machine(machine: dict[str, str], quick: bool) -> str:
    lines = [f"{key + ':':<13}{value}" for key, value in machine.items()]
    if quick:
        lines.append("A quick run: the inputs are too small for the figures to mean anything.")
    return "\n".join(lines)


def format_result(name: str, result: Result) -> str:
    lines = [*map(_format_timing, result.timings), *map(_format_figure, result.figures)]
    return "\n  ".join([f"\n{name}: {result.work}", *lines])


def _format_timing(timing: Timing) -> str:
    speed = "" if timing.gb_per_second is None else f"{timing.gb_per_second:.2f} GB/s"
    spread = f"{min(timing.seconds) * 1e3:.1f} to {max(timing.seconds) * 1e3:.1f} ms"
    return f"{timing.name:<{LABEL_WIDTH}}{timing.median * 1e3:8.1f} ms {speed:>11}  ({spread})"


def _format_figure(figure: Figure) -> str:
    line = f"{figure.label:<{LABEL_WIDTH}}{figure.value:8.2f} {figure.unit}"
    if figure.spread is not None:
        line += f" ± {figure.spread:.2f}"
    if figure.met is None:
        return line
    target = f">= {figure.at_least:g}" if figure.at_most is None else f"<= {figure.at_most:g}"
    return f"{line}    target {target}: {'met' if figure.met else 'MISSED'}"


def format_summary(results: dict[str, Result]) -> str:
    verdicts = [
        (name, figure.met)
        for name, result in results.items()
        for figure in result.figures
        if figure.met is not None
    ]
    missed = [name for name, met in verdicts if not met]
    summary = f"\n{len(verdicts) - len(missed)} of {len(verdicts)} targets met."
    return f"{summary} Missed in: {', '.join(dict.fromkeys(missed))}." if missed else summary


def to_json(machine: dict[str, str], quick: bool, results: dict[str, Result]) -> str:
    benchmarks = {
        name: {
            "work": result.work,
            "timings": [
                asdict(timing) | {"median": timing.median, "gb_per_second": timing.gb_per_second}
                for timing in result.timings
            ],
            "figures": [asdict(figure) | {"met": figure.met} for figure in result.figures],
        }
        for name, result in results.items()
    }
    return json.dumps({"machine": machine, "quick": quick, "benchmarks": benchmarks}, indent=2)
