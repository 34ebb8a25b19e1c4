"""A small MLP that forecasts any series from its past alone. It is not told the period."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from bench.tools.corpus_peers import Rows, Values

CONTEXT, HORIZON, WIDTH, BATCH = 192, 24, 256, 256
SHORTEST = 12


def _forecast(model: Any, pasts: torch.Tensor, known: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """From the last `known` values of each past: its changes to come, and the unit they are in."""
    known = known[:, None]
    mask = torch.arange(CONTEXT, 0, -1) <= known
    changes = (pasts - pasts[:, -1:]) * mask
    unit = changes.abs().sum(1, keepdim=True) / known + 1e-12  # A past may be flat.
    inputs = torch.cat([changes / unit, torch.log(known / CONTEXT)], 1)
    return model(inputs.float()), unit


def train(rows: Rows, steps: int, seed: int) -> Any:
    """The first weights and the windows depend on the seed alone, and not on the rows' values."""
    torch.manual_seed(seed)
    model = torch.nn.Sequential(
        torch.nn.Linear(CONTEXT + 1, WIDTH),
        torch.nn.ReLU(),
        torch.nn.Linear(WIDTH, WIDTH),
        torch.nn.ReLU(),
        torch.nn.Linear(WIDTH, HORIZON),
    )
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 3e-3, steps, pct_start=0.1, cycle_momentum=False
    )
    windows = torch.from_numpy(rows).unfold(1, CONTEXT + HORIZON, 1)
    for _ in range(steps):
        batch = windows[tuple(torch.randint(size, (BATCH,)) for size in windows.shape[:2])]
        # Many real series are short, so pasts are cut to log-uniform lengths. A fifth stay whole.
        known = (SHORTEST * (2 * CONTEXT / SHORTEST) ** torch.rand(BATCH)).clamp(max=CONTEXT).int()
        changes, unit = _forecast(model, batch[:, :CONTEXT], known)
        truth = (batch[:, CONTEXT:] - batch[:, CONTEXT - 1 : CONTEXT]) / unit
        optimiser.zero_grad()
        # With absolute errors, a huge jump after a flat past pulls no harder than any other miss.
        (changes - truth).abs().mean().backward()
        optimiser.step()
        schedule.step()
    return model


def predict(model: Any, pasts: Sequence[Values], horizon: int) -> Values:
    recent = [past[-CONTEXT:] for past in pasts]
    padded = np.array([np.pad(past, (CONTEXT - len(past), 0)) for past in recent])
    known = torch.tensor([len(past) for past in recent])
    with torch.no_grad():
        changes, unit = _forecast(model, torch.from_numpy(padded), known)
    forecasts: Values = padded[:, -1:] + (changes[:, :horizon] * unit).numpy()
    return forecasts
