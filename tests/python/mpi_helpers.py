"""Starting real ranks, and seeing what each of them printed and returned."""

import functools
import inspect
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from helpers import import_file, require

BUILD = Path(__file__).parents[2] / "build"
COMMAND = BUILD / "bin" / "shardwise"
PLUGIN = BUILD / "bin" / "libshardwise_mpi.so"
SECONDS = 90

SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",  # Containers forbid it, with a warning.
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}
LAUNCHER = ("mpirun", "--oversubscribe", "--bind-to", "none", "--timeout", SECONDS)

# The launcher kills the other ranks once one has failed, which would hide a rank that hangs. So it
# is told that all went well, and the truth goes into files.
RECORD = 'to="$0/$OMPI_COMM_WORLD_RANK"; "$@" >"$to.out" 2>"$to.err"; echo $? >"$to.status"'


def require_mpi():
    require("mpi", shutil.which("mpirun") and PLUGIN.exists())


@dataclass
class Rank:
    """One rank's command line and surroundings."""

    argv: tuple
    env: dict = field(default_factory=dict)
    cwd: Path | None = None


def shardwise(*args, **surroundings):
    return Rank((COMMAND, *args, "--mpi", "--json"), **surroundings)


def mpirun(*args):
    return subprocess.run(
        [*map(str, (*LAUNCHER, *args))],
        env={**os.environ, **SETTINGS},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=SECONDS + 15,
    )


def launch(ranks):
    """Runs the ranks as one job, each to its own end, and gives what each one did."""
    with tempfile.TemporaryDirectory() as folder:
        words = []
        for rank in ranks:
            variables = [f"{name}={value}" for name, value in rank.env.items()]
            words += [":", "-n", 1, "-wdir", rank.cwd or Path.cwd(), "sh", "-c", RECORD, folder]
            words += ["env", *variables, *rank.argv]
        job = mpirun(*words[1:])
        left = {path.name: path.read_text() for path in sorted(Path(folder).iterdir())}
    assert job.returncode == 0, "\n".join([job.stderr, *(f"{k}: {v}" for k, v in left.items())])
    return [
        subprocess.CompletedProcess(
            rank.argv, int(left[f"{at}.status"]), left[f"{at}.out"], left[f"{at}.err"]
        )
        for at, rank in enumerate(ranks)
    ]


def report_of(ranks, status=0):
    """The command's one report. All ranks must end with `status`, and only the first may speak."""
    first, *others = ended = launch(ranks)
    assert [rank.returncode for rank in ended] == [status] * len(ranks), ended
    assert [rank.stdout + rank.stderr for rank in others] == [""] * len(others)
    assert (status > 1) <= first.stderr.count("error:") <= (status > 0), first.stderr
    return json.loads(first.stdout, parse_constant=pytest.fail)


def spread(count, *args, status=0, **surroundings):
    """The report of `count` ranks that all run the same command."""
    return report_of([shardwise(*args, **surroundings)] * count, status)


def assert_balanced(rank_rows, ranks, rows):
    assert (len(rank_rows), sum(rank_rows)) == (ranks, rows)
    assert max(rank_rows) - min(rank_rows) <= 1


def on_ranks(count, **environment):
    """Runs the test on every rank of a job. Its arguments must be picklable.

    MPI cannot be started twice and does not survive a fork, so pytest must never start it.
    """

    def decorate(test):
        @functools.wraps(test)
        def run_as_job(**arguments):
            # Under `-m mpi4py`, a failed assertion on one rank ends the others.
            argv = (sys.executable, "-m", "mpi4py", __file__, inspect.getfile(test), test.__name__)
            rank = Rank((*argv, pickle.dumps(arguments).hex()), environment)
            for ended in launch([rank] * count):
                assert ended.returncode == 0, ended.stdout + ended.stderr

        return run_as_job

    return decorate


if __name__ == "__main__":
    function = getattr(import_file(sys.argv[1]), sys.argv[2])
    function.__wrapped__(**pickle.loads(bytes.fromhex(sys.argv[3])))
