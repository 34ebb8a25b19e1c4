"""What the sweep engine adds to a sample, beside a bare start of the same program."""

import json
import os
import shutil
import subprocess

from bench.harness import COMMAND, Benchmark, Contender, Figure, Result, Settings, race

PROGRAM = "/bin/echo"
TARGET_MS = 5


def sweep_overhead(settings: Settings) -> Result:
    """`sweep run` of a program that only prints, against starting it as many times."""
    rounds, cases, confirm_rounds = settings.scaled(128), 6, 20
    # Every round has the control and its twin too.
    samples = rounds * (cases + 2) + confirm_rounds * 3
    file, output = settings.folder / "overhead.toml", settings.folder / "overhead"
    file.write_text(
        f'command = ["{PROGRAM}", "ms={{ms}}"]\nmetric = "ms"\ncheck = {{ marker = "ms" }}\n'
        f"warmup = 0\nrounds = {rounds}\nfinalists = 1\nconfirm_rounds = {confirm_rounds}\n"
        f"[control]\nparams = {{ ms = 10 }}\n[grid]\nms = {list(range(1, cases + 1))}\n"
    )

    def sweep() -> bytes:
        argv = [str(COMMAND), "sweep", "run", str(file), "--output", str(output), "--json"]
        # A lock of its own, so that waiting for a real sweep is not taken for overhead.
        environment = {**os.environ, "SHARDWISE_LOCK_DIR": str(settings.folder)}
        return subprocess.run(argv, env=environment, capture_output=True, check=False).stdout

    def is_right(printed: bytes) -> bool:
        report = json.loads(printed)
        return (report.get("winner"), report.get("samples")) == ("ms=1", samples)

    def start_bare() -> int:
        quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        environment = dict(os.environ)
        started = (
            os.posix_spawn(PROGRAM, [PROGRAM, "ms=1"], environment, file_actions=quiet)
            for _ in range(samples)
        )
        return sum(os.waitpid(process, 0)[1] == 0 for process in started)

    contenders = [
        Contender("sweep run", sweep, is_right, lambda: shutil.rmtree(output, ignore_errors=True)),
        Contender("posix_spawn and wait", start_bare, lambda passed: passed == samples),
    ]
    timings = race(contenders, settings.rounds(5), None)
    ours, bare = (1e3 * timing.median / samples for timing in timings)
    figures = [
        Figure("a bare process start", bare, "ms"),
        Figure("engine overhead a sample", ours - bare, "ms", at_most=max(TARGET_MS, 2 * bare)),
    ]
    return Result(f"{samples:,} samples, with the manifest and the reports", timings, figures)


BENCHMARKS: list[Benchmark] = [sweep_overhead]
