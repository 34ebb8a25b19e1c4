"""`Writer`."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Mapping
from types import TracebackType
from typing import Any, NoReturn

from . import _arguments, _members, _native, _verbs
from ._errors import Error, InvalidError, WrongTypeError


def _require_values(place: str, value: object) -> None:
    """Elsewhere, strings name files. In a batch they are more likely labels."""
    if value is None or (isinstance(value, list | tuple) and not value):
        raise WrongTypeError(f"{place} is {value!r}, and not an array.")
    if _arguments.names_files(value):
        raise WrongTypeError(
            f"{place} is text, and not an array. To store strings, give every batch one width, as "
            'in np.array(labels, "U32"). To append what files hold, pass shardwise.open(files).'
        )


class Writer:
    """Appends rows to a folder as they arrive, in bounded memory.

        with shardwise.Writer("run/", append=True) as w:
            for i in range(w.state.get("next", 0), len(batches)):
                w.append({"x": embed(batches[i]), "y": labels[i]})
                w.commit(state={"next": i + 1})

    After a crash, the folder opens as of a commit no earlier than the last that returned. Leaving
    the block commits, unless by an exception, and leaves what `save` would. Named arrays get a
    subfolder each, and are read as "run/:x".

    Args:
        folder: A second writer of it is refused.
        shard_bytes: The size of each file. By default, 1 GiB.
        append: Go on from the rows and the state that the folder has, if any.
        overwrite: Replace them, at the first commit.
    """

    state: dict[str, Any]
    """What the next commit saves with the rows. At first, what the last commit saved."""

    def __init__(
        self,
        folder: _arguments.PathLike,
        *,
        shard_bytes: int = 2**30,
        append: bool = False,
        overwrite: bool = False,
    ) -> None:
        self._native = _native.Writer(
            _arguments.path("folder", folder),
            _arguments.integer("shard_bytes", shard_bytes, 1),
            _arguments.flag("append", append),
            _arguments.flag("overwrite", overwrite),
        )
        self._opener = _members.Opener.of(1, True)._replace(skips_scalars=False)
        self._lock = threading.RLock()
        self._is_closed = False
        self.state = json.loads(self._native.state)

    @property
    def rows(self) -> int:
        """How many it holds, with those that are not yet committed."""
        with self._lock:
            return self._native.rows

    def append(self, batch: _verbs.Data | Mapping[str, _verbs.Data]) -> None:
        """Adds one array, or a dict of arrays with as many rows each. You may then reuse them.

        The first batch fixes the names, the types and the shapes of rows. One that differs is
        refused, and changes nothing.
        """
        if not _members.is_set(batch):
            _require_values("batch", batch)
        elif not _members.is_stream(batch):
            for leaf in _members.leaves("batch", batch):
                _require_values(leaf.place, leaf.value)
        arrays = self._opener.set("batch", batch, prefers_array=True)
        with self._lock:
            self._native.append(arrays)

    def commit(self, state: Mapping[str, Any] | None = None) -> None:
        """Makes the rows and the state durable, together. A `state` replaces the whole last one."""
        with self._lock:
            text = _arguments.json_text("state", self.state if state is None else state)
            if state is not None:  # First, or Ctrl-C could leave the old one for `close` to commit.
                self.state = json.loads(text)
            self._native.commit(text)

    def close(self) -> None:
        """Commits, and leaves an ordinary saved folder."""
        with self._lock:
            if self._is_closed:
                return
            try:
                self.commit()
            except Error:
                with contextlib.suppress(Error):
                    self._abandon()
                raise
            self._abandon()

    def _abandon(self) -> None:
        with self._lock:
            self._is_closed = True
            self._native.abandon()

    def __enter__(self) -> Writer:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is None:
            self.close()
            return
        # The block's own error matters more. The last commit stands whatever happens here.
        with contextlib.suppress(Error):
            self._abandon()

    def __reduce__(self) -> NoReturn:
        raise InvalidError("A Writer belongs to one process, and cannot be pickled.")
