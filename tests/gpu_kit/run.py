"""Tests and times one back end, with the programs that the kit carries. It installs nothing."""

import argparse
import contextlib
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

KIT = Path(__file__).resolve().parent
COMMAND = KIT / "build" / "bin" / "shardwise"
TESTS = KIT / "build" / "bin" / "shardwise_tests"
PYTHON = [sys.executable, "-B"]

ALL_SECONDS = 450
SKIPPED = 77
FILES = ("summary.txt", "checks.log", "sanitizer.log", "benchmarks.log", "benchmarks.json")
BENCHMARKS = (
    "device-load",
    "device-gp",
    "device-safetensors",
    "device-scan",
    "launch-scan",
    "threads",
)
PROBE = "import shardwise as sw, sys; print(sw.probe(sys.argv[1]))"
GP_ROWS = (
    "import shardwise as sw; sw.corpus.generate(range(2), family='gp', length={}, backend='cuda')"
)


@dataclass(frozen=True)
class Step:
    name: str
    command: list
    seconds: int
    """After which it is stopped."""
    log: str = "checks.log"
    must_print: str = ""
    why_not: str | None = None
    quotes_last_line: bool = False


def checks(backend):
    def suite(name, pattern):
        command = [TESTS, f"--gtest_filter=Backend/{pattern}/{backend}"]
        return Step(name, command, 90, must_print=r"\[  PASSED  \] [1-9]")

    def script(name, file, *arguments):
        return Step(name, [*PYTHON, KIT / file, *arguments, backend], 90, quotes_last_line=True)

    return [
        Step("devices", [COMMAND, "devices"], 30),
        Step("probe", [COMMAND, "probe", "--backend", backend], 30, quotes_last_line=True),
        Step("probe from Python", [*PYTHON, "-c", PROBE, backend], 30),
        suite("conformance", "*Conformance.*"),
        suite("gp rows and their frozen digests", "DeviceRows.*"),
        script("sharing with PyTorch", "sharing.py", "torch"),
        script("sharing with CuPy", "sharing.py", "cupy"),
        script("TinyCast's normals", "normals.py"),
    ]


def benchmarks(backend, quick, scratch):
    command = [*PYTHON, "-m", "bench", "--backend", backend, "--dir", scratch, *["--quick"] * quick]
    return [
        Step(name, [*command, name, "--json", scratch / f"{name}.json"], 90, "benchmarks.log")
        for name in BENCHMARKS
    ]


def sanitized(backend):
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    why_not = None if program else "compute-sanitizer is not installed"
    if backend != "cuda":
        why_not = "compute-sanitizer is for cuda"

    def step(name, tool, *arguments):
        # Some calls are meant to fail, such as an allocation that is too large.
        options = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        command = [program, *options, *PYTHON, *arguments]
        return Step(f"{name} under {tool}", command, 60, "sanitizer.log", why_not=why_not)

    return [
        step("gp rows", "memcheck", "-c", GP_ROWS.format(4200)),  # Two tiles, and a ragged end.
        step("gp rows", "racecheck", "-c", GP_ROWS.format(1100)),  # Several warps.
        step("sharing with PyTorch", "memcheck", KIT / "sharing.py", "torch", backend),
        step("sharing with CuPy", "memcheck", KIT / "sharing.py", "cupy", backend),
    ]


def environment(backend, scratch):
    def prepend(variable, *folders):
        env[variable] = os.pathsep.join([*map(str, folders), *filter(None, [env.get(variable)])])

    env = {**os.environ, "SHARDWISE_REQUIRE_BACKENDS": backend, "TMPDIR": str(scratch)}
    env["PYTHONUNBUFFERED"] = "1"
    # An inherited choice of OpenBLAS kernel would slow NumPy, and so flatter the ratios.
    for variable in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        env.pop(variable, None)
    if sys.prefix != sys.base_prefix:  # So that the command finds the NVRTC that pip installed.
        env["VIRTUAL_ENV"] = sys.prefix
    prepend("PYTHONPATH", KIT / "python", KIT)
    prepend("LD_LIBRARY_PATH", KIT / "lib")
    # The system's own C++ library comes first, since its drivers may need a later one than ours.
    if subprocess.run([TESTS, "--help"], env=env, capture_output=True, check=False).returncode:
        prepend("LD_LIBRARY_PATH", KIT / "lib" / "system")
    return env


