"""Element types between NumPy and the library. They cross as the text that `DType.parse` takes."""

import ast
import functools
import sys
import warnings
from typing import Any

import numpy as np

from . import _native
from ._errors import InvalidError, MissingPackageError, WrongTypeError

NOT_IN_NUMPY = ("bfloat16", "float8_e4m3fn", "float8_e5m2")
# These are copied, digested and compared by their bits, and never cast.
BITS_IN_ML_DTYPES = (
    *("float8_e8m0fnu", "float8_e4m3fnuz", "float8_e5m2fnuz"),
    *("float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn"),
)
# NumPy gets each of these as a record of one void field, which is named after the type.
BITS_AS_RECORDS = {
    name: np.dtype([(name, f"V{size}")])
    for name, size in {
        "float8_e5m3fnu": 1,
        "float4_e2m1fn_x2": 1,
        "float6_e2m3fn_x4": 3,
        "float6_e3m2fn_x4": 3,
        "complex32": 4,
        "bcomplex32": 4,
    }.items()
}


@functools.lru_cache(maxsize=256)
def to_numpy(name: str) -> np.dtype[Any]:
    if name.startswith("["):
        return np.lib.format.descr_to_dtype(ast.literal_eval(name))
    if name in BITS_AS_RECORDS:
        return BITS_AS_RECORDS[name]
    if name not in NOT_IN_NUMPY + BITS_IN_ML_DTYPES:
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        convert = 'convert while loading with dtype="float32", or ' if name in NOT_IN_NUMPY else ""
        raise MissingPackageError(
            f"NumPy has no {name} without the package ml_dtypes. Run `pip install ml_dtypes`, or "
            f"{convert}load into a PyTorch tensor with out=."
        ) from None
    scalar: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar)


def is_from_ml_dtypes(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__.partition(".")[0] == "ml_dtypes"


def describe(dtype: np.dtype[Any]) -> str:
    """The text for a NumPy type, with its byte order."""
    if dtype.hasobject:
        raise InvalidError(
            f"Arrays of dtype {dtype} hold objects or references, not plain values. "
            "Convert them with astype() to numbers or fixed-width strings."
        )
    if is_from_ml_dtypes(dtype):
        return dtype.name
    if dtype.subdtype is not None or not issubclass(dtype.type, np.generic):
        raise InvalidError(f"{dtype} cannot be the type of an array's elements in an .npy file.")
    if dtype.names is None:
        return dtype.str
    if dtype.names and dtype.names[0] in BITS_AS_RECORDS and dtype == to_numpy(dtype.names[0]):
        return dtype.names[0]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="metadata on a dtype")
            return repr(np.lib.format.dtype_to_descr(dtype))
    except ValueError:
        raise InvalidError(
            f"The fields of {dtype} overlap or are out of order. "
            "Use numpy.lib.recfunctions.repack_fields() first."
        ) from None


def torch_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def parse(name: str, value: Any) -> _native.DType | None:
    """An argument that names a type: whatever `np.dtype` takes, "bfloat16" or a `torch.dtype`."""
    if value is None:
        return None
    if isinstance(value, str) and value in (*NOT_IN_NUMPY, *BITS_IN_ML_DTYPES, *BITS_AS_RECORDS):
        return _native.DType.parse(value)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.dtype):
        return _native.DType.parse(torch_name(value))
    try:
        dtype = np.dtype(value)
    except (TypeError, ValueError, SyntaxError):
        raise WrongTypeError(
            f'{name}={value!r} is not a data type. Examples are "float32" and "bfloat16".'
        ) from None
    return _native.DType.parse(describe(dtype))


def parse_stored_as(value: Any) -> _native.DType | None:
    stored = parse("stored_as", value)
    if stored and _is_swapped(value):
        raise InvalidError("stored_as must be in native byte order.")
    return stored


def _is_swapped(value: Any) -> bool:
    """Whether `value` is a NumPy type that is not in native byte order."""
    try:
        return not np.dtype(value).isnative
    except TypeError:
        return False
