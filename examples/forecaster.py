"""Trains a tiny forecaster on the endless stream, and scores it on series that it has not seen.

    python examples/forecaster.py

It needs PyTorch, and no file.
"""

import itertools

import torch
from torch.utils.data import DataLoader

import shardwise as sw

CONTEXT, HORIZON, STEPS = 192, 16, 300


def stream(shard: int, batch_size: int) -> sw.corpus.Stream:
    # Each window is cut from a new row, so the rows are not much longer than it.
    return sw.corpus.Stream(
        recipe="pretrain", batch_size=batch_size, window=CONTEXT + HORIZON, length=512, shard=shard
    )


def split(windows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The past and the future, scaled by the past alone, and with its last value at 0."""
    past = windows[:, :CONTEXT]
    deviation = past.std(1, keepdim=True) + 1e-3  # A window may be flat.
    scaled = (windows - past[:, -1:]) / deviation
    return scaled[:, :CONTEXT], scaled[:, CONTEXT:]


def main() -> None:
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(CONTEXT, 128), torch.nn.GELU(), torch.nn.Linear(128, HORIZON)
    )
    optimiser = torch.optim.Adam(model.parameters(), lr=2e-3)
    loss = torch.nn.L1Loss()

    # Shards are independent of each other, so shard 1 is held out.
    held_past, held_future = split(torch.from_numpy(stream(shard=1, batch_size=512)[0]["window"]))
    print(f"repeating the last value: held-out loss {held_future.abs().mean():.3f}")

    loader = DataLoader(stream(shard=0, batch_size=64), batch_size=None)
    for step, batch in enumerate(itertools.islice(loader, STEPS), 1):
        past, future = split(batch["window"])
        optimiser.zero_grad()
        loss(model(past), future).backward()
        optimiser.step()
        if step == 1 or step % 100 == 0:
            with torch.no_grad():
                print(f"step {step}: held-out loss {loss(model(held_past), held_future):.3f}")


if __name__ == "__main__":
    main()
