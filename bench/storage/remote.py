"""Loading shards from nginx on loopback, where the processors are the limit and not a network."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import shardwise as sw
from bench.harness import Benchmark, BenchmarkError, Contender, Result, Settings, race, speedup
from bench.storage import nginx
from bench.verbs import loader_data as data
from bench.verbs.loader import giving

CURL = ["curl", "--disable", "--no-progress-meter", "--fail", "--write-out", "%{size_download}\n"]
AT_ONCE = ["--parallel", "--parallel-immediate"]


class Download:
    """The files that a run of curl filled. They are freed with it: off the clock, as ours is."""

    def __init__(self, urls: list[str], processes: int, flags: list[str], keep: bool) -> None:
        self.files = [os.memfd_create("shard") for _ in urls] if keep else []
        outputs = [f"/dev/fd/{file}" for file in self.files] or [os.devnull] * len(urls)
        children = []
        for first in range(processes):
            argv = [*CURL, *flags]
            for index in range(first, len(urls), processes):
                argv += ["--output", outputs[index], urls[index]]
            children.append(subprocess.Popen(argv, stdout=subprocess.PIPE, pass_fds=self.files))
        self.size = sum(int(size) for child in children for size in child.communicate()[0].split())

    def __del__(self) -> None:
        for file in self.files:
            os.close(file)


def curls(urls: list[str], size: int, threads: int, keep: bool) -> list[Contender]:
    """The ways to run curl in parallel. One curl has one thread, so several may be faster."""
    forms = {"curl --parallel": partial(Download, urls, 1, AT_ONCE, keep)}
    for count in sorted({min(count, len(urls)) for count in (threads, 2 * threads, len(urls))}):
        forms[f"{count} curls"] = partial(Download, urls, count, [], keep)
    place = "memory" if keep else os.devnull
    return [
        Contender(f"{name} to {place}", run, lambda download: download.size == size)
        for name, run in forms.items()
    ]


def remote_load(settings: Settings) -> Result:
    """Shards over HTTP, against parallel curl."""
    if not nginx.find():
        raise BenchmarkError("nginx is not installed")
    dataset, threads = data.large(settings), settings.threads
    paths = sorted(dataset.source.glob("*.npy"))
    size = sum(path.stat().st_size for path in paths)
    [port] = nginx.free_ports(1)
    urls = [f"http://127.0.0.1:{port}/{path.name}" for path in paths]
    kept, discarded = (curls(urls, size, threads, keep) for keep in (True, False))
    load = giving(dataset.array, {"sw.load": lambda: sw.load(urls, threads=threads)})

    site = f'server {{ listen 127.0.0.1:{port} reuseport; root "{dataset.source.resolve()}"; }}'
    with (
        tempfile.TemporaryDirectory(dir=settings.folder) as folder,
        nginx.running(Path(folder), port, site, workers=threads),
        mock.patch.dict(os.environ, no_proxy="127.0.0.1"),
    ):
        ours, *peers = race([*load, *kept, *discarded], settings.rounds(5), dataset.array.nbytes)
    figures = [speedup(ours, *peers[: len(kept)], at_least=0.8), speedup(ours, *peers[len(kept) :])]
    return Result(f"{dataset}, from nginx on loopback", [ours, *peers], figures)


BENCHMARKS: list[Benchmark] = [remote_load]
