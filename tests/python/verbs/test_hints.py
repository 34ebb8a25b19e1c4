"""A failed comparison says what would account for it, and the flags that it gives work."""

import re
import shlex

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shardwise as sw
from helpers import mentions

BF16 = ml_dtypes.bfloat16
LAYER = {
    "self_attn.q_proj.weight": ("attention.wq.weight", (32, 32)),
    "self_attn.k_proj.weight": ("attention.wk.weight", (32, 32)),
    "self_attn.o_proj.weight": ("attention.wo.weight", (32, 32)),
    "mlp.gate_proj.weight": ("feed_forward.w1.weight", (80, 32)),
    "mlp.up_proj.weight": ("feed_forward.w3.weight", (80, 32)),
    "mlp.down_proj.weight": ("feed_forward.w2.weight", (32, 80)),
    "input_layernorm.weight": ("attention_norm.weight", (32,)),
    "post_attention_layernorm.weight": ("ffn_norm.weight", (32,)),
}
# Each weight's name in one convention, with its name in another and its shape.
NAMES = {"model.embed_tokens.weight": ("tok_embeddings.weight", (100, 32))} | {
    f"model.layers.{i}.{ours}": (f"layers.{i}.{theirs}", shape)
    for i in range(12)
    for ours, (theirs, shape) in LAYER.items()
}
RNG = np.random.default_rng(0)
MODEL = {name: RNG.standard_normal(shape, np.float32) for name, (_, shape) in NAMES.items()}
SQUARE = "model.layers.3.self_attn.q_proj.weight"
WEIGHT = RNG.standard_normal((300, 200), np.float32)


def truncated(values):
    return (values.view(np.uint32) >> 16).astype(np.uint16).view(BF16)


def changed(change, part=""):
    return {name: change(one) if part in name else one for name, one in MODEL.items()}


def flags_in(hints):
    return [word for hint in hints for word in shlex.split(hint.partition(". Add: ")[2])]


@pytest.fixture
def follow(tmp_path, command):
    """Compares files, and again with the hints' flags. Gives the hints and the second report."""

    def run(actual, expected, *flags, status=0):
        sw.save(tmp_path / "a.safetensors", actual)
        sw.save(tmp_path / "e.safetensors", expected)
        sides = ("compare", tmp_path / "a.safetensors", tmp_path / "e.safetensors", *flags)
        hints = command.json(*sides, status=1)["hints"]
        return hints, command.json(*sides, *flags_in(hints), status=status)

    return run


@pytest.mark.parametrize(
    ("rename", "flag"),
    [
        (lambda name: f"module.{name}", r"^module\.="),
        (lambda name: name.removeprefix("model."), "^=model."),
        (lambda name: name.replace("model.", "net.", 1), r"^net\b=model"),
        (lambda name: name.replace("self_attn", "attn"), r"\battn\b=self_attn"),
        (lambda name: name.replace("layers.", "block_"), r"\bblock_=layers."),
        (lambda name: name.replace(".weight", ".kernel"), r"\bkernel$=weight"),
        (lambda name: f"{name}:0", r"\bweight:0$=weight"),
    ],
)
def test_one_change_to_the_names_takes_one_flag(follow, rename, flag):
    hints, after = follow({rename(name): one for name, one in MODEL.items()}, MODEL)
    assert flags_in(hints) == ["--rename", flag]
    assert len(after["arrays"]) == len(MODEL)


@pytest.mark.parametrize("backwards", [False, True])
def test_another_convention_is_learnt_from_the_values(follow, backwards):
    sides = [{NAMES[name][0]: one for name, one in MODEL.items()}, MODEL]
    hints, after = follow(*(sides[::-1] if backwards else sides), "--exact")
    assert len(after["arrays"]) == len(MODEL)
    assert flags_in(hints).count("--rename") <= len(LAYER) + 3


