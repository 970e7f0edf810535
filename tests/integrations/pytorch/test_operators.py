"""The calls that PyTorch's exporter translates wrongly. `python -m tests.fuzz.aten` looks for more."""

import math

import pytest
import torch

import tinyinfer as ti

F, INF = torch.nn.functional, math.inf
pytestmark = pytest.mark.full

torch.manual_seed(0)
INPUTS = {
    "image": torch.randn(1, 2, 4, 6),
    "square": torch.tensor([[1.0, INF, 2], [-3, 4, 0], [5, -6, 7]]),
    "reals": torch.tensor([1.0, -1e-9, 0.0, -0.0, 200.0, -200.0]),
    "whole": torch.tensor([2**40 + 1, -(2**24) - 1, 7]),
    "octets": torch.tensor([255, 130, 3], dtype=torch.uint8),
    "index": torch.tensor([[0, 1], [0, 0]]),
    "scalar": torch.tensor(2.0),
}


def assigned(x, place, value):
    x = x.clone()
    x[place] = value
    return x


def attention(q, mask=None, **options):
    return F.scaled_dot_product_attention(q, q, q, mask, **options)


CORRECTED = {
    "quotients": lambda x: [torch.div(x["whole"], 3, rounding_mode=way) for way in ("floor", "trunc")],
    "quotient of numbers": lambda x: torch.div(-len(x["reals"]), 4, rounding_mode="trunc") * x["scalar"],
    "float quotients": lambda x: [x["reals"] // 0.1, x["reals"] % 0.1, 1 % x["scalar"]],
    "shifted bytes": lambda x: [(x["octets"] >> 0).float(), (x["octets"] << 1).float()],
    "whole numbers": lambda x: [x["whole"].floor(), x["whole"].isnan()],
    "truths": lambda x: (x["reals"] > 0) + (x["reals"] < -1),
    "atan2": lambda x: torch.atan2(x["reals"][:, None], x["reals"]),
    "small values": lambda x: [x["reals"][:2].log1p() * 1e9, x["reals"][:2].expm1() * 1e9],
    "large values": lambda x: [torch.logaddexp(x["reals"], x["reals"]), F.logsigmoid(x["reals"])],
    "beta of 0": lambda x: torch.baddbmm(x["square"][0, 1], x["image"][0], x["image"][0].mT, beta=0),
    "arange": lambda x: torch.arange(0.1, 1.1, 1.0) + torch.arange(0, 0.9, 0.3) + x["scalar"],
    "widened sums": lambda x: [x["octets"].sum(), x["octets"].cumsum(0), x["octets"][None].prod(1)],
    "no axes": lambda x: [x["image"].amax(), x["image"].argmax(keepdim=True), x["image"].norm(keepdim=True)],
    "scalars": lambda x: [
        x["scalar"].mean(0),
        x["scalar"].max(0)[0],
        x["scalar"].amax(0),
        x["reals"].t() + 1,
    ],
    "stable sort": lambda x: x["index"].flatten().sort(stable=True, descending=True)[1],
    "broadcast copy": lambda x: assigned(x["image"], (0, slice(1)), x["reals"]),
    "masks": lambda x: [assigned(x["square"], (*at, x["square"][1] > 0), 9) for at in ((), (slice(None),))],
    "listed indices": lambda x: x["square"][[0, 2]],
    "squeeze": lambda x: [x["image"].squeeze(1) + 1, x["image"].squeeze((0, 1)) + 1],
    "empty vector": lambda x: torch.cat([x["reals"][:0], x["image"], x["image"]], -2),
    "diagonal": lambda x: [x["square"].diagonal(offset) + 1 for offset in (0, 1, -2)],
    "new diagonal": lambda x: x["square"].diagonal_scatter(x["reals"][:2], 1),
    "take": lambda x: x["square"].take(x["index"][0, 1]),
    "scatter": lambda x: x["square"].scatter_reduce(0, x["index"], x["image"][0, 0], "mean"),
    "adaptive pools": lambda x: [F.adaptive_max_pool2d(x["image"], 2), F.adaptive_avg_pool3d(x["image"], 1)],
    "scales": lambda x: [F.interpolate(x["image"], None, 1.7, way) for way in ("bilinear", "bicubic")],
    "nearest": lambda x: [F.interpolate(x["image"], (n, 74)) for n in (82, 94)],
    "training": lambda x: F.batch_norm(x["image"], x["reals"][:2] * 1, x["scalar"].repeat(2), training=True),
    "unfold": lambda x: F.unfold(x["image"][0], 2),
    "narrow mask": lambda x: attention(x["image"], x["reals"][:4, None] > 0),
    "odd heads": lambda x: [attention(x["image"][0]), attention(x["image"], enable_gqa=True)],
    "ignored arguments": lambda x: [
        F.cross_entropy(x["image"][0, 0], x["index"].flatten(), label_smoothing=0.2),
        F.conv3d(x["image"][None], x["image"][None, :, :, :2, :2]),
        x["image"].repeat_interleave(2, dim=-1),
        x["reals"].narrow(0, -2, 2) + 1,
    ],
}
REFUSED = {
    "avg_pool2d": lambda x: F.avg_pool2d(x["image"], 2, divisor_override=3),
    "bilinear2d_aa": lambda x: F.interpolate(x["image"], scale_factor=0.6, mode="bilinear", antialias=True),
    "bytes": lambda x: F.interpolate(x["octets"].view(1, 1, 1, 3), (2, 5), mode="bilinear"),
    "logcumsumexp": lambda x: x["reals"].logcumsumexp(0),
}


class Cases(torch.nn.Module):
    def __init__(self, cases):
        super().__init__()
        self.cases, self.training = cases, False

    def forward(self, x):
        results = {name: case(x) for name, case in self.cases.items()}
        return {
            f"{name}.{n}".replace(" ", "."): y
            for name, ys in results.items()
            for n, y in enumerate(as_list(ys))
        }


def as_list(results):
    return results if isinstance(results, list) else [results]


def compiled(module, **settings):
    return torch.compile(module, backend="tinyinfer", fullgraph=True, options={"device": "cpu"}, **settings)


def loaded(module, inputs=INPUTS, **settings):
    return ti.InferenceEngine(device="cpu").load_model(module, example_inputs=(inputs,), **settings)


def run(engine, inputs):
    found = engine.run({f"x_{name}": x.numpy() for name, x in inputs.items()})
    return {name: torch.tensor(x) for name, x in found.items()}


def assert_like_eager(found, module, inputs=INPUTS):
    torch.testing.assert_close(found, module(inputs), rtol=1e-5, atol=1e-5, equal_nan=True)


def test_the_backend_corrects_them_and_leaves_none_to_pytorch():
    assert_like_eager(compiled(Cases(CORRECTED))(INPUTS), Cases(CORRECTED))


def test_load_model_corrects_them():
    assert_like_eager(run(loaded(Cases(CORRECTED)), INPUTS), Cases(CORRECTED))


def test_the_backend_leaves_the_others_to_pytorch():
    with pytest.warns(ti.TinyInferWarning, match=".*".join(REFUSED)):
        assert_like_eager(compiled(Cases(REFUSED))(INPUTS), Cases(REFUSED))


def test_a_seed_gives_the_same_numbers_as_in_eager():
    module = Cases({"noise": lambda x: x["reals"].clone().exponential_()})
    with pytest.warns(ti.TinyInferWarning, match="random"), torch.random.fork_rng():
        found = compiled(module)(INPUTS)
    assert_like_eager(found, module)


def test_load_model_refuses_the_others():
    with pytest.raises(ti.UnsupportedError, match="avg_pool2d, whose translation ignores divisor_override"):
        loaded(Cases(REFUSED))


@pytest.mark.parametrize(
    "call",
    [lambda x, at: F.embedding(at, x), lambda x, at: x.gather(0, at), lambda x, at: x.scatter(0, at, 1)],
)
def test_a_negative_index_raises_as_in_eager(call):
    fast, x, at = compiled(call), INPUTS["square"], INPUTS["index"]
    torch.testing.assert_close(fast(x, at), call(x, at))
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        fast(x, -at)


def test_a_negative_size_is_divided_as_in_python():
    module = Cases({"blocks": lambda x: x["row"] * -(-x["row"].shape[0] // 4)})
    engine = loaded(
        module, {"row": torch.ones(8)}, dynamic_shapes={"x": {"row": {0: torch.export.Dim.DYNAMIC}}}
    )
    assert_like_eager(run(engine, inputs := {"row": torch.ones(9)}), module, inputs)
