"""A file that appears whole or not at all."""

import contextlib
import errno
import os
from collections.abc import Iterator
from typing import BinaryIO

from . import _arguments, _native
from ._errors import Error, from_native


class NewFile:
    """A hidden `file` to write, which `install` turns into `path`. Always call `discard` last."""

    def __init__(self, path: bytes, *, overwrite: bool) -> None:
        self.path = path
        with self.writing():
            # The working directory may change while the file is being written.
            self._hidden = _native.HiddenName(_arguments.absolute(path), overwrite)
            self.file: BinaryIO = open(self._hidden.path, "wb")  # noqa: SIM115

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Words the system's refusals in the block as errors that name `path`."""
        try:
            yield
        except Error:
            raise
        except OSError as error:
            cause = os.fsencode(error.strerror or str(error))
            message = b"Cannot write %b: %b." % (self.path, cause)
            kind = "not_found" if error.errno == errno.ENOENT else "io"
            raise from_native(kind, message, self.path, error.errno or 0) from None

    def finish(self) -> None:
        """Puts the content on disk, and does all else that may fail before the file appears."""
        with self.writing():
            self.file.close()
        self._hidden.finish()

    def install(self) -> None:
        self._hidden.commit()

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self.file.close()
        self._hidden.discard()


@contextlib.contextmanager
def new_file(path: bytes, *, overwrite: bool) -> Iterator[BinaryIO]:
    """A hidden file to write, which becomes `path` if the block ends without an exception."""
    new = NewFile(path, overwrite=overwrite)
    try:
        with new.writing():
            yield new.file
        new.finish()
        new.install()
    finally:
        new.discard()
