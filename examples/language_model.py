"""Trains a tiny language model on a mixture of two token files, and changes the mixture halfway.

    python examples/language_model.py

It needs PyTorch, and no file: its tokens are the bytes of the prose and the code in Python's own
library. A real corpus would be tokenised once into the same kind of file.
"""

import itertools
import sysconfig
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch

import shardwise as sw

VOCABULARY, CONTEXT, WIDTH, STEPS = 256, 64, 64, 60


class Model(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.embed = torch.nn.Embedding(VOCABULARY, WIDTH)
        self.places = torch.nn.Parameter(torch.zeros(CONTEXT, WIDTH))
        self.layer = torch.nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0, batch_first=True)
        self.head = torch.nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """The loss in predicting each token from those before it."""
        past = torch.nn.Transformer.generate_square_subsequent_mask(CONTEXT)
        hidden = self.layer(self.embed(tokens[:, :-1]) + self.places, past, is_causal=True)
        logits = self.head(hidden)
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def token_file(path: Path, text: bytes) -> sw.Array:
    np.frombuffer(text, np.uint8).astype(np.uint16).tofile(path)
    return sw.open(path, raw="uint16", dtype="int64")


def train(folder: Path) -> None:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    prose = token_file(folder / "prose.bin", "".join(topics.values()).encode())
    code = token_file(folder / "code.bin", b"".join(map(Path.read_bytes, modules)))
    print(f"{len(prose):,} tokens of prose and {len(code):,} of code")

    torch.manual_seed(0)
    torch.set_num_threads(1)  # The model is too small to gain from more.
    model = Model()
    optimiser = torch.optim.AdamW(model.parameters(), lr=5e-3)

    drawn = [0, 0]
    for weights in [0.7, 0.3], [0.2, 0.8]:
        # With `start`, each file goes on from where it was, so no window comes twice.
        mixture = sw.Batches(
            [prose, code],
            weights=weights,
            start=drawn,
            window=CONTEXT + 1,
            stride=CONTEXT,
            batch_size=32,
            epochs=None,
            framework="torch",
        )
        for step, tokens in enumerate(itertools.islice(mixture, STEPS)):
            loss = model(tokens)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            if step % 20 == 0:
                print(f"weights {weights}, step {step}: loss {loss.item():.3f}")
        drawn = mixture.drawn(STEPS)
        print(f"so far {drawn[0]} windows of prose and {drawn[1]} of code")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        train(Path(temporary))
