"""Embeds texts with a real model, is killed half-way, resumes, and then trains a probe.

    python examples/resumed_embedding.py [--model sentence-transformers/all-MiniLM-L6-v2]

It needs PyTorch and transformers. The texts are docstrings from Python's own library, and the probe
learns which package each is from. The status is 3 if the model cannot be fetched.
"""

import argparse
import ast
import multiprocessing
import sys
import sysconfig
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path

import torch

import shardwise as sw

PACKAGES = ["asyncio", "email", "importlib", "logging", "unittest"]
BATCH = 32


def labelled_texts() -> list[tuple[str, int]]:
    """Each docstring once, with its package, in an order that is the same in every run."""
    found = {}
    for label, package in enumerate(PACKAGES):
        for path in sorted(Path(sysconfig.get_path("stdlib"), package).glob("*.py")):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef) and len(ast.get_docstring(node) or "") > 60:
                    found[str(ast.get_docstring(node))] = label
    return sorted(found.items())


def embed_all(model_name: str, folder: Path, half_way: Connection | None = None) -> None:
    """The job. Running it again goes on from its last commit."""
    from transformers import AutoModel, AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(model_name)
        model = AutoModel.from_pretrained(model_name).eval()
    except OSError as error:
        print(f"cannot fetch {model_name}: {error}", file=sys.stderr)
        sys.exit(3)
    texts = labelled_texts()
    with sw.Writer(folder, append=True) as writer, torch.no_grad():
        print(f"starting at text {writer.rows} of {len(texts)}", flush=True)
        for start in range(writer.state.get("next", 0), len(texts), BATCH):
            batch, labels = zip(*texts[start : start + BATCH], strict=True)
            tokens = tokenizer(
                list(batch), padding=True, truncation=True, max_length=32, return_tensors="pt"
            )
            mask = tokens["attention_mask"][..., None]
            vectors = (model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)
            writer.append({"x": vectors, "y": torch.tensor(labels)})
            writer.commit(state={"next": start + len(batch)})
            if half_way and 2 * writer.rows > len(texts):
                half_way.send(True)


def train_probe(folder: Path) -> None:
    arrays = sw.open_set(folder)
    training = {name: array.view[::2] for name, array in arrays.items()}
    probe = torch.nn.Linear(arrays["x"].shape[1], len(PACKAGES))
    optimizer = torch.optim.Adam(probe.parameters(), 0.01)
    for batch in sw.Batches(training, batch_size=64, epochs=20, framework="torch"):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(probe(batch["x"]), batch["y"]).backward()
        optimizer.step()
    x, y = (torch.from_numpy(arrays[name][1::2]) for name in ("x", "y"))
    right = (probe(x).argmax(1) == y).float().mean()
    print(f"held-out accuracy {right:.2f}, where one guess gets {y.bincount().max() / len(y):.2f}")


def main(model_name: str, folder: Path) -> None:
    context = multiprocessing.get_context("spawn")
    news, half_way = context.Pipe()
    job = context.Process(target=embed_all, args=(model_name, folder, half_way))
    job.start()
    while not news.poll(0.1):
        if job.exitcode is not None:
            sys.exit(job.exitcode)
    job.kill()
    job.join()
    left = sw.open_set(folder)
    print(f"the kill left {len(left['x'])} embeddings and {len(left['y'])} labels")

    embed_all(model_name, folder)
    assert sw.load(f"{folder}/:y").tolist() == [label for _, label in labelled_texts()]
    train_probe(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().model, Path(scratch))
