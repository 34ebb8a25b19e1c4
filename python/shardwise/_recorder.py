"""`Recorder`: writes a run in the form that `parity` reads."""

import contextlib
import json
import math
import os
import re
import sys
import threading
import zipfile
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arguments, _dlpack, _memory, _rows
from ._device_array import DeviceArray
from ._errors import InvalidError, WrongTypeError
from ._new_file import NewFile

_DLPACK_BACKENDS = {**_dlpack.GPU_BACKENDS, 4: "opencl", 7: "vulkan", 8: "metal", 14: "xpu"}
_PLACE = re.compile(r"(cpu|cuda|rocm|xpu|opencl|vulkan|metal)(?::([0-9]+))?", re.IGNORECASE)


class Place(NamedTuple):
    backend: str
    number: int | None = None
    name: str | None = None

    def agrees_with(self, other: "Place") -> bool:
        """A place with no number agrees with any."""
        numbers = {self.number, other.number} - {None}
        return self.backend == other.backend and len(numbers) < 2

    def __str__(self) -> str:
        label = self.backend if self.number is None else f"{self.backend}:{self.number}"
        return f"{label} ({self.name})" if self.name else label


_CPU = Place("cpu")


def _parse(text: str | None) -> Place | None:
    match = _PLACE.fullmatch(text or "")
    return Place(match[1].lower(), int(match[2]) if match[2] else None) if match else None


def _torch_place(device: Any) -> Place:
    torch = sys.modules["torch"]
    if device.type not in ("cuda", "xpu"):
        return _CPU if device.type == "cpu" else Place(device.type, device.index)
    # A ROCm build calls its devices "cuda" too.
    backend = "rocm" if device.type == "cuda" and torch.version.hip is not None else device.type
    return Place(backend, device.index, getattr(torch, device.type).get_device_name(device))


def _place(value: Any) -> Place | None:
    if isinstance(value, DeviceArray):
        if value.actual_device == "cpu":
            return _CPU
        return Place(value.actual_device, value._handle.device.index, value.device_name)
    if _memory.is_torch_tensor(value):
        return _torch_place(value.device)
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return None
    kind, number = map(int, value.__dlpack_device__())
    if kind in _dlpack.HOST_DEVICE_TYPES:
        return _CPU
    return Place(_DLPACK_BACKENDS.get(kind, f"dlpack-{kind}"), number)


def _torch_has_used_a_gpu() -> bool:
    runtimes = (getattr(sys.modules.get("torch"), name, None) for name in ("cuda", "xpu"))
    return any(runtime is not None and runtime.is_initialized() for runtime in runtimes)


class Provenance:
    """Which back end and device made a run: what the caller said, and where the rows have been.

    A tensor on a device shows where it was computed. One on the CPU shows less, because it may be a
    copy, and a NumPy array or a list shows nothing.
    """

    def __init__(self, backend: str | None, device: str | None) -> None:
        for name, value in (("backend", backend), ("device", device)):
            if value is not None and not (isinstance(value, str) and value):
                raise WrongTypeError(f'{name} must be a name such as "cuda", not {value!r}.')
        self._backend = None if backend is None else _parse(backend) or Place(backend)
        self._device = device
        self.seen: Place | None = None
        place = _parse(device)
        if place and (said := _parse(backend)) and not place.agrees_with(said):
            raise InvalidError(f"backend is {backend!r}, but device is {device!r}.")

    def check(self, values: Iterable[object]) -> Place | None:
        """What `seen` becomes with a row of these values."""
        places = {place for place in map(_place, values) if place}
        # Beside a tensor that is still on its device, one on the CPU is a copy.
        places = places - {_CPU} or places
        if not places:
            return self.seen
        place, *others = sorted(places, key=str)
        if others:
            raise InvalidError(f"Its tensors are on both {place} and {others[0]}.")
        if conflict := self._conflict(place):
            advice = " Record tensors where they were computed, before any .cpu()."
            moved = _CPU in (place, self.seen)
            raise InvalidError(f"It is on {place}, but {conflict}.{advice if moved else ''}")
        return place

    def _conflict(self, place: Place) -> str | None:
        if self.seen and not place.agrees_with(self.seen):
            return f"the rows before it were on {self.seen}"
        if self._backend and not place.agrees_with(self._backend):
            return f"backend is '{self._backend}'"
        if said := _parse(self._device):
            agrees = place.agrees_with(said)
        elif self._device and place.name:
            agrees = self._device.lower() in str(place).lower()
        else:
            agrees = True
        return None if agrees else f"device is {self._device!r}"

    def labels(self) -> dict[str, str]:
        """The file's `backend` and `device`, as far as they are known."""
        said = self._backend or _parse(self._device)
        may_be_copies = self.seen == _CPU and not said and _torch_has_used_a_gpu()
        seen = None if may_be_copies else self.seen
        place = seen or said
        device = str(seen) if seen and seen.name else self._device
        if not device and place and (seen or place == _CPU or place.number is not None):
            device = str(place)
        labels = {"backend": place.backend if place else None, "device": device}
        return {name: label for name, label in labels.items() if label}


