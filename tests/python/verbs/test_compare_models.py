"""`compare_models`, on small models in which the place of the bug is known."""

import copy
import functools
import importlib
import json
import random
import shlex

import numpy as np
import pytest

import shardwise as sw
from helpers import refused

pytestmark = pytest.mark.large
every_type = pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16"])


@pytest.fixture(autouse=True)
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


@pytest.fixture
def small():
    return importlib.import_module("small_models")


def reasons(report):
    return {one["name"]: one["reason"] for one in report.not_compared}


def names(report):
    return [one["name"] for one in report.to_dict()["arrays"]]


@every_type
def test_a_clean_port_passes_however_its_attention_is_written(small, dtype):
    eager = small.Net()
    for port, reference in (
        (small.fused(small.ported(eager, dtype)), eager),
        (
            small.ported(eager, dtype),
            small.fused(copy.deepcopy(eager)),
        ),
    ):
        report = sw.compare_models(port, reference, (small.TOKENS,))
        assert report, str(report)
        assert {"blocks.1.attn", "blocks.1.norm#2", "(model)/logits"} <= set(names(report))
        assert report.not_compared == []


BUGS = {
    "blocks.1.attn": lambda net, nn: setattr(net.blocks[1].attn, "scale", 1.1),
    "blocks.2.norm": lambda net, nn: setattr(net.blocks[2].norm, "eps", 0.2),
    "blocks.0.attn.out": lambda net, nn: setattr(
        w := net.blocks[0].attn.out.weight, "data", w.data.T
    ),
    "blocks.1.mlp.0": lambda net, nn: net.blocks[1].mlp[0].bias.data.zero_(),
    "blocks.2.mlp.1": lambda net, nn: net.blocks[2].mlp.__setitem__(1, nn.SiLU(inplace=True)),
    "blocks.1": lambda net, nn: setattr(net.blocks[1], "share", 1.05),
    "blocks.2": lambda net, nn: setattr(net.blocks[2], "forgets_mask", True),
    "head": lambda net, nn: setattr(net.head, "weight", nn.Parameter(net.head.weight.flip(0))),
    "embed": lambda net, nn: net.embed.register_forward_hook(lambda _, __, y: y * 1.05),
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("culprit", BUGS)
def test_the_innermost_wrong_module_is_named_and_only_its_parents_fail_too(
    torch, small, culprit, dtype
):
    reference = small.Net()
    port = small.ported(reference, dtype)
    BUGS[culprit](port, torch.nn)
    report = sw.compare_models(port, reference, (small.TOKENS,))
    assert report.first_failure == culprit
    failed = [one["name"] for one in report.to_dict()["arrays"] if not one["pass"]]
    modules = {name.partition("/")[0].partition("#")[0] for name in failed}
    assert all(one == "(model)" or f"{culprit}.".startswith(f"{one}.") for one in modules)


def test_the_errors_are_those_of_one_module_on_the_references_inputs(torch, small):
    reference, x = (
        torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, 64)),
        torch.randn(8, 64).bfloat16(),
    )
    port, precise = small.ported(reference), small.ported(reference, "float64")
    port[0].weight.data.zero_()
    with torch.no_grad():
        hidden = precise[0](x.double())
        error = port[1](hidden.bfloat16()) - precise[1](hidden)
    entry = sw.compare_models(port, reference, (x,)).to_dict()["arrays"][1]
    assert entry["rms_error"] == pytest.approx(error.square().mean().sqrt().item(), rel=1e-3)
    assert (entry["name"], entry["actual_dtype"], entry["noise_ratio"]) == ("1", "bfloat16", 1)


def test_a_rounded_buffer_is_a_bug_and_not_noise(torch, small):
    rope = small.Does(lambda m, x: (torch.arange(500.0)[:, None] * m.frequencies).cos().to(x.dtype))
    rope.register_buffer("frequencies", torch.rand(16))
    reference, x = torch.nn.Sequential(torch.nn.Linear(16, 16), rope), torch.randn(500, 16)
    assert sw.compare_models(small.ported(reference), reference, (x,))
    assert (
        sw.compare_models(small.ported(reference).bfloat16(), reference, (x,)).first_failure == "1"
    )


