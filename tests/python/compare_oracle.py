"""What `compare` must report for one pair of arrays, worked out plainly with NumPy.

Floats are subtracted in float64, or in long double if a side is one. Integers are Python's.
"""

import collections
import math

import ml_dtypes
import numpy as np
import pytest

INTEGERS = [np.dtype(bool), *(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8))]
FLOATS = [
    *map(np.dtype, (ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16)),
    *map(np.dtype, (np.float16, np.float32, np.float64, np.longdouble)),
]
COMPLEXES = [np.dtype(t) for t in (np.complex64, np.complex128, np.clongdouble)]
NUMBERS = INTEGERS + FLOATS + COMPLEXES

# By the number of bits after the point.
DEFAULTS = {2: (0, 0), 3: (0, 0), 7: (1.6e-2, 1e-5), 10: (1e-3, 1e-5), 23: (1.3e-6, 1e-5)}
WIDER_DEFAULTS = (1e-7, 1e-7)


def less_precise(*dtypes):
    """The `finfo` of the float type with the fewest bits, or None if there is no float."""
    infos = [ml_dtypes.finfo(dtype) for dtype in dtypes if dtype not in INTEGERS]
    return min(infos, key=lambda info: info.nmant, default=None)


def scaled_atol(atol, expected, info):
    if not expected.any():
        return atol
    scale = np.sqrt(np.mean(abs(expected) ** 2))
    rounding = min(3e-8, scale / 10) if info.dtype == np.float16 else 0
    return min(atol, float(f"{float(max(atol * scale / 0.002, rounding)):.1e}"))


def widest(array):
    """The same values in a flat array of the widest type, which holds them all."""
    if array.dtype.kind == "c":
        return array.astype(np.clongdouble).ravel()
    if array.dtype in FLOATS and array.itemsize <= 2:
        array = array.astype(np.float64)
    return array.astype(np.longdouble).ravel()


def whole(values):
    return np.array([int(value) for value in values], object)


def rung(values, info):
    """How many steps of a float type, which here never overflows, lead from 0 to each value."""
    exponent = np.where(values == 0, info.minexp, np.maximum(np.frexp(values)[1] - 1, info.minexp))
    within = np.rint(np.ldexp(np.abs(values), info.nmant - exponent))
    steps = whole(within) + whole(exponent - info.minexp) * 2**info.nmant
    return np.where(values < 0, -steps, steps)


def value_of_rung(step, info):
    binade = max((abs(step) >> info.nmant) - 1, 0)
    within = np.longdouble(abs(step) - (binade << info.nmant))
    return np.ldexp(within if step >= 0 else -within, binade + info.minexp - info.nmant)


def cosine(actual, expected):
    if not actual.any() or not expected.any():
        return None
    a, e = actual / np.abs(actual).max(), expected / np.abs(expected).max()
    return float((a * e.conj()).real.sum() / np.sqrt((abs(a) ** 2).sum() * (abs(e) ** 2).sum()))


def rms(values):
    return float(np.sqrt(np.mean(abs(values) ** 2))) if values.size else None


def bin_of(error):
    return 1024 if math.isinf(error) else max(math.frexp(max(error, 5e-324))[1] - 1, -1023)