_LONGEST_MEMBER_KEY = 0xFFFF - len(".npy")


def _numbers(name: str, value: object, kinds: str) -> NDArray[Any]:
    """A copy on the host, in a type that NumPy has."""
    try:
        if isinstance(value, DeviceArray):
            array = value._handle.array()
        else:
            array = _memory.view_or_fetch(value)
    except InvalidError as error:
        raise type(error)(f"{name}: {error}") from None
    numbers = _rows.read_widened(array)
    if numbers.dtype.kind not in kinds:
        raise InvalidError(f"{name} cannot be of type {numbers.dtype}.")
    if not numbers.size:
        raise InvalidError(f"{name} is empty.")
    return numbers


def _identifier(name: str, value: object) -> str | int:
    if isinstance(value, bool) or not isinstance(value, str | int | np.integer):
        raise WrongTypeError(f"{name} must be a str or an int, not {_arguments.type_name(value)}.")
    return value if isinstance(value, str) else int(value)


def _plain(name: str, value: Any) -> Any:
    """`value` as JSON can hold it, which has no NaN or infinity."""
    if isinstance(value, float | np.floating):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {_identifier(f"A key in {name}", k): _plain(name, v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(name, item) for item in value]
    if hasattr(value, "tolist") and not isinstance(value, np.complexfloating):
        return _plain(name, value.tolist())
    raise WrongTypeError(f"{name} has a {_arguments.type_name(value)}, which JSON cannot hold.")


def _encode(value: object) -> bytes:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError as error:
        text = error.object[error.start : error.end]
        raise InvalidError(f"Its text has {text!r}, which is not valid Unicode.") from None


class _RunFiles:
    """The two files while they are hidden. The labels follow the rows, which decide them."""

    def __init__(self, rows: bytes, arrays: bytes | None, overwrite: bool) -> None:
        self._separator = b"\n"
        self._arrays: tuple[NewFile, zipfile.ZipFile] | None = None
        with contextlib.ExitStack() as cleanup:
            self._rows = NewFile(rows, overwrite=overwrite)
            cleanup.callback(self._rows.discard)
            self._rows.file.write(b'{"rows": [')
            if arrays:
                new = NewFile(arrays, overwrite=overwrite)
                cleanup.callback(new.discard)
                self._arrays = new, zipfile.ZipFile(new.file, "w")
                cleanup.callback(self._abandon, self._arrays[1])
            self.discard = cleanup.pop_all().close

    @staticmethod
    def _abandon(archive: zipfile.ZipFile) -> None:
        # Left open, it would write to a closed file when it is collected.
        with contextlib.suppress(OSError, ValueError):
            archive.close()

    def append(self, name: str, row: bytes, hidden: NDArray[Any] | None) -> None:
        if self._arrays and hidden is not None:
            new, archive = self._arrays
            # Not np.savez, which holds every array until the end and reserves the name "file".
            entry = zipfile.ZipInfo(f"{name}.npy")
            with new.writing(), archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, hidden, allow_pickle=False)
        with self._rows.writing():
            self._rows.file.write(self._separator + row)
        self._separator = b",\n"

    def publish(self, labels: Mapping[str, str]) -> None:
        ending = "".join(f', "{name}": {json.dumps(label)}' for name, label in labels.items())
        with self._rows.writing():
            self._rows.file.write(f"\n]{ending}}}\n".encode())
        self._rows.finish()
        if self._arrays:
            new, archive = self._arrays
            with new.writing():
                archive.close()
            new.finish()
            new.install()
        self._rows.install()  # Last, so that whoever finds the rows finds their states too.


