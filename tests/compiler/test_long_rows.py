"""Norms of images, and few long rows, are spread over the GPU and give what one kernel would."""

import numpy as np
import pytest

import tinyinfer as ti
from tests.kernels.harness import check, random
from tests.onnx_models import floats, parse, reference
from tinyinfer.ir import build

NORMS = {
    "groups": "b = GroupNormalization<num_groups = 2>(a, scale, bias)",
    "instances": "b = InstanceNormalization(a, scale, bias)",
}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("norm", NORMS)
def test_it_matches_onnx_runtime_at_any_size(ctx, norm, precision):
    model = parse(
        f"(float[2, 3, h, w] x) => (float[] y) {{ a = Conv(x, w, bias) {NORMS[norm]} y = Conv(b, v) }}",
        opset=21,
        w=floats(8, 3, 1, 1),
        v=floats(4, 8, 1, 1),
        scale=floats(8),
        bias=floats(8, seed=1),
    )
    engine = ti.InferenceEngine(ctx, precision).load_model(model)
    for size in [(131, 130), (150, 133), (9, 7)]:
        x = floats(2, 3, *size) + np.linspace(0, 4, size[0], dtype=np.float32)[:, None]
        expected = reference(model, {"x": x})["y"]
        allowed = (2e-5 if precision == "fp32" else 3e-3) * abs(expected).max()
        np.testing.assert_allclose(engine.infer(x), expected, 0, allowed)
        dispatches = engine._current().runner.plan_for({"x": x}).loaded.program.plan.dispatches
        kernels = [dispatch.kernel for dispatch in dispatches if dispatch.kernel != "conv"]
        assert "statistics" in kernels and "layer_norm" not in kernels


def test_a_large_mean_costs_no_accuracy(ctx):
    graph = f"(float[1, 4, 128, 128] a) => (float[] b) {{ {NORMS['groups']} }}"
    model = parse(graph, opset=21, scale=np.ones(4, np.float32), bias=np.zeros(4, np.float32))
    x = floats(1, 4, 128, 128) + 1000
    rows = x.astype(float).reshape(2, -1)
    expected = (rows - rows.mean(1, keepdims=True)) / rows.std(1, keepdims=True)
    np.testing.assert_allclose(
        ti.InferenceEngine(ctx).load_model(model).infer(x).reshape(2, -1), expected, 0, 1e-3
    )


ROWS = {
    "softmax": lambda x: build.softmax(x, 1),
    "log_softmax": lambda x: build.softmax(x, 1, log=True),
    "layer_norm": lambda x: build.normalize(x, 1, 1e-5),
    "rms_norm": lambda x: build.normalize(x, 1, 1e-5, centered=False),
}


@pytest.mark.parametrize("name", ROWS)
def test_a_few_long_rows_take_many_workgroups(ctx, name):
    x = random(1, 70_001)
    if "softmax" in name:
        x[0, :500] = -np.inf
    first = check(ctx, ROWS[name], x).dispatches[0]
    assert first.kernel != name and first.workgroups > len(x)


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_value_that_is_not_finite_makes_its_whole_row_nan(ctx, value):
    def instance_norm(image):
        return build.normalize(build.move_axis(-image, -1, 1), 2, 1e-5)

    image = random(1, 5, 6, 4)
    image[0, -1, -1, 0] = value
    with np.errstate(invalid="ignore"):
        plan = check(ctx, instance_norm, image)
    assert "statistics" in (dispatch.kernel for dispatch in plan.dispatches)
