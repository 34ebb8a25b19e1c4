"""The manual's links lead somewhere, its names exist, and its examples run. See manual.py."""

import ast
import functools
import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import manual
import shardwise as sw
from helpers import save_npy
from mpi_helpers import COMMAND, SETTINGS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_every_link_within_the_repository_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def look_up(dotted):
    return functools.reduce(getattr, dotted.split(".")[1:], sw)


@functools.cache
def help_of(*words):
    return subprocess.run([COMMAND, *words, "--help"], capture_output=True, text=True).stdout


def check_command(text):
    words = shlex.split(text)
    words, path = words[words.index("shardwise") + 1 :], []
    while (listed := help_of(*path).partition("\nCommands:")[2]) and words[0][0] != "-":
        assert re.search(rf"^  {re.escape(words[0])} ", listed, re.MULTILINE), text
        path.append(words.pop(0))
    flags = re.findall(r"^  (?:-\w,)?(--[\w-]+)", help_of(*path), re.MULTILINE)
    assert {word.partition("=")[0] for word in words if word.startswith("--")} <= set(flags), text


def check_calls(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Call) and re.fullmatch(r"sw[\w.]+", name := ast.unparse(node.func)):
            keywords = {keyword.arg: None for keyword in node.keywords if keyword.arg}
            inspect.signature(look_up(name)).bind(*node.args, **keywords)


@every_page
def test_every_name_argument_and_flag_exists_as_it_is_written(page):
    for name in re.findall(r"\bsw(?:\.\w+)+", page.read_text()):
        look_up(name)
    for block in manual.blocks(page):
        for _, text in block.statements():
            (check_calls if block.language == "python" else check_command)(text)


@every_page
def test_every_mark_has_something_to_act_on(page):
    blocks = manual.blocks(page)
    assert sum(len(block.marks) for block in blocks) == page.read_text().count("<!-- test")
    for block in blocks:
        fragments = [values[0] for values in block.marked("run") + block.marked("skip")]
        for fragment in fragments + [values[1] for values in block.marked("add")]:
            assert any(fragment in text for _, text in block.statements()), fragment


def save_run(path, probs, **labels):
    rows = [{"key": f"q{number}", "probs": row} for number, row in enumerate(probs, 1)]
    path.write_text(json.dumps({**labels, "rows": rows}))


def stock_arrays(folder):
    rng = np.random.default_rng(0)
    for number, rows in enumerate((700, 1, 499)):
        save_npy(folder / f"emb/train_{number}.npy", rng.standard_normal((rows, 16), np.float32))
    weights = {"lm_head.weight": rng.standard_normal((8, 4), np.float32)}
    weights["lm_head.bias"] = np.ones(8, np.float32)
    for name in (".", "converted", "model"):
        (folder / name).mkdir(exist_ok=True)
        save_file(weights, folder / name / "model.safetensors")
    save_npy(folder / "weights/part_0.npy", np.zeros((4, 4), "V2"))
    save_npy(folder / "gpu_out/part_0.npy", weights["lm_head.weight"])
    save_npy(folder / "cpu_out.npy", weights["lm_head.weight"])


def stock_runs(folder):
    """Two runs that agree, and the two whose report docs/parity.md shows."""
    cpu = [[0.6, 0.3, 0.1], [0.505, 0.495], [0.9, 0.1]]
    gpu = [[0.630999, 0.279, 0.09], [0.498, 0.502], [0.901, 0.099]]
    save_run(folder / "cpu_rows.json", cpu)
    save_run(folder / "gpu_rows.json", cpu)
    save_run(folder / "cpu.json", cpu, backend="cpu")
    save_run(folder / "gpu.json", gpu, backend="cuda", device="NVIDIA H100")
    np.savez(folder / "cpu.npz", q1=[0.0], q2=[0.0], q3=[0.0])
    np.savez(folder / "gpu.npz", q1=[0.0412], q2=[0.0087], q3=[0.0021])
    for name in ("cpu_layers.npz", "gpu_layers.npz"):
        np.savez(folder / name, first=np.ones(3), second=np.zeros(3))


def stock_sweeps(folder):
    (folder / "bench").write_text('#!/bin/sh\necho "ms=$2 PASS"\n')
    (folder / "bench").chmod(0o755)
    (folder / "order.json").write_text(json.dumps(list(range(255, -1, -1))))


@pytest.fixture
def folder(tmp_path):
    """Has the files that the examples take for granted."""
    for stock in (stock_arrays, stock_runs, stock_sweeps):
        stock(tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return tmp_path


def run_page(page, folder, *flags):
    environment = {
        **os.environ,
        **SETTINGS,
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PATH": f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}",
        "SHARDWISE_LOCK_DIR": str(folder),
        "TMPDIR": str(folder),
    }
    return subprocess.run(
        [sys.executable, manual.__file__, page, *flags],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )


def runs_of(page):
    """Without the blocks that need large packages, and with them."""
    blocks = [b for b in manual.blocks(page) if any(b.statements_to_run()) or b.marked("then")]
    if any(not block.marked("needs") for block in blocks):
        yield pytest.param(page, [], id=page.name)
    if any(block.marked("needs") for block in blocks):
        yield pytest.param(page, ["--large"], id=f"{page.name}-whole", marks=pytest.mark.large)


@pytest.mark.parametrize(("page", "flags"), [run for page in PAGES for run in runs_of(page)])
def test_the_examples_run(page, flags, folder):
    result = run_page(page, folder, *flags)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```python\nx = 1\nassert sw.load('emb/').ndim == x\n```", "line 3"),
        ("```sh\nshardwise info absent/\n```", "exited with 2"),
        ("```sh\nshardwise info emb/\n```\n<!-- test: printed -->\n```\n7\n```", "printed this"),
        ("```python\nprint('scheme://host')\n```", "may not name an address"),
    ],
)
def test_a_wrong_example_fails(folder, text, complaint):
    (folder / "page.md").write_text(text + "\n")
    result = run_page(folder / "page.md", folder)
    assert result.returncode == 1
    assert complaint in result.stderr


def test_an_unknown_name_or_flag_fails():
    for text in ("shardwise corpus built", "shardwise read emb/ --row 0:1"):
        with pytest.raises(AssertionError):
            check_command(text)
    with pytest.raises(TypeError, match="row"):
        check_calls("sw.load('emb/', row=1)")
