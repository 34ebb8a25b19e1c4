"""A file that appears whole or not at all."""

import contextlib
import errno
import os
from collections.abc import Iterator
from typing import BinaryIO

from .._errors import Error, ExistsError, from_native

_NO_HARD_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS)


def _refuse_existing(path: bytes) -> None:
    if os.path.lexists(path):
        name = path.decode(errors="backslashreplace")
        message = f"{name} exists already. To replace it, pass overwrite=True."
        raise ExistsError(errno.EEXIST, message, os.fsdecode(path))


def _install_new(staged: bytes, path: bytes) -> None:
    """Unlike a rename, a link cannot replace what another process has put there meanwhile."""
    try:
        os.link(staged, path)
    except OSError as error:
        _refuse_existing(path)
        if error.errno not in _NO_HARD_LINKS:
            raise
        os.rename(staged, path)


def _sync_folder(folder: bytes) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def new_file(path: bytes, *, overwrite: bool) -> Iterator[BinaryIO]:
    """A hidden file to write, which becomes `path` if the block ends without an exception."""
    if not overwrite:
        _refuse_existing(path)
    folder = os.path.dirname(path) or b"."
    staged = os.path.join(folder, f".shardwise-{os.urandom(8).hex()}.partial".encode())
    try:
        if os.path.isdir(path):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if not os.path.lexists(folder):
            os.makedirs(folder, exist_ok=True)
        with open(staged, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if overwrite else _install_new)(staged, path)
        _sync_folder(folder)
    except Error:
        raise
    except OSError as error:
        message = b"Cannot write %b: %b." % (path, os.fsencode(error.strerror or str(error)))
        kind = "not_found" if error.errno == errno.ENOENT else "io"
        raise from_native(kind, message, path, error.errno or 0) from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(staged)