class Oracle:
    @np.errstate(all="ignore")
    def __init__(self, actual, expected, rtol=None, atol=None, ulps=None, equal_nan=False):
        self.shape = actual.shape
        self.info = less_precise(actual.dtype, expected.dtype)
        self.a, self.e = widest(actual), widest(expected)
        self.finite = np.isfinite(self.a) & np.isfinite(self.e)
        if self.info and (rtol, atol, ulps) == (None, None, None):
            rtol, atol = DEFAULTS.get(self.info.nmant, WIDER_DEFAULTS)
            atol = scaled_atol(atol, self.e[self.finite], self.info)
        self.rtol, self.atol = rtol or 0, atol or 0
        self.same = self.a == self.e
        self.types = (actual.dtype, expected.dtype)

        a, e = (np.where(self.finite, side, 0) for side in (self.a, self.e))
        self.error, self.size = self.distance(a, e), self.distance(e, np.zeros_like(e))
        self.rest = self.error
        if self.info:
            rungs = [(rung(p(a), self.info), rung(p(e), self.info)) for p in (np.real, np.imag)]
            self.steps = np.maximum(*(abs(start - end) for start, end in rungs))
            if ulps is not None:
                self.rest = self.after_moving(ulps, *rungs[0], e)
        self.always = self.same | (equal_nan & np.isnan(self.a) & np.isnan(self.e))
        self.matches = self.matching(self.atol)

    def distance(self, a, e):
        if not self.info:
            return abs(whole(a) - whole(e))
        # float64 does not hold every 64-bit integer, and integers count exactly.
        if any(t.char in "gG" or (t.kind in "iu" and t.itemsize == 8) for t in self.types):
            return np.abs(a - e)
        a, e = (side.astype(np.complex128) for side in (a, e))
        return np.hypot(a.real - e.real, a.imag - e.imag)

    def after_moving(self, ulps, start, end, e):
        moved = start + np.clip(end - start, -ulps, ulps)
        values = np.array([value_of_rung(step, self.info) for step in moved], np.longdouble)
        rest = self.distance(values, e) if not np.iscomplexobj(self.a + e) else self.error
        return np.where(self.steps <= ulps, 0, rest)

    @np.errstate(all="ignore")
    def matching(self, atol):
        size = self.size if self.info else self.size.astype(np.float64)
        bound = atol + (self.rtol * size if self.rtol else np.zeros_like(size))
        if self.info:  # A difference that overflows is beyond any bound.
            bound = np.minimum(bound, np.finfo(bound.dtype).max)
        # Python compares an integer with a float exactly.
        within = self.rest <= (bound if self.info else bound.astype(object))
        return self.always | (self.finite & within.astype(bool))

    def counts(self):
        return {
            "pass": bool(self.matches.all()),
            "rtol": self.rtol,
            "atol": self.atol,
            "elements": self.a.size,
            "mismatches": int((~self.matches).sum()),
            "nonfinite_mismatches": int((~self.matches & ~self.finite).sum()),
            "equal": int((self.same & self.finite).sum()),
            "actual_nan": int(np.isnan(self.a).sum()),
            "expected_nan": int(np.isnan(self.e).sum()),
            "actual_inf": int((np.isinf(self.a) & ~np.isnan(self.a)).sum()),
            "expected_inf": int((np.isinf(self.e) & ~np.isnan(self.e)).sum()),
            "max_ulp": min(self.steps.max(), 2**64 - 1)
            if self.info and self.finite.any()
            else None,
        }

    @np.errstate(all="ignore")
    def figures(self):
        error = self.error[self.finite].astype(np.longdouble)
        size = self.size[self.finite].astype(np.longdouble)
        relative = error[size != 0] / size[size != 0]
        return {
            "max_abs": float(error.max()) if error.size else None,
            "mean_abs": float(error.mean()) if error.size else None,
            "max_rel": float(relative.max()) if relative.size else None,
            "cosine": cosine(self.a[self.finite], self.e[self.finite]),
            "rms_error": rms(error),
            "relative_rms": float(np.sqrt((error**2).sum() / (size**2).sum()))
            if size.any()
            else None,
        }

    def slack(self, key):
        """Sums over floats of up to 32 bits may be taken in float32."""
        is_narrow = self.info and all(t.itemsize <= 2 or t == np.float32 for t in self.types)
        if key == "cosine":
            relative = min(self.figures()["relative_rms"] or 0, 1)
            return {"abs": 1e-11 + 2e-5 * relative if is_narrow else 1e-12}
        return {"rel": 3e-6 if is_narrow and not key.startswith("max") else 1e-12, "abs": 1e-323}

    @np.errstate(all="ignore")
    def errors(self):
        return np.where(self.finite, self.error.astype(np.float64), np.inf)

    def histogram(self):
        bins = collections.Counter(map(bin_of, self.errors()[self.finite & ~self.same].tolist()))
        return [{"exponent": key, "count": count} for key, count in sorted(bins.items())]

    def worst(self):
        """Positions in C order."""
        listed = np.flatnonzero(self.finite & ~self.same if self.matches.all() else ~self.matches)
        order = np.lexsort((listed, -self.errors()[listed], self.finite[listed]))
        return listed[order[:10]].tolist()


def in_json(value):
    """JSON has only null for NaN and infinity."""
    if isinstance(value, complex):
        return [in_json(value.real), in_json(value.imag)]
    return value if value is not None and math.isfinite(value) else None


def near(figure, **slack):
    return None if in_json(figure) is None else pytest.approx(figure, **slack)


@np.errstate(all="ignore")
def assert_reports(entry, actual, expected, **options):
    """Checks every figure of one of a report's `arrays`."""
    oracle = Oracle(actual, expected, **options)
    counts = oracle.counts()
    assert {key: entry[key] for key in counts} == counts
    for key, figure in oracle.figures().items():
        assert entry[key] == near(figure, **oracle.slack(key)), key
    assert entry["histogram"] == oracle.histogram()

    positions = oracle.worst()
    indices = [list(map(int, np.unravel_index(place, oracle.shape))) for place in positions]
    assert [item["index"] for item in entry["worst"]] == indices
    for item, place in zip(entry["worst"], positions, strict=True):
        assert item["error"] == near(oracle.errors()[place], rel=1e-15, abs=1e-323)
        for side, array, values in ("actual", actual, oracle.a), ("expected", expected, oracle.e):
            kind = int if array.dtype in INTEGERS else complex if array.dtype.kind == "c" else float
            assert item[side] == in_json(kind(values[place]))
            if kind is float and not np.isfinite(values[place]):
                assert item[f"{side}_text"] == str(values[place])

    oracle.rest = oracle.error  # min_atol stands in for `ulps`, not beside it.
    if not oracle.matching(np.finfo(np.float64).max).all():
        assert entry["min_atol"] is None
        return
    least = entry["min_atol"]
    if least is None:
        assert not oracle.finite.any()
        return
    # A modulus is rounded, and the sum with rtol's share may round either way.
    slack = 1e-15 * (least + oracle.rest.astype(np.float64)[~oracle.matching(0)].max(initial=0))
    slack += 1e-323
    assert oracle.matching(least + slack).all()
    assert least <= 2 * slack or not oracle.matching(least - slack).all()
