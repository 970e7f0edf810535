"""What `torch.compile` promises of any function."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tinyinfer as ti
from tests.integrations.pytorch.compiling import compiled, same
from tinyinfer.measurement.profiler.session import totals_of

pytestmark = pytest.mark.full


def network():
    return nn.Sequential(nn.Linear(6, 8), nn.Sequential(nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 3))).eval()


@torch.no_grad()
def test_changing_sizes_take_one_more_plan(ctx):
    module, before = network(), ctx.stats.plans
    fast = compiled(module, ctx)
    for batch in (17, 20, 23, 29, 31):
        same(fast(x := torch.randn(batch, 6)), module(x))
    assert ctx.stats.plans - before == 2


def test_kernels_keep_their_modules(ctx):
    fast = compiled(network(), ctx)
    with ti.profile(ctx) as profile:
        fast(torch.randn(17, 6))
    assert {row.module for row in totals_of(profile)} == {"0", "1.2"}


def test_arithmetic_on_sizes_is_pythons():
    def pad(x, n):
        rows = -(-x.shape[0] // 4) * 4
        return F.pad(x.cos(), (0, -n % 3, 0, rows - len(x)))[: int(len(x) * 0.7)].sin() * n

    fast = compiled(pad, dynamic=True)
    for rows, n in ((10, 5), (30, -7), (13, 4)):
        same(fast(x := torch.randn(rows, 5), n), pad(x, n))


def test_a_float_that_changes():
    fast, x = compiled(lambda x, scale: (x * scale).tanh()), torch.randn(3)
    for scale in (0.5, 2.0, 3.25):
        same(fast(x, scale), (x * scale).tanh())


def test_graph_breaks_and_nested_outputs():
    def branch(x):
        y = x.exp()
        return {"y": (y if x.sum() > 0 else -y).sin(), "more": [y.argmax(), (None, 3, y > 1)]}

    fast = compiled(branch)
    for x in (torch.rand(4), -torch.rand(4)):
        same(fast(x), branch(x))


def test_mutated_inputs_that_overlap():
    def update(x, part):
        part.mul_(2)
        return x.add_(1).sum()

    ours, theirs = torch.arange(6.0), torch.arange(6.0)
    with pytest.warns(ti.TinyInferWarning, match="as_strided"):
        same(compiled(update)(ours, ours[2:4]), update(theirs, theirs[2:4]))
    same(ours, theirs)


@pytest.mark.parametrize("grad", [False, True])
def test_mutated_buffers(grad):
    ours = network().train()
    theirs, fast = copy.deepcopy(ours), compiled(ours)
    with torch.set_grad_enabled(grad):
        for x in torch.randn(3, 5, 6):
            same(fast(x), theirs(x))
    same(ours.state_dict(), theirs.state_dict())


def test_outputs_share_memory_only_as_in_eager():
    def views(x):
        y = x.exp()
        return x[1], y, y.t()[1:], y.clone(), y.clone(), x.clone(), torch.ones(2), y.permute(1, 0) * 2

    ours, theirs = torch.ones(2, 3), torch.ones(2, 3)
    fast = compiled(views)
    for _ in range(2):
        got, want = fast(ours), views(theirs)
        for n, output in enumerate((*got, *want)):
            output += n % len(got)
        same((got, ours), (want, theirs), check_stride=True)


def test_a_negated_view_in_and_an_expanded_one_out():
    def spread(x):
        return x.sinh().expand(5, 3)

    x = torch.randn(3, dtype=torch.cfloat).conj().imag
    same(compiled(spread)(x), spread(x), check_stride=True)


@pytest.mark.parametrize("norm_first", [False, True])
@torch.no_grad()
def test_pytorchs_own_transformer_layers(norm_first):
    activation = "gelu" if norm_first else "relu"
    layer = nn.TransformerEncoderLayer(4, 2, 8, 0, activation, batch_first=True, norm_first=norm_first).eval()
    for parameter in layer.parameters():
        parameter.normal_()
    x, padding = torch.randn(2, 3, 4), torch.tensor([[False, False, True], [False, True, False]])
    causal = torch.ones(3, 3, dtype=torch.bool).triu(1) if norm_first else None

    def both(x):
        return layer(x, causal, padding), layer.self_attn(x, x, x, padding, average_attn_weights=norm_first)

    same(compiled(both)(x), both(x))


@torch.no_grad()
def test_channels_last_and_resizing_stay_on_the_gpu(ctx):
    module = nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(4, 4, 1))
    x = torch.randn(1, 4, 3, 5).to(memory_format=torch.channels_last)
    with ti.profile(ctx) as profile:
        same(compiled(module, ctx)(x), module(x), check_stride=True)
    assert any("upsample_nearest2d" in node for row in totals_of(profile) for node in row.nodes)
    assert x.untyped_storage().resizable()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@torch.no_grad()
def test_sixteen_bits(dtype):
    module, x = network().to(dtype), torch.randn(5, 6, dtype=dtype)
    got = compiled(module)(x)
    step = torch.finfo(dtype).eps
    torch.testing.assert_close(got, module.float()(x.float()).to(dtype), rtol=step, atol=step)


@torch.library.custom_op("tests::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


twice.register_fake(torch.empty_like)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("tests.twice", twice),
        ("aten.linalg_inv_ex", torch.linalg.inv),
        ("float64", lambda x: (x.double() + 1e9 - 1e9).float()),
        (r"dropout.*eval\(\)", lambda x: F.dropout(F.dropout(x) + 1)),
    ],
)
def test_pytorch_runs_the_rest_with_one_warning(name, function, ctx):
    def whole(x):
        return function(x.exp()).exp().clamp(max=9)

    fast, before = compiled(whole, ctx), ctx.stats.readbacks
    with pytest.warns(ti.TinyInferWarning, match=name) as caught:
        for size in (3, 4, 5):
            x = torch.eye(size)
            torch.manual_seed(1)
            got = fast(x)
            torch.manual_seed(1)
            same(got, whole(x))
    assert [each.filename for each in caught if each.category is ti.TinyInferWarning] == [__file__]
    assert ctx.stats.readbacks - before >= 6


def test_a_stray_index_raises_pytorchs_error():
    fast = compiled(nn.Embedding(5, 2))
    with pytest.raises(IndexError):
        fast(torch.tensor([5]))
    assert fast(torch.tensor([4])).shape == (1, 2)


@pytest.mark.parametrize("dropout", [0, 0.5])
def test_training_steps(dropout):
    ours, x = nn.Sequential(network().train(), nn.Dropout(dropout)), torch.randn(5, 6)
    theirs = copy.deepcopy(ours)
    with pytest.warns(ti.TinyInferWarning) if dropout else torch.enable_grad():
        for module in (compiled(ours), theirs):
            torch.manual_seed(1)
            optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
            for _ in range(4):
                optimizer.zero_grad()
                module(x).square().mean().backward()
                optimizer.step()
    same(ours.state_dict(), theirs.state_dict())


def test_bad_options_are_named():
    for options, cause in (
        ({"precison": "fp16"}, "no option 'precison'"),
        ({"precision": 8}, "must be 'fp32'"),
    ):
        with pytest.raises(Exception, match=cause):
            compiled(torch.sin, **options)(torch.ones(2))


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.bool])
def test_torch_takes_a_tensor(dtype, ctx):
    x = torch.arange(6).reshape(2, 3).to(dtype)
    tensor = ti.Tensor.from_array(ctx, x)
    for convert in (torch.as_tensor, torch.tensor, torch.from_dlpack):
        same(convert(tensor), x)
    same(torch.as_tensor(tensor, dtype=torch.float64), x.double())
