"""The wheel, installed as a user would install it."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import shardwise as sw

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.large
def test_a_wheel_works_in_a_clean_environment(tmp_path):
    # The build folder is kept, so that the library is not compiled afresh on every run.
    keep = f"--config-settings=build-dir={ROOT / 'build' / 'wheel'}"
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", keep, ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob(f"shardwise-{sw.__version__}-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {"shardwise/py.typed", "shardwise/_native.pyi"} <= set(names)
    assert [name for name in names if not name.startswith("shardwise")] == []

    programs = tmp_path / "venv" / "bin"
    run(sys.executable, "-m", "venv", programs.parent, cwd=tmp_path)
    run(programs / "pip", "install", wheel, cwd=tmp_path)
    script = "import shardwise as sw; print(sw.__file__, sw.save('emb', [[1, 2]]).digest)"
    location, digest = run(programs / "python", "-c", script, cwd=tmp_path).split()
    assert Path(location).is_relative_to(programs.parent)
    assert digest == sw.digest([[1, 2]])
    assert digest in run(programs / "shardwise", "digest", "emb", cwd=tmp_path)
