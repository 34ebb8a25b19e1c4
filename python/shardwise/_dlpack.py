"""DLPack's numbers for devices and types, and its rules for streams."""

from . import _native
from ._errors import ExportError, InvalidError, WrongTypeError

DEVICE_TYPES = {"cpu": 1, "cuda": 2, "opencl": 4, "xpu": 4, "rocm": 10}
HOST_DEVICE_TYPES = (1, 3, 11)  # the CPU, and memory pinned by CUDA or ROCm
GPU_BACKENDS = {2: "cuda", 10: "rocm", 13: "cuda"}  # 13 is CUDA's managed memory

_NAMES = {
    **{(0, bits): f"int{bits}" for bits in (8, 16, 32, 64)},
    **{(1, bits): f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{(2, bits): f"float{bits}" for bits in (16, 32, 64)},
    (4, 16): "bfloat16",
    **{(5, bits): f"complex{bits}" for bits in (64, 128)},
    (6, 8): "bool",
    (10, 8): "float8_e4m3fn",
    (11, 8): "float8_e4m3fnuz",
    (12, 8): "float8_e5m2",
    (13, 8): "float8_e5m2fnuz",
    (14, 8): "float8_e8m0fnu",
    (5, 32): "complex32",
}
# Two values of four bits, as PyTorch exports them. shardwise exports only whole bytes.
_PACKED_FLOAT4 = (17, 4, 2)
_CODES = {name: code for (code, _), name in _NAMES.items()}

# Besides these, -1 asks for no synchronisation, and a number above 2 is a stream's address.
_DEFAULT_STREAMS = {"cuda": (1, 2), "rocm": (0,)}


def dtype_name(code: int, bits: int, lanes: int) -> str:
    if (code, bits, lanes) == _PACKED_FLOAT4:
        return "float4_e2m1fn_x2"
    if (code, bits) not in _NAMES or lanes != 1:
        raise InvalidError(f"DLPack's type {code} ({lanes} x {bits} bits) is not supported.")
    return _NAMES[code, bits]


def type_code(dtype: _native.DType) -> int:
    if dtype.name not in _CODES:
        raise ExportError(f"DLPack has no type for {dtype.name}. Use .numpy() for a copy.")
    return _CODES[dtype.name]


def check_stream(backend: str, stream: object) -> None:
    if stream is None:
        return
    if backend not in _DEFAULT_STREAMS:
        raise InvalidError(f"stream must be None for an array on {backend}, not {stream!r}.")
    if isinstance(stream, bool) or not isinstance(stream, int):
        raise WrongTypeError(f"stream must be an integer or None, not {stream!r}.")
    special = (-1, *_DEFAULT_STREAMS[backend])
    if stream <= 2 and stream not in special:
        raise InvalidError(
            f"On {backend}, stream must be None, {', '.join(map(str, special))} or a stream's "
            f"address, not {stream}."
        )


def pair(name: str, value: object) -> tuple[int, int]:
    match value:
        case (int(first), int(second)):
            return int(first), int(second)
    raise WrongTypeError(f"{name} must be a pair of integers or None, not {value!r}.")
