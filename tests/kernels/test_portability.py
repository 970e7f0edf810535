"""Kernels stay right on drivers that use the freedoms which WGSL gives them."""

import numpy as np
import pytest

import tinyinfer as ti
from tests.drivers import fast_math, miscompile, scattered_lanes
from tests.kernels.harness import check, offered, random
from tests.kernels.test_attention import FORMS, attention, check_with, operands
from tinyinfer.ir import build

LOWEST = np.finfo(np.float32).min


@pytest.fixture
def ctx():
    """One with no pipelines yet."""
    with ti.GPUContext() as context:
        yield context


def masks(keys):
    """A row for each way to hide keys. Keys that are all at the lowest float weigh alike, unlike at -inf."""
    mask = np.zeros((1, 6, keys), np.float32)
    mask[0, 1, :-3] = mask[0, 2] = mask[0, 4, ::2] = -np.inf
    mask[0, 3] = mask[0, 4, 1::2] = mask[0, 5, 1:] = LOWEST
    return mask


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("open_sizes", [(), (37,)])
def test_softmax_under_fast_math(ctx, monkeypatch, log, open_sizes):
    miscompile(monkeypatch, ctx, fast_math)
    x = random(1, 6, 37) + masks(37)
    x[0, 5, 1:] = -1e4  # the harness's tolerance goes by the largest result
    check(ctx, lambda x: build.softmax(x, -1, log), x, open_sizes=open_sizes)


def test_a_mask_made_in_the_kernel_under_fast_math(ctx, monkeypatch):
    miscompile(monkeypatch, ctx, fast_math)
    arrays = random(1, 6, 37), masks(37) == 0
    check(ctx, lambda x, visible: build.softmax(build.where(visible, x, -np.inf), -1), *arrays)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("zero_nan_rows", [False, True])
def test_attention_under_fast_math(ctx, monkeypatch, half, zero_nan_rows):
    miscompile(monkeypatch, ctx, fast_math)
    arrays = *operands(6, 75, 8, 8), masks(75)
    check(ctx, lambda *x: attention(*x, zero_nan_rows=zero_nan_rows), *arrays, half=half)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(("fill", "has_bias"), [(-np.inf, False), (-np.inf, True), (float(LOWEST), True)])
def test_filled_attention_under_fast_math(ctx, monkeypatch, half, fill, has_bias):
    miscompile(monkeypatch, ctx, fast_math)
    visible = random(2, 6, 75) > 0
    visible[1] = False
    arrays = *operands(6, 75, 8, 8), *[masks(75)] * has_bias, visible
    extras = ("bias",) * has_bias + ("visible",)
    with np.errstate(over="ignore"):
        check(ctx, lambda *x: attention(*x, extras=extras, fill=fill), *arrays, half=half)


@pytest.mark.parametrize("form", ["queries before the first key", "sinks", "sinks beside no key"])
def test_attention_by_position_under_fast_math(ctx, monkeypatch, form):
    miscompile(monkeypatch, ctx, fast_math)
    check_with(ctx, operands(70, 150, 8, 8), *FORMS[form])


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x: build.normalize(x, 1, 1e-5), [(40, 16)]),
        (lambda x: build.softmax(x, -1), [(3, 1000)]),
        (lambda x: build.reduce("add", x, [1]), [(9, 128)]),
    ],
    ids=["norm", "softmax", "sum"],
)
def test_clusters_with_scattered_lanes(ctx, monkeypatch, function, shapes):
    miscompile(monkeypatch, ctx, scattered_lanes)
    check(ctx, function, *(random(*shape) for shape in shapes))


def test_split_attention_with_scattered_lanes(ctx, monkeypatch):
    miscompile(monkeypatch, ctx, scattered_lanes)
    assert len(check(ctx, attention, *operands(2, 2100, 32, 32)).dispatches) == 2


def test_split_attention_under_fast_math(ctx, monkeypatch):
    miscompile(monkeypatch, ctx, fast_math)
    assert len(check(ctx, attention, *operands(6, 2100, 8, 8), masks(2100)).dispatches) == 2


def test_products_with_scattered_lanes(ctx, monkeypatch):
    miscompile(monkeypatch, ctx, scattered_lanes)
    arrays = random(1, 300), random(300, 4)
    for tiling in offered(ctx, build.matmul, *arrays)[:3]:
        check(ctx, build.matmul, *arrays, variant=tiling)
    check(ctx, build.matmul, random(40, 48), random(48, 40), half=True)
    check(ctx, attention, *operands(20, 40, 16, 16), half=True)
