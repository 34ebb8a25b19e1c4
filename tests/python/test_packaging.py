"""The wheel, the sources and the C++ library, installed as a user would install them."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import shardwise as sw
from helpers import mentions, random_array, require
from mpi_helpers import Rank, report_of, require_mpi

ROOT = Path(__file__).parents[2]
BUNDLED = re.compile(r"/\S*/lib(?:fmt|hwy|isal|pugixml|xxhash)[-.][^/\s]*")
ARRAY = random_array((3000, 8))
# In one process, since they share a build.
pytestmark = pytest.mark.xdist_group("packaging")
# The compile is there to show that it works. The wheel has the optimised one.
UNOPTIMISED = "--config-settings=cmake.build-type=None"


def run(*command, cwd, env=None, succeeds=True):
    """All that the command printed."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=inherited | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (result.returncode == 0) == succeeds, result.stdout
    return result.stdout


def new_environment(folder):
    """Its folder of programs."""
    run(sys.executable, "-m", "venv", folder / "venv", cwd=folder)
    return folder / "venv" / "bin"


def assert_works(programs, folder):
    """The package and the command run, and give the same bits as the checkout's own build."""
    script = "import shardwise as sw; print(sw.__file__, sw.save('emb', [[1, 2]]).digest)"
    location, digest = run(programs / "python", "-c", script, cwd=folder).rsplit(maxsplit=1)
    assert Path(location).is_relative_to(programs.parent)
    assert digest == sw.digest([[1, 2]])
    assert digest in run(programs / "shardwise", "digest", "emb", cwd=folder)
    run(programs / "shardwise", "demo", cwd=folder)
    run(programs / "shardwise", "corpus", "build", "--max-series", 60, "--out", "rows", cwd=folder)
    run(ROOT / "build" / "bin" / "shardwise", "corpus", "verify", "--rows=all", "rows", cwd=folder)


def assert_sweeps(program, folder):
    """These sweeps run the command itself, which must then find its libraries."""
    sw.save(folder / "swept", ARRAY)
    brief = ["--warmup", 0, "--rounds", 1, "--finalists", 1, "--confirm-rounds", 1, "--json"]
    sizes = ["--set=m=9", "--set=inner=40", "--set=hidden=70", "--set=tiles=8"]
    (folder / "plans.toml").write_text("[[case]]\nname = 'again'")
    for name, *arguments in ["load", "swept"], ["mlp", "--plans", "plans.toml", *sizes]:
        run(program, "sweep", name, *arguments, "--output", name, *brief, cwd=folder)
        cases = json.loads((folder / name / "results.json").read_text())["cases"]
        assert cases[0]["status"] == "passed"


def libraries_started(*command, cwd):
    """By the loader's own account, so those that are opened late are among them."""
    account = run(*command, cwd=cwd, env={"LD_DEBUG": "libs"})
    return "\n".join(re.findall(r"calling init: (.*)", account))


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The sdist, and the wheel that was built from it, as `pip install SDIST` would build it."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, ROOT / "scripts" / "build_wheel.py", "--output", folder, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def sdist(dist):
    return dist / f"shardwise-{sw.__version__}.tar.gz"


@pytest.fixture(scope="module")
def wheel(dist):
    (path,) = dist.glob(f"shardwise-{sw.__version__}-*manylinux*.whl")
    return path


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    """Of an environment that holds the wheel."""
    folder = tmp_path_factory.mktemp("with a space")
    programs = new_environment(folder)
    run(programs / "pip", "install", wheel, cwd=folder)
    return programs


@pytest.mark.large
def test_the_wheel_works_in_a_clean_environment(programs, tmp_path):
    assert_works(programs, tmp_path)


@pytest.mark.large
def test_the_wheel_sweeps_with_its_own_command(programs, tmp_path):
    assert_sweeps(programs / "shardwise", tmp_path)


@pytest.mark.large
@pytest.mark.parametrize("command", [("shardwise", "demo"), ("python", "-c", "import shardwise")])
def test_the_wheel_loads_its_own_libraries_and_no_optional_one(programs, command, tmp_path):
    started = libraries_started(programs / command[0], *command[1:], cwd=tmp_path)
    paths = [Path(line).resolve() for line in started.splitlines() if BUNDLED.search(line)]
    names = {path.name.split("-")[0] for path in paths}
    assert names == {"libfmt", "libhwy", "libisal", "libpugixml"}
    assert all(path.is_relative_to(programs.parent) for path in paths)
    assert not re.search(r"/lib(curl|openblas|mpi)\b", started)


@pytest.mark.large
def test_the_wheel_joins_ranks_through_the_mpi_of_the_system(programs, tmp_path):
    require_mpi()
    sw.save(tmp_path / "emb", ARRAY)
    rank = Rank((programs / "shardwise", "digest", tmp_path / "emb", "--mpi", "--json"))
    assert report_of([rank, rank])["digest"] == sw.digest(ARRAY)


@pytest.mark.large
def test_the_command_of_the_wheel_works_outside_an_environment(wheel, tmp_path):
    target = tmp_path / "target"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "-t", target, wheel, cwd=tmp_path)
    program = target / "bin" / "shardwise"
    started = libraries_started("env", f"PYTHONPATH={target}", program, "--version", cwd=tmp_path)
    assert f"{target}/shardwise/" in started


@pytest.mark.large
def test_the_command_of_the_wheel_ends_as_the_native_one_at_a_closed_pipe(programs, command):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        for program in programs / "shardwise", command.program:
            assert subprocess.run([program, "--help"], stdout=closed).returncode == -signal.SIGPIPE


