"""`parity`."""

import warnings

from . import _arguments, _native
from ._arguments import PathLike
from ._errors import WrongTypeError
from ._verdict import Verdict


class Parity(Verdict):
    """What `parity` found. It is true if it passed, and `str` gives the command's text."""

    __slots__ = ()


def _array_files(arrays: object) -> tuple[bytes | None, bytes | None]:
    if arrays is None:
        return None, None
    if not isinstance(arrays, list | tuple) or len(arrays) != 2:
        raise WrongTypeError(
            f"arrays must be two paths, the actual run's and the expected run's, not {arrays!r}."
        )
    return _arguments.path("arrays[0]", arrays[0]), _arguments.path("arrays[1]", arrays[1])


def parity(
    actual: PathLike,
    expected: PathLike,
    *,
    arrays: tuple[PathLike, PathLike] | list[PathLike] | None = None,
    partial: bool = False,
    max_dp: float = 0.02,
    max_h_sel: float | None = None,
    near_tie: float = 0.02,
    require_backend: str | None = None,
    out: PathLike | None = None,
    html: PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
) -> Parity:
    """Compares two runs of one model on the same questions, such as `Recorder` writes.

    A difference is a result, not an error. The report's warnings also go to `warnings.warn`.

    Args:
        actual: The rows of the run under test, typically a GPU's, as JSON or JSON Lines.
        expected: The rows of the run that is trusted.
        arrays: The two runs' hidden states, as .npz files, in the same order.
        partial: Keys that only one run has do not fail it.
        max_dp: The most that a probability may differ by. A row's differences may add up to five
            times as much.
        max_h_sel: The most that an element of a hidden state may differ by. By default, 5% of its
            expected value plus 20% of the expected state's root mean square.
        near_tie: A changed answer is forgiven if expected has the new one this close to its best.
        require_backend: Fail unless the actual run records this back end.
        out: A new file for the report as JSON.
        html: A new file for the report as a page.
        overwrite: Replace `out` and `html` if they exist, unless they are inputs.
        threads: By default, every CPU that the process may use.
    """
    actual_arrays, expected_arrays = _array_files(arrays)
    report = _native.parity(
        (_arguments.path("actual", actual), actual_arrays),
        (_arguments.path("expected", expected), expected_arrays),
        _arguments.limit("max_dp", max_dp),
        None if max_h_sel is None else _arguments.limit("max_h_sel", max_h_sel),
        _arguments.limit("near_tie", near_tie),
        _arguments.flag("partial", partial),
        None if require_backend is None else _arguments.text("require_backend", require_backend),
        _arguments.optional_path("out", out),
        _arguments.optional_path("html", html),
        _arguments.flag("overwrite", overwrite),
        _arguments.thread_count(threads),
    )
    for warning in report.warnings():
        warnings.warn(warning, stacklevel=2)
    return Parity(report)
