"""Each size in `device::Tuning` at several values, the others staying as they are built."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import shardwise as sw
from bench.device.devices import accelerators, combine, rows_that_fit
from bench.harness import Benchmark, Contender, Result, Settings, race, speedup
from bench.tools.corpus import LENGTH
from bench.verbs import loader_data
from shardwise import _native

LOAD_SIZES = {
    "staging_bytes": [2**20, 2**21, 2**22, 2**23, 2**24],
    "lanes_per_worker": [1, 2, 3, 4],
    "most_workers": [1, 2, 4, 8, 16, 32],
}
LAUNCH_SIZES = {"groups_per_multiprocessor": [1, 2, 3, 4, 8]}


@contextlib.contextmanager
def restored_tuning(backend: str) -> Iterator[_native.Device]:
    device = _native.Device.open(backend)
    built = device.tuning
    try:
        yield device
    finally:
        device.tuning = built


def scan(
    backend: str,
    sizes: dict[str, Sequence[int]],
    set_up: Callable[[], Callable[[], Any]],
    is_right: Callable[[Any], bool],
    rounds: int,
    nbytes: int | None,
) -> Result:
    """`set_up` gives the work to time, once the sizes are in force."""
    with restored_tuning(backend) as device:
        built = device.tuning

        def contender(name: str, **changed: int) -> Contender:
            work: list[Callable[[], Any]] = []

            def prepare() -> None:
                tuning = device.tuning
                for key in sizes:
                    setattr(tuning, key, changed.get(key, getattr(built, key)))
                device.tuning = tuning
                work[:] = [set_up()]
                work[0]()  # The first call pins the staging.

            def run() -> Any:
                return work.pop()()

            return Contender(name, run, is_right, prepare)

        as_built = ", ".join(f"{key}={getattr(built, key)}" for key in sizes)
        contenders = [contender("as built")] + [
            contender(f"{key}={value}", **{key: value})
            for key, values in sizes.items()
            for value in values
            if value != getattr(built, key)
        ]
        control, *others = timings = race(contenders, rounds, nbytes)
    figures = [speedup(other, control) for other in others]
    return Result(f"on {backend}, built with {as_built}", timings, figures)


def scan_load(backend: str, device: sw.DeviceInfo, settings: Settings) -> Result:
    dataset = loader_data.large(settings)
    rows = rows_that_fit(dataset.array, device)
    if device.is_cpu:
        rows = slice(min(rows.stop, len(dataset.array)) // 8)
    expected = sw.digest(dataset.array[rows])
    workers = [count for count in LOAD_SIZES["most_workers"] if count < settings.threads]
    return scan(
        backend,
        {**LOAD_SIZES, "most_workers": [*workers, settings.threads]},
        lambda: lambda: sw.load(dataset.source, rows=rows, backend=backend),
        lambda loaded: sw.digest(loaded) == expected,
        settings.rounds(3),
        dataset.array[rows].nbytes,
    )


def device_scan(settings: Settings) -> Result:
    """A load onto each device, with other staging sizes, lanes and numbers of workers."""
    return combine([scan_load(*found, settings) for found in accelerators(settings).items()])


def scan_launch(backend: str, device: sw.DeviceInfo, settings: Settings) -> Result:
    # On 132 multiprocessors, every size in the scan divides this into equal shares for the threads.
    rows = range(settings.scaled(64 if device.is_cpu else 2376 * min(settings.threads, 16)))
    expected = sw.corpus.generate(rows, family="gp", length=LENGTH)

    def set_up() -> Callable[[], Any]:
        recipe = sw.corpus.Recipe(family="gp", length=LENGTH, backend=backend)
        return lambda: sw.corpus.generate(rows, recipe=recipe, threads=min(settings.threads, 16))

    return scan(
        backend,
        {**LAUNCH_SIZES},
        set_up,
        lambda generated: np.array_equal(generated, expected),
        settings.rounds(2),
        None,
    )


def launch_scan(settings: Settings) -> Result:
    """Gaussian-process rows on each device, with other numbers of groups in a launch."""
    usable = [(name, device) for name, device in accelerators(settings).items() if device.float64]
    return combine([scan_launch(*found, settings) for found in usable])


BENCHMARKS: list[Benchmark] = [device_scan, launch_scan]
