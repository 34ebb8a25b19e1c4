"""No two ranks or workers get the same batch. Sample k of a stream is row k, which shows it."""

import copy
import importlib
import itertools
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import shardwise as sw
from handmade_corpus import write_shard
from helpers import refused
from mpi_helpers import Rank, launch, require_mpi

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

JOB = Path(__file__).with_name("batch_jobs.py")
LAUNCHES = {
    "open-mpi": {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "3"},
    "mpich": {"PMI_RANK": "1", "PMI_SIZE": "3"},
    "srun": {"SLURM_PROCID": "1", "SLURM_NTASKS": "3", "SLURM_STEP_NUM_TASKS": "3"},
}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    def replace(**variables):
        for name in itertools.chain(["RANK", "WORLD_SIZE", "MASTER_ADDR"], *LAUNCHES.values()):
            monkeypatch.delenv(name, raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    replace(GLOO_SOCKET_IFNAME="lo")
    return replace


@pytest.fixture(scope="module")
def jobs():
    return importlib.import_module("batch_jobs")


def stream(**options):
    return sw.corpus.Stream(batch_size=2, length=16, **options)


def rows(batches, count=4):
    return [batch["row"].tolist() for batch in itertools.islice(batches, count)]


def share(rank, size, steps=range(4)):
    return [[2 * (step * size + rank), 2 * (step * size + rank) + 1] for step in steps]


@pytest.mark.parametrize("launcher", LAUNCHES)
def test_under_a_launcher_something_must_say_the_rank(environment, launcher):
    environment(**LAUNCHES[launcher])
    batches = stream()
    assert "Stream" in repr(batches)
    for use in (rows, len, lambda b: b[0], lambda b: rows(pickle.loads(pickle.dumps(b)))):
        with refused("3 processes", "rank=1, world_size=3", "rank=0, world_size=1"):
            use(batches)
    assert rows(stream(rank=1, world_size=3)) == share(1, 3)
    assert rows(stream(rank=0, world_size=1)) == share(0, 1)
    environment(**LAUNCHES[launcher], RANK="0")
    with refused("3 processes"):
        rows(batches)
    environment(**LAUNCHES[launcher], RANK="4", WORLD_SIZE="6")
    assert rows(batches) == share(4, 6)


@pytest.mark.parametrize("step", [{}, {"SLURM_STEP_NUM_TASKS": "1"}])
def test_a_batch_script_or_a_step_of_one_task_is_one_process(environment, step):
    environment(SLURM_NTASKS="8", SLURM_PROCID="0", **step)
    assert rows(stream()) == share(0, 1)


def test_a_rank_that_comes_late_sets_the_length_and_is_checked(environment, tmp_path):
    write_shard(tmp_path, [8] * 12)
    batches = sw.corpus.Windows(tmp_path, window=4, batch_size=2, position=3)
    assert len(batches) == 3
    environment(RANK="1", WORLD_SIZE="2")
    assert (len(batches), rows(batches)) == (0, [])
    environment(RANK="1", WORLD_SIZE="3")
    with refused("position", "at most 2"):
        rows(batches)
    environment(RANK="1", WORLD_SIZE="7")
    with refused("14", "only 12"):
        rows(batches)


def test_a_copy_made_before_there_are_ranks_finds_its_own(environment):
    copies = copy.deepcopy(stream()), pickle.loads(pickle.dumps(stream()))
    environment(RANK="1", WORLD_SIZE="2")
    assert [rows(batches) for batches in copies] == [share(1, 2)] * 2


def test_a_pickle_carries_its_rank_to_a_worker_but_not_to_another_rank(environment):
    environment(RANK="1", WORLD_SIZE="3")
    pickled = pickle.dumps(stream())
    environment()
    assert rows(pickle.loads(pickled)) == share(1, 3)
    environment(RANK="2", WORLD_SIZE="3")
    assert rows(pickle.loads(pickled)) == share(2, 3)
    environment(**LAUNCHES["mpich"])
    with refused("3 processes"):
        rows(pickle.loads(pickled))


def test_mpirun_alone_names_no_rank():
    require_mpi()
    script = "import shardwise as sw; sw.corpus.Stream(batch_size=2, length=16)[0]"
    for rank, ended in enumerate(launch([Rank((sys.executable, "-c", script))] * 2)):
        assert ended.returncode == 1
        assert f"rank={rank}, world_size=2" in ended.stderr


def early_look_of(ended, rank):
    assert ended.returncode == 0, ended.stderr
    early, seen = json.loads(ended.stdout)
    assert len(seen) == 6
    assert seen == dict.fromkeys(seen, share(rank, 2))
    return early


@pytest.mark.large
def test_batches_made_before_the_process_group_follow_it(tmp_path):
    ranks = [
        subprocess.Popen([sys.executable, JOB, tmp_path / "meet", rank], stdout=subprocess.PIPE)
        for rank in "01"
    ]
    try:
        for rank, process in enumerate(ranks):
            printed, errors = process.communicate(timeout=300)
            ended = subprocess.CompletedProcess(process.args, process.returncode, printed, errors)
            assert early_look_of(ended, rank) == [[0, 1]]
    finally:
        for process in ranks:
            process.kill()


@pytest.mark.large
def test_under_mpirun_batches_wait_for_the_process_group(tmp_path):
    require_mpi()
    ranks = [Rank((sys.executable, JOB, tmp_path / "meet", rank)) for rank in "01"]
    for rank, ended in enumerate(launch(ranks)):
        assert "init_process_group" in early_look_of(ended, rank)


@pytest.mark.large
@pytest.mark.parametrize(
    ("wrapper", "start"),
    [("Iterated", "spawn"), *((name, "fork") for name in ("Iterated", "Indexed", "Drawn"))],
)
def test_workers_that_would_repeat_batches_are_refused(jobs, wrapper, start):
    with refused(wrapper, "2 workers", "split_workers=True", "split_workers=False"):
        rows(jobs.loader(getattr(jobs, wrapper)(stream()), 2, start))


@pytest.mark.large
@pytest.mark.parametrize(
    ("wrapper", "split", "workers"),
    [
        ("Iterated", True, 3),
        ("Indexed", True, 3),
        ("SelfSplit", False, 3),
        ("Iterated", None, 1),
        ("Iterated", None, 0),
    ],
)
def test_workers_together_give_the_ranks_batches_in_order(jobs, tmp_path, wrapper, split, workers):
    wrap = getattr(jobs, wrapper)
    place = {"rank": 1, "world_size": 2, "position": 2}
    endless = wrap(stream(split_workers=split, **place))
    assert rows(jobs.loader(endless, workers), 7) == share(1, 2, range(2, 9))

    write_shard(tmp_path, [8] * 41)
    finite = sw.corpus.Windows(tmp_path, window=4, batch_size=2, split_workers=split, **place)
    assert rows(jobs.loader(wrap(finite), workers), None) == rows(finite, None)
    assert len(finite) == 8


@pytest.mark.large
@pytest.mark.parametrize("split", [None, True, False])
def test_indices_that_the_loader_gives_out_are_not_split_again(jobs, split):
    batches = stream(split_workers=split)
    assert rows(jobs.loader(batches)) == share(0, 1)
    assert rows(jobs.loader(jobs.data.Subset(batches, range(4)))) == share(0, 1)


@pytest.mark.large
def test_an_iteration_that_began_before_the_fork_is_split_too(jobs):
    dataset = jobs.Drawn(stream(split_workers=True))
    assert rows([dataset[0]]) == [[0, 1]]
    assert sorted(rows(jobs.loader(dataset))) == share(0, 1, range(1, 5))


@pytest.mark.large
def test_batches_made_in_a_worker_do_not_guess_the_rank_of_a_distributed_job(jobs, environment):
    assert rows(jobs.loader(jobs.MadeInWorker())) == share(0, 1)
    environment(MASTER_ADDR="localhost")
    with refused("MASTER_ADDR", "before the workers start"):
        rows(jobs.loader(jobs.MadeInWorker()))
    assert rows(jobs.loader(jobs.Iterated(stream(split_workers=True)))) == share(0, 1)
