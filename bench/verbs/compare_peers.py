"""What a comparison is measured against: passes that only read, and the usual asserts."""

import importlib
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import numpy as np

from bench.harness import Contender
from bench.verbs.loader_peers import Array


def reading_passes(actual: Array, expected: Array, pool: Executor, threads: int) -> list[Contender]:
    """Each is bound by memory. NumPy's reductions are vectorised and release the GIL."""
    words = [side.reshape(-1).view(np.uint32) for side in (actual, expected)]
    pieces = [piece for side in words for piece in np.array_split(side, threads)]

    def reducing(name: str, reduce: Callable[[Any], Any]) -> Contender:
        answer = reduce([reduce(side) for side in words])
        return Contender(name, lambda: reduce(list(pool.map(reduce, pieces))), answer.__eq__)

    return [
        reducing("threaded max of both", np.maximum.reduce),
        reducing("threaded xor of both", np.bitwise_xor.reduce),
    ]


def asserting(name: str, check: Callable[[], None], *, passes: bool) -> Contender:
    def run() -> bool:
        try:
            check()
        except AssertionError:
            return False
        return True

    return Contender(name, run, lambda passed: passed == passes)


def numpy_assert(
    actual: Array, expected: Array, rtol: float, atol: float, *, passes: bool
) -> Contender:
    return asserting(
        "np.testing.assert_allclose",
        lambda: np.testing.assert_allclose(actual, expected, rtol, atol),
        passes=passes,
    )


def torch_assert(actual: Array, expected: Array, *, passes: bool) -> Contender | None:
    """None without PyTorch. Its default tolerances are ours."""
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return None
    dtype = getattr(torch, actual.dtype.name)
    tensors = [torch.from_numpy(side.view(np.uint8)).view(dtype) for side in (actual, expected)]
    return asserting(
        "torch.testing.assert_close", lambda: torch.testing.assert_close(*tensors), passes=passes
    )
