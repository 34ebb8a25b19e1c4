"""Runs the benchmarks. A missed target is reported; a wrong result ends the run with status 1."""

import argparse
import sys
import tempfile
from pathlib import Path

from bench import hardware, report
from bench.device import devices, scans
from bench.harness import Benchmark, BenchmarkError, Result, Settings
from bench.python import engines
from bench.ranks import mpi
from bench.storage import remote
from bench.tools import corpus, forecasting, mlp, sweep
from bench.verbs import (
    batches,
    checkpoints,
    compare,
    gathers,
    loader,
    models,
    scale,
    scaling,
    stores,
    views,
)

SUITES: dict[str, list[Benchmark]] = {
    "loader": loader.BENCHMARKS,
    "stores": stores.BENCHMARKS,
    "checkpoints": checkpoints.BENCHMARKS,
    "views": views.BENCHMARKS,
    "gathers": gathers.BENCHMARKS,
    "batches": batches.BENCHMARKS,
    "corpus": corpus.BENCHMARKS,
    "forecasting": forecasting.BENCHMARKS,
    "devices": devices.BENCHMARKS,
    "scans": scans.BENCHMARKS,
    "compare": compare.BENCHMARKS,
    "models": models.BENCHMARKS,
    "scaling": scaling.BENCHMARKS,
    "ranks": mpi.BENCHMARKS,
    "engines": engines.BENCHMARKS,
    "remote": remote.BENCHMARKS,
    "mlp": mlp.BENCHMARKS,
    "sweep": sweep.BENCHMARKS,
    "scale": scale.BENCHMARKS,
}


def name_of(benchmark: Benchmark) -> str:
    return benchmark.__name__.replace("_", "-")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="suites or benchmarks (all)")
    parser.add_argument("--list", action="store_true", help="list the names and run nothing")
    parser.add_argument("--quick", action="store_true", help="tiny inputs: a smoke test only")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every time here")
    parser.add_argument("--dir", type=Path, help="where the data goes (the temporary directory)")
    parser.add_argument("--backend", help="the one for the devices' benchmarks (all available)")
    arguments = parser.parse_args()

    known = {*SUITES, *(name_of(benchmark) for suite in SUITES.values() for benchmark in suite)}
    for name in arguments.names:
        if name not in known:
            parser.error(f"no benchmark is named {name!r}; see --list")
    if arguments.dir and not arguments.dir.is_dir():
        parser.error(f"{arguments.dir} is not a folder")
    return arguments


def select(names: list[str]) -> list[Benchmark]:
    return [
        benchmark
        for suite, benchmarks in SUITES.items()
        for benchmark in benchmarks
        if not names or suite in names or name_of(benchmark) in names
    ]


def print_list() -> None:
    for suite, benchmarks in SUITES.items():
        print(suite)
        for benchmark in benchmarks:
            print(f"  {name_of(benchmark):<16} {benchmark.__doc__}")


def main() -> int:
    arguments = parse_arguments()
    if arguments.list:
        print_list()
        return 0

    results: dict[str, Result] = {}
    with tempfile.TemporaryDirectory(prefix="shardwise-bench-", dir=arguments.dir) as folder:
        settings = Settings(
            Path(folder), hardware.usable_cpus(), arguments.quick, arguments.backend
        )
        machine = hardware.describe(settings.folder)
        print(report.format_machine(machine, settings.quick))
        for benchmark in select(arguments.names):
            name = name_of(benchmark)
            try:
                results[name] = benchmark(settings)
            except BenchmarkError as error:
                print(f"error: {name}: {error}", file=sys.stderr)
                return 1
            print(report.format_result(name, results[name]), flush=True)

    print(report.format_summary(results))
    if arguments.json:
        arguments.json.write_text(report.to_json(machine, settings.quick, results))
    return 0


if __name__ == "__main__":
    sys.exit(main())