def execute(command, seconds, env):
    """The exit status, or None if time ran out; and all that it printed."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        child = subprocess.Popen(
            list(map(str, command)),
            env=env,
            cwd=env["TMPDIR"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            status = child.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
        output.seek(0)
        return status, output.read()


def figures_in(output, step):
    return "".join(re.findall(rf"^{step.name}: .*(?:\n  .*)*", output, re.MULTILINE))


def run(step, seconds_left, env):
    """The verdict, its reason, and all that the step printed."""
    if step.why_not:
        return "skipped", step.why_not, ""
    if seconds_left < 1:
        return "FAILED", "no time was left", ""
    seconds = min(step.seconds, seconds_left)
    try:
        status, output = execute(step.command, seconds, env)
    except OSError as error:
        return "FAILED", str(error), ""
    said = [line for line in output.splitlines() if line.strip() and not line.startswith("=====")]
    last_line = said[-1].strip()[:200] if said else ""
    if status is None:
        return "FAILED", f"stopped after {seconds:.0f} s", output
    if status == SKIPPED:
        return "skipped", last_line, output
    if step.log == "sanitizer.log" and "Device not supported" in output:
        return "skipped", "compute-sanitizer does not support this device", output
    if status != 0 or not re.search(step.must_print, output):
        causes = [
            line.strip()[:200] for line in said if re.search(r"(?i)(error|unavailable):", line)
        ]
        return "FAILED", f"status {status}: {(causes or [last_line])[-1]}", output
    if step.name in BENCHMARKS and "\n  " not in (figures := figures_in(output, step)):
        return "skipped", figures.partition(": ")[2], output
    return "passed", last_line if step.quotes_last_line else "", output


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="check", description=__doc__, epilog="The variable PYTHON names the interpreter."
    )
    parser.add_argument("backend", choices=["cuda", "rocm", "xpu", "opencl"])
    parser.add_argument("--quick", action="store_true", help="tiny benchmarks, to try the kit out")
    parser.add_argument("--only", nargs="+", metavar="TEXT", help="the steps whose names have it")
    default = time.strftime("gpu-check-%Y%m%d-%H%M%S")
    parser.add_argument("--out", type=Path, default=default, metavar="DIR", help=f"({default})")
    arguments = parser.parse_args()
    if not (3, 11) <= sys.version_info[:2] <= (3, 15) or not importlib.util.find_spec("numpy"):
        parser.error(f"{sys.executable} is not Python 3.11 to 3.15 with NumPy. Set PYTHON to one.")
    for text in arguments.only or ():
        if not any(text in step.name for step in all_steps(arguments, Path())):
            parser.error(f"no step has {text!r} in its name.")
    for name in FILES:
        if (arguments.out / name).exists():
            parser.error(f"{arguments.out / name} exists already. Name another folder with --out.")
    try:
        arguments.out.mkdir(parents=True, exist_ok=True)
        (arguments.out / "summary.txt").touch()
    except OSError as error:
        parser.error(f"{arguments.out}: {error.strerror}. Name another folder with --out.")
    return arguments


def all_steps(arguments, scratch):
    """In the order of their worth, in case time runs out."""
    backend = arguments.backend
    kernel, sharing = (checked := sanitized(backend))[:2], checked[2:]
    return [*checks(backend), *kernel, *benchmarks(backend, arguments.quick, scratch), *sharing]


def append(path, text):
    with path.open("a") as file:
        print(text, file=file)


def merge_results(scratch, path):
    results = [json.loads(file.read_text()) for file in sorted(scratch.glob("*.json"))]
    merged = {name: one for file in results for name, one in file["benchmarks"].items()}
    path.write_text(json.dumps({**results[0], "benchmarks": merged}, indent=2))


def run_all(arguments, began):
    """Yields each step with its verdict, its reason, its seconds and its output."""
    with tempfile.TemporaryDirectory(prefix="shardwise-kit-") as folder:
        env = environment(arguments.backend, Path(folder))
        for step in all_steps(arguments, Path(folder)):
            if arguments.only and not any(text in step.name for text in arguments.only):
                continue
            start = time.monotonic()
            verdict, reason, output = run(step, ALL_SECONDS - (start - began), env)
            if output:
                append(arguments.out / step.log, f"== {step.name}\n{output}")
            if step.name in BENCHMARKS and verdict == "passed":
                merge_results(Path(folder), arguments.out / "benchmarks.json")
            yield step, verdict, reason, time.monotonic() - start, output


def main():
    arguments, began = parse_arguments(), time.monotonic()
    backend, verdicts, figures = arguments.backend, [], []
    for number in signal.SIGHUP, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)

    def say(text):
        append(arguments.out / "summary.txt", text)
        with contextlib.suppress(OSError):  # The terminal may have gone.
            print(text, flush=True)

    version = (KIT / "VERSION").read_text().strip()
    say(f"shardwise {version} on {backend}, Python {sys.version.split()[0]} ({sys.executable})")
    try:
        for step, verdict, reason, seconds, output in run_all(arguments, began):
            verdicts.append(verdict)
            say(f"{verdict:<8}{seconds:4.0f} s  {step.name}  {reason}".rstrip())
            if step.name in BENCHMARKS and verdict == "passed":
                figures.append(figures_in(output, step))
    except KeyboardInterrupt:
        verdicts.append("FAILED")
        say("FAILED  The run was interrupted.")

    if figures:
        say("\n" + "\n\n".join(figures) + "\n\nRatios are of speeds: above 1, the first is faster.")
    if figures and arguments.quick:
        say("A quick run: the inputs are too small for the figures to mean anything.")
    counts = [f"{verdicts.count(one)} {one.lower()}" for one in ("passed", "FAILED", "skipped")]
    outcome = "FAIL" if "FAILED" in verdicts else "PASS"
    say(f"\n{outcome} on {backend} in {time.monotonic() - began:.0f} s: {', '.join(counts)}.")
    print(f"The summary and the logs are in {arguments.out}.")
    return int(outcome == "FAIL")


if __name__ == "__main__":
    sys.exit(main())