def test_a_prefix_spares_the_names_that_are_right(follow):
    head = {"lm_head.weight": WEIGHT}
    bare = {name.removeprefix("model."): one for name, one in MODEL.items()}
    _, after = follow(bare | head, MODEL | head)
    assert len(after["arrays"]) == len(MODEL) + 1


@pytest.mark.parametrize("name", ["it's $(odd)", "a[0]*", "-x", r"back\1", "tab\tbed", "é+ü"])
def test_names_stay_text_in_the_flags(follow, name):
    actual = {name: WEIGHT.T, f"{name}2": WEIGHT[0], "b": WEIGHT[:9], "c": WEIGHT[:9] + 1}
    expected = {f"{name}_w": WEIGHT, "b": WEIGHT[:9], "c": WEIGHT[:9] + 1, f"-{name}": WEIGHT[0]}
    if "\t" in name:  # shlex lacks the shell's $'...'.
        assert "\t" not in "".join(sw.compare(actual, expected).hints)
    else:
        assert len(follow(actual, expected)[1]["arrays"]) == 4


def test_hints_chain(follow):
    actual = {
        f"module.{name}": (one.T if "proj" in name else one).astype(BF16)
        for name, one in MODEL.items()
    }
    actual["module.lm_head.weight"] = actual["module.model.embed_tokens.weight"]
    hints, after = follow(actual, MODEL, "--exact")
    flags = set(flags_in(hints))
    assert {"--rename", "--ignore", "--transpose", "--expected-as"} <= flags
    assert len(flags_in(hints)) <= 18
    assert "passes" in hints[-1]
    assert len(after["arrays"]) == len(MODEL)


def test_a_cause_is_found_behind_the_flags(follow):
    actual = {f"module.{name}": one for name, one in MODEL.items()}
    actual[f"module.{SQUARE}"] = MODEL[SQUARE].T * np.float32(0.125)
    hints, after = follow(actual, MODEL, status=1)
    assert hints[-1] == f"'{SQUARE}' is the expected values times 0.125."
    assert after["hints"] == hints[-1:]


def test_a_square_transpose_gets_a_flag_and_no_tolerance(follow):
    actual = changed(np.transpose, SQUARE)
    assert flags_in(follow(actual, MODEL)[0]) == ["--transpose", SQUARE]
    report = sw.compare(actual, MODEL)
    assert (report.passed, report.first_failure) == (False, SQUARE)
    assert "atol=3" not in str(report)
    assert "atol=4" not in str(report)


def test_a_bare_array_can_be_transposed_too(tmp_path, command):
    np.save(tmp_path / "a.npy", WEIGHT.T)
    np.savez(tmp_path / "e.npz", w=WEIGHT)
    sides = ("compare", tmp_path / "a.npy", tmp_path / "e.npz")
    command(*sides, *flags_in(command.json(*sides, status=1)["hints"]))


def test_a_transpose_that_was_not_needed_is_named():
    (hint,) = sw.compare(MODEL, MODEL, transpose="*.3.*.q_proj.weight").hints
    assert mentions(hint, SQUARE, "without --transpose")


@pytest.mark.parametrize("extra_is_actual", [False, True])
def test_a_tied_weight_that_one_side_omits(follow, extra_is_actual):
    sides = [MODEL, MODEL | {"lm_head.weight": MODEL["model.embed_tokens.weight"]}]
    (hint,), _ = follow(*(sides[::-1] if extra_is_actual else sides))
    assert mentions(hint, "tied", "embed_tokens", "--ignore lm_head.weight")


def test_a_head_that_is_nearly_a_copy_is_not_called_tied():
    head = MODEL["model.embed_tokens.weight"].copy()
    head[-1, -1] += 1
    assert flags_in(sw.compare(MODEL, MODEL | {"lm_head.weight": head}).hints) == ["--common-names"]


