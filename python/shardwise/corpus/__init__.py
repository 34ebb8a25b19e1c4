"""Synthetic time series for forecasting models: generate, store, check and train on them."""

from ._batches import Batch, Stream, Windows
from ._commands import BuildReport, VerifyReport, build, plot, to_arrow, verify
from ._corpus import Corpus, open
from ._recipe import Recipe, generate

__all__ = [
    "Batch",
    "BuildReport",
    "Corpus",
    "Recipe",
    "Stream",
    "VerifyReport",
    "Windows",
    "build",
    "generate",
    "open",
    "plot",
    "to_arrow",
    "verify",
]

# Pickles and tracebacks then carry the public names, which stay put when private modules move.
for _name in __all__:
    globals()[_name].__module__ = __name__
del _name