@pytest.mark.large
def test_the_wheel_holds_its_licences_and_one_plug_in_but_no_mpi(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        licences = {Path(name).stem: archive.read(name) for name in names if "/licenses/" in name}
    assert {"shardwise/py.typed", "shardwise/_native.pyi"} <= set(names)
    assert [name for name in names if not name.startswith("shardwise")] == []
    assert [name for name in names if re.search(r"mpi.*\.so|libopen-", name)] == [
        "shardwise/libshardwise_mpi.so"
    ]
    for name in "LICENSE", "NOTICE", "fmt", "highway", "isa-l", "xxhash", "nanobind", "robin-map":
        assert b"Copyright" in licences[name]


@pytest.mark.large
def test_the_sdist_holds_the_sources_and_nothing_built(sdist):
    with tarfile.open(sdist) as archive:
        names = {name.split("/", 1)[1] for name in archive.getnames()}
    assert {"LICENSE", "NOTICE", "CMakeLists.txt", "environment.yml"} <= names
    built = re.compile(r"^(build|dist|\.venv|\.git)/|\.(so|o|pyc)$")
    assert [name for name in names if built.search(name)] == []


@pytest.mark.large
def test_pip_names_all_the_missing_libraries_at_once(sdist, tmp_path):
    hidden = {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    hidden["CMAKE_ARGS"] = "-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON"
    pip = new_environment(tmp_path) / "pip"
    said = run(pip, "install", sdist, cwd=tmp_path, env=hidden, succeeds=False)
    mentions(
        said,
        "apt-get install libfmt-dev libhwy-dev libisal-dev libxxhash-dev libpugixml-dev\n",
        "cxx-compiler fmt libhwy isa-l xxhash pugixml\n",
    )
    assert said.count("CMake Error") == 1


@pytest.mark.large
def test_the_wheel_that_pip_builds_works_with_the_libraries_of_the_system(dist, tmp_path):
    kept = ROOT / "build" / "wheel"  # What `dist` has compiled.
    options = [
        "--no-deps",
        "--no-build-isolation",
        f"--config-settings=build-dir={kept}/{{wheel_tag}}",
    ]
    run(sys.executable, "-m", "pip", "wheel", *options, kept / "source", cwd=tmp_path)
    programs = new_environment(tmp_path)
    run(programs / "pip", "install", *tmp_path.glob("*.whl"), cwd=tmp_path)
    assert_works(programs, tmp_path)


@pytest.mark.large
def test_pip_finds_in_git_the_sources_of_that_wheel(sdist, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    pip = new_environment(tmp_path) / "pip"
    said = run(pip, "install", "--dry-run", "--no-deps", f"git+{ROOT.as_uri()}", cwd=tmp_path)
    assert f"Would install shardwise-{sw.__version__}" in said
    with tarfile.open(sdist) as archive:
        names = {name.split("/", 1)[1] for name in archive.getnames()}
    in_git = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    assert names - set(in_git.splitlines()) == {"PKG-INFO"}


@pytest.mark.large
@pytest.mark.skipif(not os.environ.get("SHARDWISE_TEST_CONDA"), reason="set SHARDWISE_TEST_CONDA=1")
def test_pip_builds_it_with_the_packages_of_conda_forge(tmp_path):
    require("micromamba", shutil.which("micromamba"))
    prefix = tmp_path / "conda"
    run("micromamba", "create", "-y", "-p", prefix, "-f", ROOT / "environment.yml", cwd=tmp_path)
    run("micromamba", "run", "-p", prefix, "pip", "install", UNOPTIMISED, ROOT, cwd=tmp_path)
    assert_works_from_conda(prefix, tmp_path)


def assert_works_from_conda(prefix, folder):
    program = prefix / "bin" / "shardwise"
    assert_works(program.parent, folder)
    assert_sweeps(program, folder)
    tinycast = ["corpus", "build", "--recipe", "tinycast", "--max-series", 1, "--out", "tinycast"]
    started = libraries_started(program, *tinycast, cwd=folder)
    paths = re.findall(r".*/lib(?:fmt|hwy|isal|openblas|stdc\+\+)\.so.*", started)
    assert len(paths) == 5
    assert all(Path(path).is_relative_to(prefix) for path in paths)


def test_make_lists_what_a_conda_environment_lacks_and_leaves_apt_alone(tmp_path):
    for name in "apt-get", "sudo":
        (tmp_path / name).write_text(f"#!/bin/sh\ntouch {tmp_path}/called\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "conda-c++").symlink_to(shutil.which("false"))
    env = {
        "CONDA_PREFIX": str(tmp_path),
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "CXX": "conda-c++",
    }
    script = ROOT / "scripts" / "install-system.sh"
    said = run(script, "build", cwd=tmp_path, env=env, succeeds=False)
    mentions(said, "hwy/highway.h", "environment.yml")
    assert not (tmp_path / "called").exists()


def test_another_project_finds_the_installed_library(tmp_path):
    prefix = tmp_path / "prefix"
    run("cmake", "--install", ROOT / "build", "--prefix", prefix, cwd=tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\n"
        "project(user LANGUAGES CXX)\n"
        "find_package(shardwise 0.1 REQUIRED)\n"
        "add_executable(user load.cpp)\n"
        "target_link_libraries(user PRIVATE shardwise::shardwise)\n"
    )
    (tmp_path / "load.cpp").write_text((ROOT / "examples" / "load.cpp").read_text())
    run("cmake", "-S.", "-Bbuild", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert "100000 rows" in run(tmp_path / "build" / "user", cwd=tmp_path)
    assert sw.__version__ in run(prefix / "bin" / "shardwise", "--version", cwd=tmp_path)
