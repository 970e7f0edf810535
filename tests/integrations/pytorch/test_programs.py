"""`load_model` of PyTorch's own objects."""

import numpy as np
import pytest
import torch
from torch import nn

import tinyinfer as ti
from tests.integrations.pytorch.compiling import same

pytestmark = pytest.mark.full


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 4), nn.BatchNorm1d(4))

    def forward(self, features, shift=None):
        y = self.body(features if shift is None else features + shift)
        return {"linear": y, "more": [y.argmax(-1), None, y]}


def load(source, **how):
    return ti.InferenceEngine(device="cpu").load_model(source, **how)


def test_a_module_a_program_and_an_export_agree(ctx):
    module, x = Heads().eval(), torch.randn(2, 6)
    program, want = torch.export.export(module, (x,)), module(x)["linear"].detach()
    sources = {
        module: {"example_inputs": x.numpy()},
        program: {},
        torch.onnx.export(program, verbose=False): {},
    }
    engines = [ti.InferenceEngine(ctx).load_model(source, **how) for source, how in sources.items()]
    module.body[0].weight.data.zero_()  # each engine has a copy
    for engine in engines:
        same(torch.from_numpy(engine.infer(x)), want)


def test_names_and_open_sizes():
    module, batch = Heads().eval(), torch.export.Dim("batch", max=8)
    example = {"features": torch.randn(1, 6), "shift": torch.randn(6)}
    engine = load(module, example_inputs=example, dynamic_shapes={"features": {0: batch}, "shift": None})
    assert [(x.name, x.shape) for x in engine.inputs] == [("features", ("batch", 6)), ("shift", (6,))]
    feeds = example | {"features": torch.randn(5, 6)}
    got, want = engine.run(feeds), module(**feeds)
    assert list(got) == ["linear", "more.0", "more.2"]
    same([torch.from_numpy(x) for x in got.values()], [want["linear"], *want["more"][::2]])
    with pytest.raises(ti.InputError, match=r"axis 0 of input 'features' is 9, .* at most 8"):
        engine.run(example | {"features": np.ones((9, 6), np.float32)})


class BranchesOnSizes(nn.Module):
    def forward(self, a, b, c, d):
        signs = (a.shape[0] == 1, b.shape[0] > 1, c.shape[0] % 3 == 1, c.shape[0] >= d.shape[0])
        return sum(x.sum() if sign else -2 * x.sum() for sign, x in zip(signs, (a, b, c, d), strict=True))


def test_sizes_that_would_take_another_branch_are_refused():
    module, auto, half = BranchesOnSizes().eval(), torch.export.Dim.AUTO, torch.export.Dim("half", max=9)
    shapes = ({0: auto}, {0: auto}, {0: auto}, {0: 2 * half})
    engine = load(module, example_inputs=(torch.ones(4),) * 4, dynamic_shapes=shapes)
    feeds = dict(zip("abcd", map(torch.randn, (3, 2, 7, 6)), strict=True))
    same(torch.from_numpy(engine.run(feeds)["output"]), module(**feeds))
    for name, size, cause in [
        ("a", 1, r"only for a.shape\[0\] != 1"),
        ("b", 1, "at least 2"),
        ("c", 8, "% 3"),
        ("d", 8, r"only for .*c.shape"),
        ("d", 5, r"is 5, and the model was exported for 2\*n"),
    ]:
        with pytest.raises(ti.InputError, match=cause):
            engine.run(feeds | {name: torch.ones(size)})


class Branch(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


def test_what_cannot_be_loaded_says_why():
    x = torch.randn(2, 6)
    for source, example, cause in [
        (Heads(), None, "needs example_inputs"),
        (Heads().state_dict(), None, "state dict.*its module"),
        (torch.export.export(nn.Tanh(), (x,)), x, "exported already"),
        ("model.onnx", x, "are for a PyTorch module"),
        (Heads().train(), x, r"changes its buffer 'body.1.running_mean': call eval\(\)"),
        (Heads().eval().bfloat16(), x.bfloat16(), r"bfloat16: convert it with float\(\)"),
        (Branch(), x, "data-dependent.*torch.compile"),
    ]:
        with pytest.raises(ti.TinyInferError, match=cause):
            load(source, example_inputs=example)