def test_buffers_that_cannot_be_mixed_with_the_ports_type_are_no_obstacle(torch, small):
    shift = small.Does(lambda m, x: x + m.table)
    shift.register_buffer("table", torch.randn(8))
    reference = torch.nn.Sequential(
        torch.nn.Conv2d(3, 8, 1), torch.nn.BatchNorm2d(8), shift, torch.nn.Linear(8, 8)
    )
    port, x = copy.deepcopy(reference).bfloat16(), torch.randn(2, 3, 8, 8)
    assert sw.compare_models(port, reference, (x,))
    port[1].running_var *= 1.2
    assert sw.compare_models(port, reference, (x,)).first_failure == "1"


def test_a_cache_is_extended_once_for_each_call_and_the_callers_not_at_all(torch, small):
    reference, cache = small.Net(), small.Cache()
    with torch.no_grad():
        reference(small.TOKENS, cache)
    port, options = (
        small.ported(reference),
        {"args": (small.TOKENS[:5],), "kwargs": {"cache": cache}},
    )
    report = sw.compare_models(port, reference, **options)
    shapes = {one["name"]: one["actual_shape"] for one in report.to_dict()["arrays"]}
    assert report
    assert shapes["blocks.2.attn/1"] == [5, 29]
    assert {(len(one), one.dtype) for one in cache.seen.values()} == {(24, torch.float32)}
    port.blocks[1].attn.scale = 1.2
    assert sw.compare_models(port, reference, **options).first_failure == "blocks.1.attn"


def counts(module, x):
    module.calls += 1
    module.history.append(x)
    module.total += 1
    x.new_empty(1).uniform_(), random.random(), np.random.rand()  # noqa: NPY002
    if module.fails and module.calls == 2:
        raise KeyError("no such thing")
    return x.mul_(module.calls * len(module.history) * module.total)


def state_of(torch, model):
    return copy.deepcopy(
        [
            [(name, one.dtype, one.tolist()) for name, one in model.state_dict().items()],
            [(id(one), one.requires_grad, one.grad.tolist()) for one in model.parameters()],
            [
                (one.training, list(vars(one)), type(one._parameters), len(one._forward_hooks))
                for one in model.modules()
            ],
            (model[0].calls, model[0].history),
            (torch.get_rng_state().tolist(), random.getstate()),
            np.random.get_state()[2],  # noqa: NPY002
        ]
    )


@pytest.mark.parametrize("failing", [None, 0, 1])
def test_nothing_is_changed_even_by_a_run_that_fails(torch, small, failing):
    counter = small.Does(counts, calls=0, history=[], fails=False)
    counter.register_buffer("total", torch.zeros(()))
    lookup = small.Does(
        lambda m, x: x + m.table(torch.arange(8)), table=torch.nn.Embedding(8, 8, max_norm=1)
    )
    reference = torch.nn.Sequential(
        counter, lookup, torch.nn.BatchNorm1d(8), torch.nn.Dropout(), counter
    )
    reference[1].eval()
    models, x = [small.ported(reference, "float32"), reference], torch.randn(8, 8)
    for number, model in enumerate(models):
        model[0].fails = number == failing
        for parameter in model.parameters():
            parameter.grad = torch.ones_like(parameter)
    before = [*(state_of(torch, one) for one in models), x.tolist()]
    if failing is None:
        assert sw.compare_models(*models, (x,))
    else:
        with pytest.raises(KeyError, match="no such thing"):
            sw.compare_models(*models, (x,))
    assert [*(state_of(torch, one) for one in models), x.tolist()] == before


def test_dropout_that_eval_does_not_turn_off_is_a_bug_in_the_port_and_no_excuse_in_the_reference(
    torch, small
):
    clean, x = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout()), torch.randn(8, 8)
    noisy = torch.nn.Sequential(clean[0], small.Does(lambda _, x: torch.nn.functional.dropout(x)))
    assert sw.compare_models(noisy, clean, (x,)).first_failure == "1"
    with refused("own output", "random", 'ignore="(model)"'):
        sw.compare_models(clean, noisy, (x,))
    report = sw.compare_models(clean, noisy, (x,), ignore="(model)")
    assert (names(report), list(reasons(report))) == (["0"], ["(model)", "1"])


