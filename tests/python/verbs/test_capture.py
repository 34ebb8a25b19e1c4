"""`capture`, on models small enough to work out by hand."""

import dataclasses
import importlib
import types

import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same, refused

large = pytest.mark.large


@pytest.fixture(scope="module")
def torch():
    return importlib.import_module("torch")


def captured(model, *inputs, **options):
    with sw.capture(model) as outputs:
        model(*inputs, **options)
    return outputs


def test_only_a_module_is_taken():
    with refused("torch.nn.Module", "function", kind=TypeError), sw.capture(lambda x: x):
        pass


@large
def test_outputs_are_in_the_order_of_execution_and_each_call_has_its_own(torch):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.after, self.unused, self.before = (torch.nn.Identity() for _ in range(3))

        def forward(self, x):
            y = self.after(self.before(self.before(x) + 1) + 1)
            return {"logits": y + 1, "cache": (None, [y + 2]), "count": 7}

    outputs = captured(Model(), torch.zeros(()))
    assert [(name, float(value)) for name, value in outputs.items()] == [
        ("before", 0),
        ("before#2", 1),
        ("after", 2),
        ("(model)/logits", 3),
        ("(model)/cache/1/0", 4),
    ]


@large
def test_a_layer_that_works_in_place_does_not_change_the_one_before_it(torch):
    model = torch.nn.Sequential(torch.nn.Identity(), torch.nn.ReLU(inplace=True))
    outputs = captured(model, torch.tensor([-1.0, 2.0]))
    assert (outputs["0"].tolist(), outputs["1"].tolist()) == ([-1, 2], [0, 2])


@large
def test_bfloat16_is_widened_exactly_and_gradients_still_flow(torch):
    model = torch.nn.Linear(5, 3).bfloat16()
    with sw.capture(model) as outputs:
        result = model(torch.ones(2, 5, dtype=torch.bfloat16))
    result.sum().backward()
    assert_same(outputs["(model)"], result.detach().float().numpy())
    assert model.bias.grad.tolist() == [2, 2, 2]


@large
@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_a_padded_batch_of_a_transformer_is_captured(torch):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 1).eval()
    padding = torch.tensor([[False, False, False], [False, True, True]])
    with torch.no_grad():
        outputs = captured(model, torch.rand(2, 3, 8), src_key_padding_mask=padding)
    assert_same(outputs["layers.0"], outputs["(model)"])


@large
def test_a_refusal_names_the_layer_and_leaves_no_hook(torch):
    model = torch.nn.Sequential()
    model.add_module("passes", torch.nn.Identity())
    with refused("passes", "dense"), sw.capture(model) as outputs:
        model(torch.eye(2).to_sparse())
    model(torch.eye(2))
    assert outputs == {}


@large
def test_the_first_layer_to_diverge_is_named_after_a_trip_through_files(torch, tmp_path, command):
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(12)))
    np.savez(tmp_path / "good.npz", **captured(model, torch.ones(4)))
    model[9].bias.data[0] += 1
    np.savez(tmp_path / "bad.npz", **captured(model, torch.ones(4)))
    report = command.json("compare", tmp_path / "bad.npz", tmp_path / "good.npz", status=1)
    failed = [array["name"] for array in report["arrays"] if not array["pass"]]
    assert failed == ["9", "10", "11", "(model)"]
    assert "the first being '9'" in report["verdict"]


@large
@pytest.mark.parametrize("holder", [types.SimpleNamespace, dataclasses.make_dataclass("Out", "y")])
def test_a_tensor_in_an_object_of_fields_is_captured(torch, holder):
    outputs = captured(torch.nn.Identity(), holder(y=torch.ones(2)))
    assert_same(outputs["(model)/y"], np.ones(2, np.float32))


@large
def test_a_models_output_without_a_tensor_is_not_dropped(torch):
    model = torch.nn.Identity()
    outputs = captured(model, torch.distributions.Normal(3, 2))
    assert {name: float(one) for name, one in outputs.items()} == {
        "(model)/loc": 3,
        "(model)/scale": 2,
    }
    for one, other in (0.5, 1.5), (np.ones(2), np.zeros(2)), ("cat", "dog"):
        assert sw.compare(captured(model, one), captured(model, one))
        assert not sw.compare(captured(model, one), captured(model, other))
    with refused("model's output", "object"):
        captured(model, object())


@large
def test_a_block_that_calls_no_module_is_an_error(torch):
    model = torch.nn.Linear(2, 2)
    with refused("nothing was captured", "model(x)"), sw.capture(model):
        model.forward(torch.ones(2))


