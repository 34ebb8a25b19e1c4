"""Fixtures for the black-box tests: the built command, and data kept outside the repository."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("helpers")

from helpers import Command  # noqa: E402  (its assertions are rewritten only if imported later)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture
def command(tmp_path_factory):
    """Runs build/bin/shardwise with a temporary directory of its own."""
    program = Path(__file__).parents[2] / "build" / "bin" / "shardwise"
    if not program.exists():
        pytest.fail(f"{program} is missing: run `make build`")
    return Command(program, tmp_path_factory.mktemp("tmpdir"))


@pytest.fixture(scope="session")
def outside_data():
    """The folder that holds other projects' files, in `data/` and `reference/`."""
    folder = os.environ.get("SHARDWISE_TEST_DATA")
    if not folder:
        pytest.skip("SHARDWISE_TEST_DATA is not set")
    return Path(folder)