def test_modules_that_do_not_correspond_are_listed_and_their_parent_answers_for_them(torch, small):
    linear, x = torch.nn.Linear(8, 8), torch.randn(8, 8)
    reference = small.Does(
        lambda m, x: m.add(m.act(m.linear(x)), x),
        linear=linear,
        act=torch.nn.Tanh(),
        add=small.Does(lambda _, x, y: x + y),
        spare=torch.nn.ReLU(),
    )
    port = small.Does(
        lambda m, x: (m.add(m.squash(m.linear(input=x))) + x,),
        linear=linear,
        squash=torch.nn.Tanh(),
        add=torch.nn.Identity(),
    )
    report = sw.compare_models(port, reference, (x,))
    assert report
    assert [report.to_dict()[f"only_in_{side}"] for side in ("actual", "expected")] == [
        ["squash"],
        ["act"],
    ]
    assert list(reasons(report)) == ["add", "spare"]
    port.squash = torch.nn.Sigmoid()
    assert sw.compare_models(port, reference, (x,)).first_failure == "(model)"
    assert sw.compare_models(port, reference, (x,), rename={"squash": "act"}).first_failure == "act"


def test_arguments_that_are_named_and_grouped_otherwise_are_paired_in_order(torch, small):
    x = torch.randn(8, 8)
    reference = small.Does(
        lambda m, x: m.mix((x, x.exp())), mix=small.Does(lambda _, ab: ab[0] - ab[1])
    )
    port = small.Does(lambda m, x: m.mix(a=x, b=x.exp()), mix=small.Does(lambda _, a, b: a - b))
    assert names(sw.compare_models(port, reference, (x,))) == ["mix", "(model)"]
    port.mix.function = lambda _, a, b: b - a
    assert sw.compare_models(port, reference, (x,)).first_failure == "mix"


def test_one_number_such_as_a_loss_raises_no_false_alarm(torch, small):
    reference = small.Does(lambda m, x: m.linear(x).float().sum(), linear=torch.nn.Linear(64, 64))
    port = small.ported(reference)
    port.function = lambda m, x: (x @ m.linear.weight.T + m.linear.bias).float().sum()
    inputs = [(torch.randn(4, 64),) for _ in range(40)]
    assert all(sw.compare_models(port, reference, one) for one in inputs)
    port.function = lambda m, x: m.linear(x).float().sum() + 2
    assert not any(sw.compare_models(port, reference, one) for one in inputs[:5])


@pytest.mark.parametrize("where", ["around", "within"])
def test_autocast_is_the_ports_precision(torch, small, where):
    reference = small.Net()
    port = small.fused(copy.deepcopy(reference))
    if where == "within":
        port.forward = torch.autocast("cpu", torch.bfloat16)(port.forward)
    with torch.autocast("cpu", torch.bfloat16, enabled=where == "around"):
        report = sw.compare_models(port, reference, (small.TOKENS,))
        assert report, str(report)
        port.blocks[1].attn.scale = 1.1
        assert sw.compare_models(port, reference, (small.TOKENS,)).first_failure == "blocks.1.attn"


@every_type
def test_pytorchs_own_layers_pass(torch, small, dtype):
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    reference = small.Does(
        lambda m, x, padding: m.rnn(m.encoder(x, src_key_padding_mask=padding)),
        encoder=torch.nn.TransformerEncoder(layer, 2),
        rnn=torch.nn.LSTM(16, 16, batch_first=True),
    )
    with torch.inference_mode():
        args = torch.randn(2, 6, 16), torch.arange(6) >= torch.tensor([[6], [3]])
        report = sw.compare_models(small.ported(reference, dtype), reference, args)
    assert report, str(report)
    assert report.not_compared == []