@large
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("how", ["wrapper", "inner", "method", "submodule", "forward", "caller"])
def test_a_compiled_model_that_has_run_is_seen_under_the_uncompiled_names(torch, how):
    torch.compiler.reset()
    runs = []

    def backend(graph, _inputs):
        return lambda *inputs: runs.append(how) or graph(*inputs)

    class Model(torch.nn.Module):
        def __init__(self, body):
            super().__init__()
            self.body = body

        def forward(self, x):
            return self.body(x) + 1

    model = call = Model(Model(torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh())))
    x, options = torch.ones(4), {"backend": backend, "fullgraph": True}
    expected = captured(model, x)
    if how == "wrapper":
        model = call = torch.compile(model, **options)
    elif how == "inner":
        call = torch.compile(model, **options)
    elif how == "method":
        model.compile(**options)
    elif how == "submodule":
        model.body = torch.compile(model.body, **options)
    elif how == "forward":
        model.forward = torch.compile(model.forward, **options)
    else:
        call = torch.compile(lambda x: 2 * model(x), **options)
    call(x)
    with sw.capture(model) as actual:
        call(x)
    assert list(actual) == ["body.body.0", "body.body.1", "body.body", "body", "(model)"]
    sw.assert_close(actual, expected, exact=True)
    call(x)
    assert len(runs) == 2, "before and after the block, it runs compiled"


@large
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_pytorch_that_cannot_suspend_its_compiler_refuses_a_compiled_model(torch, monkeypatch):
    model = torch.nn.Sequential(torch.nn.Identity())
    compiled = torch.compile(model, backend="eager")
    monkeypatch.delattr(torch.compiler, "set_stance")
    assert list(captured(model, torch.ones(1))) == ["0", "(model)"]
    with refused("compiled", "2.6"):
        captured(compiled, torch.ones(1))


@large
def test_the_true_type_sets_the_default_tolerance_but_hides_no_change(torch, tmp_path):
    x = torch.linspace(1, 2, 50)
    actual, expected = (captured(torch.nn.Identity(), one) for one in (x.bfloat16(), x))
    report = sw.compare(actual, expected)
    assert report
    assert report.to_dict()["arrays"][0]["actual_dtype"] == "bfloat16"
    assert not sw.compare(dict(actual), expected), "a plain dict has float32's tolerance"
    np.savez(tmp_path / "run.npz", **actual)
    assert sw.compare(actual, tmp_path / "run.npz", exact=True)
    actual["(model)"][0] += 2**-12
    (entry,) = sw.compare(actual, tmp_path / "run.npz").to_dict()["arrays"]
    assert (entry["actual_dtype"], entry["max_abs"]) == ("float32", 2**-12)


@large
def test_inputs_and_gradients_are_autograds_even_before_a_layer_that_works_in_place(torch):
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU(inplace=True))
    x = torch.randn(2, 3, 4, requires_grad=True)
    with sw.capture(model, inputs=True, gradients=True) as found:
        model(input=x).square().sum().backward()
    hidden = model[0](x).detach()
    expected = {
        "(model)@input/input": x,
        "1@input/0": hidden,
        "1@grad": 2 * hidden.relu(),
        "0@grad": 2 * hidden.relu(),
        "0.weight@grad": model[0].weight.grad,
        "0@input/0@grad": x.grad,
    }
    assert [name for name in found if name in expected][:4] == list(expected)[:4]
    for name, tensor in expected.items():
        assert_same(found[name], tensor.detach().numpy())
    count = len(found)
    model(x).sum().backward()
    assert len(found) == count
    with refused("backward"), sw.capture(model, gradients=True):
        model(x)


@large
@pytest.mark.parametrize("name", ["run", "run.safetensors", "run.npz"])
def test_a_run_on_disk_keeps_the_order_of_execution(torch, tmp_path, command, name):
    # Three values of bfloat16 leave the float32 that follows them misaligned.
    model = torch.nn.Sequential(*(torch.nn.Identity() for _ in range(12)))
    model[10].forward = lambda x: x.float()
    x = torch.ones(3, dtype=torch.bfloat16)
    with sw.capture(model, to=tmp_path / name) as written:
        model(x)
        assert written == {}
    assert list(written) == list(captured(model, x))
    assert sw.compare(written, captured(model, x))
    model[9].forward = lambda x: x.mul_(2)
    with sw.capture(model, to=tmp_path / f"bad-{name}"):
        model(x)
    report = command.json("compare", tmp_path / f"bad-{name}", tmp_path / name, status=1)
    assert report["first_failure"] == "9"
    assert report["arrays"][0]["actual_dtype"] == ("float32" if "npz" in name else "bfloat16")


@large
def test_a_run_on_disk_appears_whole_or_not_at_all(torch, tmp_path):
    model, folder = (
        torch.nn.Sequential(torch.nn.Identity(), torch.nn.Linear(2, 2)),
        tmp_path / "run",
    )

    def run(x, **options):
        with sw.capture(model, to=folder, **options):
            model(x)

    with pytest.raises(RuntimeError, match="shapes"):
        run(torch.ones(3))
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
    run(torch.ones(2))
    with refused("overwrite", kind=FileExistsError):
        run(None)
    with pytest.raises(RuntimeError, match="shapes"):
        run(torch.ones(3), overwrite=True)
    assert sw.load_set(folder)["0"].tolist() == [1, 1]
    run(torch.zeros(2), overwrite=True)
    assert sw.load_set(folder)["0"].tolist() == [0, 0]
