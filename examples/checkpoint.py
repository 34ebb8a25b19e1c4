"""Lists a real checkpoint, loads it, converts it and halves it, and proves each step.

    python examples/checkpoint.py [--model HuggingFaceTB/SmolLM2-135M]

It needs PyTorch and transformers. The model is a name on the Hugging Face Hub, or a folder, of the
GPT-2 or the Llama family. The status is 3 if it cannot be fetched.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import cached_file

import shardwise as sw

# GPT-2's files hold attention masks, which the model makes for itself.
MASKS = ["*.attn.bias", "*.attn.masked_bias"]
# The axis along which tensor parallelism cuts each MLP matrix. GPT-2 stores its own transposed.
CUTS = {"c_fc": 1, "mlp.c_proj": 0, "gate_proj": 0, "up_proj": 0, "down_proj": 1}


def logits_of(model: Any, folder: Path) -> Any:
    tokens = AutoTokenizer.from_pretrained(folder)("Checkpoints are arrays", return_tensors="pt")
    with torch.no_grad():
        return model.eval()(**tokens).logits


def load(folder: Path, weights: sw.ArraySet) -> None:
    reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model = AutoModelForCausalLM.from_config(
        AutoConfig.from_pretrained(folder), dtype=torch.float32
    )
    # The file has no lm_head: that is tied to the embedding, and so is loaded with it.
    has_prefix = any(name.startswith(model.base_model_prefix) for name in weights)
    sw.load_into(model, weights, rename=None if has_prefix else {"^": "transformer."})
    sw.assert_close(logits_of(model, folder), logits_of(reference, folder), exact=True)
    print("load_into gives the logits of from_pretrained, bit for bit")


def convert(folder: Path, out: Path) -> None:
    report = sw.save(out, sw.open_set(folder, ignore=MASKS, dtype="bfloat16"), shard_bytes=10**8)
    sw.assert_close(out, folder, ignore=MASKS, expected_as="bfloat16", exact=True)
    ours, theirs = (
        AutoModelForCausalLM.from_pretrained(f, dtype=torch.bfloat16) for f in (out, folder)
    )
    assert sw.digest(ours.state_dict()) == sw.digest(theirs.state_dict())
    print(f"{len(report.shards)} bfloat16 shards open with from_pretrained: {report.digest}")


def halve(weights: sw.ArraySet) -> None:
    axes = {n: axis for n in weights for part, axis in CUTS.items() if n.endswith(f"{part}.weight")}

    def half(name: str, rank: int) -> sw.Array:
        size = weights[name].shape[axes[name]] // 2
        part = slice(rank * size, (rank + 1) * size)
        return weights[name].view[:, part] if axes[name] else weights[name].view[part]

    ranks = [
        sw.load_set({name: half(name, rank) for name in axes}, framework="torch") for rank in (0, 1)
    ]
    joined = {name: torch.cat([rank[name] for rank in ranks], axis) for name, axis in axes.items()}
    sw.assert_close(joined, weights, only=list(axes), exact=True)
    size = sum(tensor.nbytes for tensor in ranks[0].values())
    print(f"a rank's half of {len(axes)} matrices is {size / 1e6:.0f} MB, and two make the whole")


def fetch(model: str) -> Path:
    """The folder of the model's files, in Hugging Face's cache unless it is a folder already."""
    try:
        AutoTokenizer.from_pretrained(model)
        AutoConfig.from_pretrained(model)
        return Path(cached_file(model, "model.safetensors")).parent
    except OSError as error:
        print(f"cannot fetch {model}: {error}", file=sys.stderr)
        sys.exit(3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default="distilbert/distilgpt2")
    folder = fetch(parser.parse_args().model)

    weights = sw.open_set(folder, ignore=MASKS)  # only the headers are read
    size = sum(array.nbytes for array in weights.values())
    print(f"{len(weights)} arrays, {size / 1e6:.0f} MB: {sw.digest(weights)}")
    load(folder, weights)
    with tempfile.TemporaryDirectory() as scratch:
        convert(folder, Path(scratch))
    halve(weights)


if __name__ == "__main__":
    main()