def test_modules_are_chosen_and_the_report_is_written(small, tmp_path):
    reference = small.Net()
    port = small.ported(reference)
    port.blocks[1].attn.scale = 1.1
    report = sw.compare_models(
        port, reference, (small.TOKENS,), only="*.attn", ignore=["*.1.*", "*/1"]
    )
    assert names(report) == ["blocks.0.attn", "blocks.2.attn"]
    assert reasons(report)["blocks.1.attn"] == "it is ignored"
    files = {"out": tmp_path / "r.json", "html": tmp_path / "r.html"}
    report = sw.compare_models(port, reference, (small.TOKENS,), noise_factor=1000, **files)
    assert report
    assert json.loads(files["out"].read_text()) == report.to_dict()
    assert "Net, bfloat16 on cpu" in files["html"].read_text()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_compiled_port_is_said_to_have_run_uncompiled(torch, small):
    reference = torch.nn.Sequential(torch.nn.Linear(8, 8))
    port = torch.compile(small.ported(reference), backend="eager")
    report = sw.compare_models(port, reference, (torch.randn(8, 8),))
    assert (names(report), list(reasons(report))) == (["0", "(model)"], ["torch.compile"])


def test_what_cannot_be_run_is_refused(torch):
    model, x = torch.nn.Linear(2, 2), torch.ones(2)
    with refused("port", "torch.nn.Module", kind=TypeError):
        sw.compare_models(model.state_dict(), model, (x,))
    with refused("args", "(x,)", kind=TypeError):
        sw.compare_models(model, model, x)
    with refused("reference", "weight", "no values"):
        sw.compare_models(model, torch.nn.LazyLinear(2), (x,))
    with refused("'absent'", "only"):
        sw.compare_models(model, model, (x,), only="absent")


def test_a_kernel_that_has_no_float64_is_no_obstacle(torch, small):
    def product(x, weight):
        if torch.overrides.has_torch_function((x, weight)):
            return torch.overrides.handle_torch_function(product, (x, weight), x, weight)
        if x.dtype == torch.float64:
            raise RuntimeError("not implemented for 'Double'")
        return x @ weight

    weight, x = torch.nn.Parameter(torch.randn(512, 64)), torch.randn(16, 512)
    reference = small.Does(lambda m, x: product(x, m.weight), weight=weight)
    port = small.Does(lambda m, x: x.flip(1) @ m.weight.flip(0), weight=weight)
    assert sw.compare_models(port, reference, (x,))
    port.function = lambda m, x: x @ m.weight * 1.0001
    assert not sw.compare_models(port, reference, (x,))


def test_a_tie_between_experts_that_rounding_overturns_is_no_bug(torch, small):
    router = small.Does(
        lambda m, x: m.scores(x).topk(1).indices[:, 0], scores=torch.nn.Linear(64, 8)
    )
    reference = small.Does(
        lambda m, x: x + m.experts(m.router(x)), router=router, experts=torch.nn.Embedding(8, 64)
    )
    port = small.ported(reference)
    port.router.scores.forward = lambda x, m=port.router.scores: x @ m.weight.T + m.bias
    inputs = [(torch.randn(256, 64),) for _ in range(10)]
    reports = [sw.compare_models(port, reference, one) for one in inputs]
    assert all(reports)
    assert any("router" in reasons(report) for report in reports)
    port.router.function = lambda m, x: m.scores(x).topk(2).indices[:, 1]
    assert sw.compare_models(port, reference, inputs[0]).first_failure == "router"


def embeds_time(module, x, time):
    angles = time.to(module.time_type)[:, None] * module.frequencies
    return (
        module.linear(x) + module.linear(angles.sin().to(module.linear.weight.dtype)) * module.gain
    )


@pytest.mark.parametrize("width", [64, 2])
@pytest.mark.parametrize("how", ["float32", "mixed", "bfloat16", "autocast"])
def test_the_rounding_of_an_input_excuses_no_bug(torch, small, how, width):
    linear = torch.nn.Linear(64, width)
    reference = small.Does(embeds_time, linear=linear, gain=1, time_type=torch.float32)
    reference.register_buffer("frequencies", torch.rand(64))
    x, time = torch.randn(8, 64), torch.rand(8) * 1000
    x = x.bfloat16() if how in ("mixed", "bfloat16") else x
    time = time.bfloat16() if how == "bfloat16" else time
    port = small.ported(reference, "float32" if how == "autocast" else "bfloat16")
    with torch.autocast("cpu", torch.bfloat16, enabled=how == "autocast"):
        assert sw.compare_models(port, reference, (x, time))
        port.gain = 1.3
        assert sw.compare_models(port, reference, (x, time)).first_failure == "(model)"
        port.gain, port.time_type = 1, torch.bfloat16
        assert sw.compare_models(port, reference, (x, time)).passed == (how == "bfloat16")


