"""`load_into` with NumPy arrays as the target. test_load_into.py has PyTorch's."""

import numpy as np
import pytest
from safetensors.numpy import save_file
from test_sets import WEIGHTS, assert_same_set

import shardwise as sw
from helpers import assert_same, refused


def test_arrays_are_filled_in_place_or_not_at_all(tmp_path):
    save_file(WEIGHTS, file := tmp_path / "w.safetensors")
    target = {name: np.zeros_like(array) for name, array in WEIGHTS.items()}
    for wrong, fragments in [
        ({"extra": np.zeros(1)}, ["missing", "extra", "strict=False"]),
        ({"wte": np.zeros((100, 3000), np.float32)}, ["wte", "transpose="]),
        ({"wte": np.zeros((3000, 100), np.int8)}, ["wte", "float32", "int8"]),
        ({"wte": np.broadcast_to(np.float32(0), (3000, 100))}, ["wte", "contiguous"]),
    ]:
        with refused(*fragments):
            sw.load_into(target | wrong, file)
        assert not any(array.any() for array in target.values())
    report = sw.load_into(target | {"extra": np.zeros(1)}, file, strict=False, ignore="scalar")
    assert (report.missing, report.unexpected) == (["scalar", "extra"], [])
    assert_same_set(target, WEIGHTS | {"scalar": np.zeros((), np.float32)})


def test_a_source_in_the_targets_own_memory_is_read_before_it_is_written():
    a, b = np.arange(9.0).reshape(3, 3), np.ones((3, 3))
    sw.load_into({"a": a, "b": b}, {"a": b, "b": a}, transpose="b")
    assert_same_set({"a": a, "b": b}, {"a": np.ones((3, 3)), "b": np.arange(9.0).reshape(3, 3).T})


@pytest.mark.parametrize("given", [dict.items, lambda arrays: list(arrays.items()), sw.open_set])
def test_no_form_of_source_is_written_over_while_it_is_read(given):
    a, b = np.zeros(3), np.ones(3)
    sw.load_into({"a": a, "b": b}, given({"a": b, "b": a}))
    assert (a.tolist(), b.tolist()) == ([1, 1, 1], [0, 0, 0])


def test_a_targets_list_is_filled_item_by_item():
    target = {"w": np.zeros(2), "ema": [np.zeros(2), np.zeros(2)]}
    with refused("ema.0", "ema.1"):
        sw.load_into(target, {"w": np.ones(2)})
    sw.load_into(target, {"w": np.ones(2), "ema.0": np.ones(2), "ema.1": np.ones(2)})
    assert np.all(target["ema"])


def test_tied_values_may_hold_nan():
    tied, values = np.zeros(2), np.array([np.nan, 1])
    sw.load_into({"a": tied, "b": tied}, {"a": values, "b": values.copy()})
    assert_same(tied, values)


def test_a_load_that_matches_no_name_says_so():
    target, source = {"w": np.zeros(1)}, {"model": {"w": np.ones(1)}}
    with refused("^model[.]") as caught:
        sw.load_into(target, source)
    assert "strict=False" not in str(caught.value)
    with pytest.warns(UserWarning, match="nothing is loaded"):
        sw.load_into(target, source, strict=False)
