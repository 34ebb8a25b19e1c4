"""The Python examples, run as a user would run them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
FLAGS = ["--L", "64", "--variant", "v2", "--tag", "gpu_f16"]
CANNOT_FETCH = 3


def example(name, folder, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)


def save_run(root, cache, tag, run, probs):
    for folder in ("results", cache):
        (root / folder).mkdir(parents=True, exist_ok=True)
    rows = [{"key": f"q{at}", "probs": [p, 1 - p]} for at, p in enumerate(probs)]
    (root / f"results/litert_{tag}_rows_{run}.json").write_text(json.dumps({"rows": rows}))
    np.savez(root / cache / f"hsel_{tag}_{run}.npz", **{r["key"]: r["probs"] for r in rows})


@pytest.mark.parametrize(
    ("flags", "cache", "run"),
    [
        ([], "cache/r3", "L64_v2"),
        (["--model", "4b"], "cache/r4b", "L64_4b_v2"),
        (["--cache", "states"], "states", "L64_v2"),
    ],
)
def test_gpu_vs_cpu_finds_the_runs_and_writes_its_report_once(tmp_path, flags, cache, run):
    save_run(tmp_path, cache, "gpu_f16", run, [0.25, 0.75 + 2**-7])
    save_run(tmp_path, cache, "cpu", run, [0.25, 0.75])
    result = example("gpu_vs_cpu.py", tmp_path, *FLAGS, *flags)
    assert result.returncode == 0, result.stderr
    out = tmp_path / f"results/litert_gpu_f16_vs_cpu_{run}.json"
    report = json.loads(out.read_text())
    assert (report["questions"], report["max_abs_dp"], report["h_sel_max_abs"]) == (2, 2**-7, 2**-7)
    assert report["gpu_parity_file"] == f"results/litert_gpu_f16_parity_{run}.json"
    assert "gpu_f16" in report["what"]
    assert report.pop("top10_by_dp")[0]["key"] == "q1"
    assert json.loads(result.stdout) == report

    out.write_text("mine")
    again = example("gpu_vs_cpu.py", tmp_path, *FLAGS, *flags)
    assert (again.returncode, out.read_text()) == (2, "mine")
    assert out.name in again.stderr


@pytest.mark.parametrize(("suffix", "status"), [("_smoke1", 0), ("", 1)])
def test_a_shorter_cpu_run_passes_only_under_a_suffix(tmp_path, suffix, status):
    save_run(tmp_path, "cache/r3", "gpu_f16", "L64_v2", [0.25, 0.75])
    save_run(tmp_path, "cache/r3", "cpu", f"L64_v2{suffix}", [0.25])
    assert example("gpu_vs_cpu.py", tmp_path, *FLAGS, "--cpu-sfx", suffix).returncode == status
    out = tmp_path / f"results/litert_gpu_f16_vs_cpu_L64_v2{suffix}.json"
    report = json.loads(out.read_text())
    assert (report["questions"], report["missing_in_cpu"]) == (1, ["q1"])


def test_a_missing_run_is_an_error_that_leaves_no_report(tmp_path):
    save_run(tmp_path, "cache/r3", "gpu_f16", "L64_v2", [0.25])
    result = example("gpu_vs_cpu.py", tmp_path, *FLAGS)
    assert (result.returncode, list(tmp_path.rglob("*_vs_*"))) == (2, [])
    assert "cpu_" in result.stderr


@pytest.mark.large
def test_a_real_classifier_moves_a_little_in_bfloat16(tmp_path):
    result = example("classifier_precision.py", tmp_path, "--keep", ".", "--html", "report.html")
    if result.returncode == CANNOT_FETCH:
        pytest.skip(result.stderr.splitlines()[-1])
    # Which side of the limit the run falls on depends on the processor's bfloat16 kernels.
    assert (result.returncode, result.stdout[:4]) in [(0, "PASS"), (1, "FAIL")], result.stderr
    narrow, wide = (
        json.loads((tmp_path / f"{t}.json").read_text()) for t in ("bfloat16", "float32")
    )
    assert (narrow["backend"], len(narrow["rows"])) == ("cpu", 36)
    answers = {row["key"]: row["argmax_key"] for row in narrow["rows"]}
    assert answers["A warm, funny film that trusts its audience."] == "POSITIVE"
    assert answers["The jokes are stale and the cast looks bored."] == "NEGATIVE"
    errors = np.subtract(*([row["probs"] for row in run["rows"]] for run in (narrow, wide)))
    assert 0 < np.abs(errors).max() < 0.2
    assert "<html" in (tmp_path / "report.html").read_text()


def printed_by(name, folder):
    result = example(name, folder)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.large
def test_uneven_shards_become_a_tensor_and_shuffled_batches(tmp_path):
    text = printed_by("embeddings.py", tmp_path)
    assert text.startswith("12 shards make a torch.float32 of (1000, 384)")
    assert re.findall(r"batch of (\d+)", text) == ["256", "256", "256", "232"]
    assert "[0, 1, 2, 3]" not in text


@pytest.mark.large
def test_an_embedding_job_resumes_after_a_kill(tmp_path):
    result = example("resumed_embedding.py", tmp_path)
    if result.returncode == CANNOT_FETCH:
        pytest.skip(result.stderr.splitlines()[-1])
    assert result.returncode == 0, result.stderr
    first, total, embeddings, labels, second, _, accuracy, guess = map(
        float, re.findall(r"\d[\d.]*", result.stdout)
    )
    assert first == 0 < embeddings == labels == second < total
    assert accuracy > 0.75 > 2 * guess


@pytest.mark.large
def test_a_forecaster_learns_from_the_stream(tmp_path):
    text = printed_by("forecaster.py", tmp_path)
    naive, first, *_, last = map(float, re.findall(r"held-out loss (\S+)", text))
    assert last < 0.9 * min(naive, first)


@pytest.mark.large
def test_a_language_model_learns_from_a_mixture_whose_weights_change(tmp_path):
    text = printed_by("language_model.py", tmp_path)
    first, *_, last = map(float, re.findall(r"loss (\S+)", text))
    assert last < 0.6 * first
    assert re.findall(r"(\d+) windows of prose and (\d+)", text) == [
        ("1344", "576"),
        ("1728", "2112"),
    ]


@pytest.mark.large
def test_the_layer_with_the_wrong_weight_is_named_first(tmp_path):
    verdict = printed_by("diverging_layer.py", tmp_path).splitlines()[0]
    assert re.fullmatch(r"FAIL: .* the first being '9\.linear1'\.", verdict)


@pytest.mark.large
@pytest.mark.parametrize(
    ("model", "count"), [("distilbert/distilgpt2", 76), ("HuggingFaceTB/SmolLM2-135M", 272)]
)
def test_a_real_checkpoint_is_loaded_converted_and_halved(tmp_path, model, count):
    result = example("checkpoint.py", tmp_path, "--model", model)
    if result.returncode == CANNOT_FETCH:
        pytest.skip(result.stderr.splitlines()[-1])
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(f"{count} arrays")
    assert "two make the whole" in result.stdout