class Recorder:
    """Records a model's run for `parity`. The files appear when the `with` block ends well.

        with shardwise.Recorder("gpu.json", arrays="gpu.npz") as run:
            for key, question in questions.items():
                probs, hidden = model(question)
                run.add(key, probs, hidden)

    Args:
        path: The JSON file for the rows.
        arrays: The .npz file for the hidden states.
        backend: What runs the model, such as "cuda". By default, where the tensors are. A tensor
            that contradicts it is an error.
        device: Such as "cuda:1", or a name. It is found and checked in the same way.
        overwrite: Replace files that exist.
    """

    def __init__(
        self,
        path: _arguments.PathLike,
        *,
        arrays: _arguments.PathLike | None = None,
        backend: str | None = None,
        device: str | None = None,
        overwrite: bool = False,
    ) -> None:
        self._path = _arguments.path("path", path)
        self._arrays = _arguments.optional_path("arrays", arrays)
        if self._arrays and not self._arrays.endswith(b".npz"):
            raise InvalidError(f"arrays must end in .npz, but it is {os.fsdecode(self._arrays)!r}.")
        if self._arrays and os.path.realpath(self._arrays) == os.path.realpath(self._path):
            raise InvalidError(f"{os.fsdecode(self._path)!r} is named for both path and arrays.")
        self._overwrite = _arguments.flag("overwrite", overwrite)
        self._provenance = Provenance(backend, device)
        self._names: set[str] = set()
        self._files: _RunFiles | None = None
        self._entered = self._torn = False
        self._lock = threading.Lock()

    def __enter__(self) -> "Recorder":
        if self._entered:
            raise InvalidError("A Recorder records one run. Make a new one.")
        self._files = _RunFiles(self._path, self._arrays, self._overwrite)
        self._entered = True
        return self

    def __exit__(self, kind: type[BaseException] | None, *_details: object) -> None:
        with self._lock:
            try:
                if kind is None:
                    self._open_files().publish(self._provenance.labels())
            finally:
                if self._files:
                    self._files.discard()
                self._files = None

    def add(
        self,
        key: str | int,
        probs: "ArrayLike | _memory.SupportsDLPack",
        hidden: "ArrayLike | _memory.SupportsDLPack | None" = None,
        *,
        argmax_key: str | int | None = None,
        **fields: object,
    ) -> None:
        """Writes one question's row. A row that is refused leaves the run as it was.

        Args:
            key: The question's name, which is the same in both runs.
            probs: The probability of each option. Pass tensors where they were computed.
            hidden: The hidden state, of any shape. It goes with `arrays`.
            argmax_key: The answer. Without it, `parity` takes the likeliest option's position.
            fields: Anything else for the row. `parity` ignores it.
        """
        key = _identifier("key", key)
        name = key if isinstance(key, str) else str(key)
        with self._lock:
            files = self._open_files()
            try:
                self._check_name(name)
                seen = self._provenance.check((probs, hidden))
                state = self._state(hidden)
                row = _encode(_row(key, probs, state, argmax_key, fields))
            except InvalidError as error:
                raise type(error)(f"Cannot record the row {key!r}. {error}") from None
            self._torn = True
            files.append(name, row, state)
            self._names.add(name)
            self._provenance.seen = seen
            self._torn = False

    def _open_files(self) -> _RunFiles:
        if self._files is None:
            raise InvalidError("A Recorder takes rows only inside its `with` block.")
        if self._torn:
            raise InvalidError(
                f"A row of {os.fsdecode(self._path)!r} was not written whole, so the run is lost."
            )
        return self._files

    def _check_name(self, name: str) -> None:
        if name in self._names:
            raise InvalidError("Its key has been recorded already.")
        if self._arrays and "\0" in name:
            raise InvalidError("A key in an .npz file cannot have a null character.")
        if self._arrays and len(name.encode(errors="replace")) > _LONGEST_MEMBER_KEY:
            raise InvalidError(f"A key in an .npz file has at most {_LONGEST_MEMBER_KEY} bytes.")

    def _state(self, hidden: object) -> NDArray[Any] | None:
        if hidden is None and self._arrays:
            raise InvalidError("It has no hidden state, but the Recorder has arrays=.")
        if hidden is not None and not self._arrays:
            raise InvalidError('To keep a hidden state, give the Recorder arrays="FILE.npz".')
        return None if hidden is None else _numbers("hidden", hidden, "biufc")


def _row(
    key: str | int,
    probs: object,
    state: NDArray[Any] | None,
    argmax_key: object,
    fields: Mapping[str, object],
) -> dict[str, object]:
    numbers = _numbers("probs", probs, "iuf").astype(np.float64)
    if numbers.ndim != 1:
        raise InvalidError(f"probs has shape {numbers.shape}. It must have one axis: the options.")
    if "finite_h_sel" in fields:
        raise InvalidError("finite_h_sel is set from the hidden state, and cannot be given.")
    row: dict[str, object] = {"key": key}
    row["probs"] = numbers.tolist() if np.isfinite(numbers).all() else None
    if argmax_key is not None:
        row["argmax_key"] = _identifier("argmax_key", argmax_key)
    if state is not None:
        row["finite_h_sel"] = bool(np.isfinite(state).all())
    return row | {name: _plain(name, value) for name, value in fields.items()}