def test_an_input_that_the_port_refuses_is_rounded_for_the_reference_too(torch, small):
    reference = small.Does(
        lambda m, x: (x @ m.weight).sin(), weight=torch.nn.Parameter(torch.eye(8))
    )
    port, x = small.ported(reference), torch.rand(8, 8) * 1000
    assert sw.compare_models(port, reference, (x,))
    port.function = lambda m, x: (x @ m.weight).sin() * 1.3
    assert not sw.compare_models(port, reference, (x,))


class Holder:
    def __init__(self, **attributes):
        vars(self).update(attributes)


BESIDE_A_TENSOR = {
    "(model)/1": lambda y, torch: y.float().numpy(),
    "(model)/1/loss": lambda y, torch: {"loss": y.float().exp().mean().item() + y[0, 0].item()},
    "(model)/1/row": lambda y, torch: {"row": y[0].tolist()},
    "(model)/1/word": lambda y, torch: {"word": "up" if y[0, 0] > 0 else "down"},
    "(model)/1/loc": lambda y, torch: torch.distributions.Normal(y, 1),
    "(model)/1/_dirichlet/concentration": lambda y, torch: torch.distributions.Beta(y.exp(), 1),
    "(model)/1/inner/_y": lambda y, torch: Holder(inner=Holder(_y=y), dtype=y.dtype),
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", BESIDE_A_TENSOR)
def test_outputs_that_are_not_tensors_are_compared(torch, small, name, dtype):
    make, x = BESIDE_A_TENSOR[name], torch.randn(8, 64)
    port, reference = small.ending(*[lambda y: (y, make(y, torch))] * 2)
    port = small.ported(port, dtype)
    report = sw.compare_models(port, reference, (x,))
    assert report, str(report)
    assert report.not_compared == []
    port.end = lambda y: (y, make(-y, torch))
    assert sw.compare_models(port, reference, (x,)).first_failure == name


def test_an_inner_modules_array_is_compared_and_what_cannot_be_read_is_named(torch, small):
    inner = small.Does(lambda _, y: (y, y.numpy(), Holder(y=y)))
    port, reference = small.ending(copy.deepcopy(inner), inner)
    port.function = reference.function = lambda m, x: (m.end(m.linear(x))[0], object())
    port, x = small.ported(port), torch.randn(8, 64)
    port.end.function = lambda _, y: (y, y.float().numpy(), Holder(y=y))
    report = sw.compare_models(port, reference, (x,))
    assert report
    assert list(reasons(report)) == ["end/2", "(model)/1"]
    port.end.function = lambda _, y: (y, -y.float().numpy(), Holder(y=y))
    assert sw.compare_models(port, reference, (x,)).first_failure == "end/1"


@pytest.mark.parametrize(
    ("name", "port", "reference"),
    [
        ("(model)/logits", lambda y: {"h": y, "out": y}, lambda y: {"h": y, "logits": y}),
        ("(model)/1", lambda y: (y, [y]), lambda y: (y, y)),
        ("(model)/1", lambda y: (y, None), lambda y: (y, y)),
        ("(model)/1", lambda y: (y, object()), lambda y: (y, y)),
        ("(model)", lambda y: None, lambda y: y),
    ],
)
def test_the_port_must_return_all_that_the_reference_does(torch, small, name, port, reference):
    models, x = small.ending(port, reference), torch.randn(8, 64)
    report = sw.compare_models(*models, (x,))
    assert (report.passed, report.first_failure) == (False, name)
    assert "does not return it" in reasons(report)[name]
    assert sw.compare_models(*models, (x,), ignore=name)


@pytest.mark.parametrize("end", [lambda y: None, lambda y: object(), lambda y: y[: y.itemsize]])
def test_a_reference_whose_own_output_cannot_be_judged_is_refused(torch, small, end):
    models, x = small.ending(end, end), torch.randn(8, 64)
    with refused("own output", 'ignore="(model)"'):
        sw.compare_models(*models, (x,))
    assert sw.compare_models(*models, (x,), ignore="(model)")


class Counter:
    count = 0

    def __call__(self, y):
        self.count += 1
        return y * self.count


def enclosed(counter):
    return lambda y: counter(y)  # noqa: PLW0108


@pytest.mark.parametrize(
    "wrap", [lambda one: one, lambda one: one.__call__, functools.partial, enclosed]
)
def test_a_callable_keeps_its_state_and_that_is_not_taken_for_noise(torch, small, wrap):
    counters, x = [Counter(), Counter()], torch.randn(8, 64)
    port, reference = small.ending(*map(wrap, counters))
    assert sw.compare_models(port, reference, (x,))
    assert [one.count for one in counters] == [0, 0]
    counters[0].count = 1
    assert sw.compare_models(port, reference, (x,)).first_failure == "(model)"


def test_modules_in_arguments_or_lists_and_weights_of_a_subclass_are_not_changed(torch, small):
    class Weight(torch.nn.Parameter):
        pass

    def forward(module, tokens, cache):
        cache.seen = torch.cat([cache.seen, module.table(tokens)])
        return module.hidden[0](cache.seen)

    table, cache = torch.nn.Embedding(24, 64, max_norm=1), torch.nn.Module()
    table.weight = Weight(table.weight.data)
    cache.register_buffer("seen", torch.zeros(0, 64))
    reference = small.Does(forward, table=table, hidden=[torch.nn.BatchNorm1d(64)])
    port = small.ported(reference)
    parts = torch.nn.ModuleList([port, reference, cache, *port.hidden, *reference.hidden])
    before = copy.deepcopy(parts.state_dict())
    report = sw.compare_models(port, reference, (small.TOKENS, cache))
    assert report, str(report)
    assert (names(report), report.not_compared) == (["table", "(model)"], [])
    torch.testing.assert_close(parts.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("place", [0, 1])
def test_the_manuals_cast_suits_norms_that_have_running_statistics(torch, small, dtype, place):
    layers = [torch.nn.Conv2d(4, 4, 3), torch.nn.InstanceNorm2d(4, 1e-5, 0.1, True, True)]
    layers.insert(place, torch.nn.BatchNorm2d(4))
    reference, x = torch.nn.Sequential(*layers), torch.randn(2, 4, 8, 8)
    reference(x)
    port = small.ported(reference, dtype)
    report = sw.compare_models(port, reference, (x,))
    assert report, str(report)
    assert report.not_compared == []
    port[place].running_var *= 1.2
    assert sw.compare_models(port, reference, (x,)).first_failure == str(place)


def test_the_advice_of_a_report_can_be_followed(torch, small):
    x = torch.randn(8, 64)
    models = small.ending(lambda y: y.T, lambda y: y)
    (hint,) = sw.compare_models(*models, (x,)).hints
    flag, pattern = shlex.split(hint.partition("Add: ")[2])
    assert sw.compare_models(*models, (x,), **{flag.removeprefix("--"): pattern})

    models = small.ending(*[torch.log] * 2)
    assert "equal_nan" in str(sw.compare_models(*models, (x,)))
    assert sw.compare_models(*models, (x,), equal_nan=True)


def test_no_hint_renames_an_output_or_casts_the_reference(torch, small):
    x = torch.randn(8, 64)
    models = small.ending(*(small.Does(lambda m, y: {"y": y, m.key: -y}, key=key) for key in "ab"))
    tiny = small.ending(lambda y: (y * 1e-7).half(), lambda y: y * 1e-7)
    for port, reference in models, tiny:
        report = sw.compare_models(port, reference, (x,))
        assert not report
        assert "--" not in "".join(report.hints)


def test_bad_options_are_refused_before_any_run(torch, small, tmp_path):
    model, taken = small.Does(lambda _: pytest.fail("It ran.")), tmp_path / "taken"
    taken.touch()
    for option in "out", "html":
        with refused("overwrite", kind=FileExistsError):
            sw.compare_models(model, model, **{option: taken})
        with refused("taken", "folder"):
            sw.compare_models(model, model, **{option: taken / "report"})
    with refused("both"):
        sw.compare_models(model, model, out=tmp_path / "new", html=tmp_path / "new")
    with refused("noise_factor", "above 0"):
        sw.compare_models(model, model, noise_factor=0)
    assert list(tmp_path.iterdir()) == [taken]
