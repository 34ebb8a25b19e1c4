"""Load, save and check large arrays that live in shards.

A source is an .npy file, a folder of shards, a glob, "FILE.npz:KEY", "FILE.safetensors:KEY", a list
of those, or an `Array` from `open`. A set is arrays with names, such as a checkpoint: see
`open_set`.
"""

import importlib as _importlib
import types as _types
import typing as _typing

from . import _native, corpus
from ._array import Array, Shard
from ._array_set import ArraySet
from ._batches import Batches
from ._capture import capture
from ._compare import Comparison, assert_close, compare
from ._compare_models import compare_models
from ._device_array import DeviceArray
from ._devices import BackendInfo, DeviceInfo, ProbeReport, devices, probe
from ._errors import BackendUnavailable, Error
from ._load_into import LoadReport, load_into
from ._parity import Parity, parity
from ._recorder import Recorder
from ._save import SaveReport, digest, save
from ._sets import iter_set, load_set, open_set
from ._verbs import load, load_tiles, open
from ._views import concatenate, stack
from ._writer import Writer

__all__ = [
    "Array",
    "ArraySet",
    "BackendInfo",
    "BackendUnavailable",
    "Batches",
    "Comparison",
    "DeviceArray",
    "DeviceInfo",
    "Error",
    "LoadReport",
    "Parity",
    "ProbeReport",
    "Recorder",
    "SaveReport",
    "Shard",
    "Writer",
    "assert_close",
    "capture",
    "compare",
    "compare_models",
    "concatenate",
    "corpus",
    "devices",
    "digest",
    "iter_set",
    "load",
    "load_into",
    "load_set",
    "load_tiles",
    "open",
    "open_set",
    "parity",
    "probe",
    "save",
    "stack",
]
__version__: str = _native.version

# Pickles and tracebacks then carry the public names, which stay put when private modules move.
for _name in __all__:
    if _name != "corpus":
        globals()[_name].__module__ = __name__
del _name

if _typing.TYPE_CHECKING:
    from . import legate as legate
    from . import mpi as mpi
else:

    def __getattr__(name: str) -> _types.ModuleType:
        if name in ("legate", "mpi"):
            return _importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