@pytest.mark.parametrize("dtype", [BF16, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("factor", [0.125, -1, 1.05, 27.7])
def test_a_constant_factor(dtype, factor):
    (hint,) = sw.compare((WEIGHT.astype(float) * factor).astype(dtype), WEIGHT).hints
    assert hint == f"The actual array is the expected values times {factor}."


@pytest.mark.parametrize("dtype", [BF16, np.float32])
@pytest.mark.parametrize(
    ("order", "example"),
    [
        (np.arange(300).reshape(-1, 2, 15).swapaxes(1, 2).ravel(), "row 1 is the expected row 15"),
        (np.r_[:250, 251, 250, 252:300], "row 250 is the expected row 251"),
    ],
)
def test_rows_in_another_order(dtype, order, example):
    (hint,) = sw.compare(WEIGHT[order].astype(dtype), WEIGHT).hints
    assert mentions(hint, "rows in another order", example)


def test_other_things_in_another_order():
    (hint,) = sw.compare(WEIGHT[None, :, ::-1], WEIGHT[None]).hints
    assert mentions(hint, "column 0 is the expected column 199")
    (hint,) = sw.compare(WEIGHT[::-1] + 20, WEIGHT + 20).hints
    assert mentions(hint, "row 0 is the expected row 299")
    labels = RNG.integers(10, size=100_000)
    (hint,) = sw.compare(RNG.permutation(labels), labels).hints
    assert mentions(hint, "values in another order")


@pytest.mark.parametrize(
    ("expected", "options"),
    [
        (MODEL, {"exact": True, "expected_as": "bfloat16"}),
        (MODEL, {"exact": True}),
        (MODEL, {"ulps": 0}),
        (changed(lambda one: one.astype(BF16)), {"exact": True}),
    ],
)
def test_truncation_in_place_of_rounding(expected, options):
    (hint,) = sw.compare(changed(truncated), expected, **options).hints
    assert mentions(hint, "95 more", "truncated to bfloat16")


def test_a_cast_of_only_some_arrays_gets_its_cause_and_no_flag():
    (hint,) = sw.compare(changed(lambda one: one.astype(BF16), "mlp"), MODEL, exact=True).hints
    assert mentions(hint, "34 more", "rounded to bfloat16")
    assert flags_in([hint]) == []


def spoilt(values):
    values = values.copy()
    values[-1, -1] += 0.5
    return values


@pytest.mark.parametrize(
    ("actual", "options"),
    [
        (spoilt(2 * WEIGHT), {}),
        (spoilt(WEIGHT[::-1]), {}),
        (WEIGHT[np.r_[1, 1, 2:300]], {}),
        (WEIGHT + 0.01 * WEIGHT[::-1], {}),
        (WEIGHT.reshape(200, 300), {}),
        (np.nextafter(WEIGHT, np.float32(np.inf)), {"exact": True}),
        (np.zeros_like(WEIGHT), {}),
        ({"v": WEIGHT[::-1] + 1}, {}),
    ],
)
def test_what_the_data_refutes_is_not_said(actual, options):
    report = sw.compare(actual, {"w": WEIGHT}, **options)
    assert (report.passed, report.hints) == (False, [])


def test_a_prefix_between_unrelated_models_is_not_offered():
    other = {f"module.{name}": RNG.standard_normal(one.shape, "f4") for name, one in MODEL.items()}
    assert sw.compare(other, MODEL).hints == []


def test_noise_within_a_baselines_wide_limits_is_no_permutation():
    noise, other = RNG.standard_normal((2, *WEIGHT.shape), np.float32) / 10
    baseline = WEIGHT + noise
    baseline[0, 0] += 3
    report = sw.compare(WEIGHT * np.float32(0.85) + 5.5 * other, WEIGHT, baseline=baseline)
    assert (report.passed, report.hints) == (False, [])


def test_a_factor_gets_the_digits_that_float32_needs():
    (hint,) = sw.compare(WEIGHT * np.float32(100 * 2**0.5), 100 * WEIGHT).hints
    assert hint.endswith("times 1.4142136.")


def test_one_value_a_step_nearer_to_zero_is_no_truncation():
    actual = WEIGHT.copy()
    actual[0, 0] = np.nextafter(actual[0, 0], np.float32(0))
    assert sw.compare(actual, WEIGHT, exact=True).hints == []


@pytest.mark.parametrize("factor", [0.996, 0.997, 0.9973, 0.998])
def test_a_factor_near_one_is_no_truncation(factor):
    rounded = WEIGHT.astype(BF16)
    scaled = (rounded.astype(np.float32) * factor).astype(BF16)
    assert "truncated" not in str(sw.compare(scaled, rounded, exact=True))
    assert "truncated" not in str(sw.compare((WEIGHT * factor).astype(BF16), WEIGHT, rtol=1e-3))


def test_a_mean_in_common_makes_no_transposition_and_no_renaming():
    ours, theirs = 100 + WEIGHT[:100], 100 + WEIGHT[100:200]
    assert sw.compare(ours.T, theirs).hints == []
    for a, e in [(ours[0], theirs[0]), (np.zeros(8), np.zeros(8))]:
        hints = sw.compare({"bias": a, "w": WEIGHT}, {"mean": e, "w": WEIGHT}).hints
        assert flags_in(hints) == ["--common-names"]


def test_a_tied_name_that_looks_like_a_pattern_leaves_out_nothing_else(follow):
    both = {"embedding": WEIGHT, "w1": WEIGHT[:9]}
    _, after = follow(both | {"w*": WEIGHT}, both)
    assert [array["name"] for array in after["arrays"]] == ["embedding", "w1"]


def test_a_renaming_says_what_becomes_of_a_transposed_name():
    actual, expected = {"m.a": WEIGHT.T, "m.b": WEIGHT[0]}, {"a": WEIGHT, "b": WEIGHT[0]}
    assert sw.compare(actual, expected, transpose="m.a").hints == [
        r"A renaming pairs 2 arrays, and they then match. Add: --rename '^m\.='",
        "Then replace --transpose m.a with: --transpose a",
    ]
    assert sw.compare(actual, expected, rename={r"^m\.": ""}, transpose="a")


@pytest.mark.parametrize("name", ["bfloat16", "float16"])
def test_values_that_were_narrowed_and_widened_again(name):
    report = sw.compare(WEIGHT.astype(name).astype(np.float32), WEIGHT)
    assert report.hints == [f"The actual array is the expected values rounded to {name}."]


def test_layers_that_share_only_a_mask_are_not_paired_by_it():
    mask = np.tri(9, dtype=np.float32)
    layers = [
        {"mask": mask, "a": WEIGHT[i], "b": WEIGHT[9 + i], "c": WEIGHT[20 + i]} for i in (0, 1)
    ]
    actual, expected = (
        {f"h.{first + i}.{name}": one for i in (0, 1) for name, one in layers[i].items()}
        for first in (1, 0)
    )
    assert "--rename" not in flags_in(sw.compare(actual, expected).hints)


def test_a_pass_has_no_hints():
    report = sw.compare(MODEL | {"extra": WEIGHT}, MODEL, common_names=True)
    assert (report.passed, report.hints, report.first_failure) == (True, [], None)


NAME = st.text("ab01._/", min_size=1, max_size=7).filter(lambda name: name != "array")
NAME_LISTS = st.lists(NAME, min_size=4, max_size=4, unique=True)


@given(NAME_LISTS, NAME_LISTS)
def test_any_renaming_that_is_given_does_what_it_says(ours, theirs):
    actual, expected = (dict(zip(names, WEIGHT, strict=False)) for names in (ours, theirs))
    report = sw.compare(actual, expected)
    assert not any("stopped" in hint for hint in report.hints)
    if report.hints and "--rename" in report.hints[0]:
        renamed = actual
        for rule in flags_in(report.hints[:1])[1::2]:
            expression, _, text = rule.rpartition("=")
            renamed = {re.sub(expression, text, name): one for name, one in renamed.items()}
        gained = len(renamed.keys() & expected) - len(actual.keys() & expected)
        assert f"pairs {gained} array" in report.hints[0]
