"""`Error`, and the subclasses that make each error one of Python's own as well."""

import errno
import os

from . import _native


def _without_secrets(value: object) -> object:
    if not isinstance(value, str):
        return value
    safe = _native.without_secrets(value.encode(errors="surrogatepass"))
    return safe.decode(errors="surrogatepass")


class Error(Exception):
    """The base of every error that shardwise raises."""

    def __init__(self, *args: object) -> None:
        # Any argument that a message quotes may be an address, or a mistyped one.
        super().__init__(*map(_without_secrets, args))


class BackendUnavailable(Error):
    """The named back end cannot run. The message is a code, a colon and the reason."""

    @property
    def code(self) -> str:
        """Such as "NVIDIA_CUDA_UNAVAILABLE"."""
        return str(self).partition(":")[0]


class InvalidError(Error, ValueError):
    """Bad data or a bad argument."""


class WrongTypeError(InvalidError, TypeError):
    """An argument of the wrong type."""


class BadIndexError(InvalidError, IndexError):
    """An index that is out of range, or is no index at all."""


class NoSuchNameError(InvalidError, KeyError):
    """A set has no array of this name."""

    __str__ = Exception.__str__  # KeyError's would quote the whole message.


class NotCloseError(Error, AssertionError):
    """`assert_close` found a difference."""


class ExportError(Error, BufferError):
    """DLPack cannot hold an array as it was asked for."""


class OutOfMemoryError(Error, MemoryError):
    """The work needs more memory than there is."""


class MissingPackageError(Error, ImportError):
    """An optional package is needed and not installed."""


class FileError(Error, OSError):
    """The system refused a call, or a file changed while it was read."""

    def __str__(self) -> str:
        # The message already names the file and the cause, which OSError would repeat around it.
        return self.strerror or super().__str__()


class NotFoundError(FileError, FileNotFoundError):
    """A path, a shard or a key is missing."""


class ExistsError(FileError, FileExistsError):
    """The output is there already."""


class AccessError(FileError, PermissionError):
    """The user may not read or write the file."""


def from_native(kind: str, message: bytes, path: bytes, error_number: int) -> Error:
    """The Python form of the C++ library's error. The extension calls this."""
    # Surrogates would make print(error) fail in turn.
    text = message.decode(errors="backslashreplace")
    filename = os.fsdecode(path) or None
    match kind:
        case "invalid":
            return InvalidError(text)
        case "index":
            return BadIndexError(text)
        case "type":
            return WrongTypeError(text)
        case "out_of_memory":
            return OutOfMemoryError(text)
        case "backend_unavailable":
            return BackendUnavailable(text)
        case "not_found":
            return NotFoundError(error_number or errno.ENOENT, text, filename)
        case "exists":
            return ExistsError(error_number or errno.EEXIST, text, filename)
        case "io" if error_number in (errno.EACCES, errno.EPERM):
            return AccessError(error_number, text, filename)
        case "io":
            return FileError(error_number or errno.EIO, text, filename)
    return Error(text)
