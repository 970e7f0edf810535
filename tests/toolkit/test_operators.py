import numpy as np
import pytest

import tinyinfer as ti
from tests import numpy_layers
from tests.numpy_layers import assert_close
from tests.onnx_models import floats

LAYOUTS = {"NCHW": (0, 1, 2, 3), "NHWC": (0, 2, 3, 1)}


def forward(operator, ctx, x, *weights, layout="NCHW", **params):
    """Takes and gives channels first. Also checks the promised shape, and that nothing was read back."""
    x = x.transpose(LAYOUTS[layout]) if x.ndim == 4 else x
    inputs = [ti.Tensor.from_array(ctx, x, layout), *(ti.Tensor.from_array(ctx, w) for w in weights)]
    before = ctx.stats
    y = operator(ctx).forward(inputs, **params)
    assert ctx.stats.readbacks == before.readbacks
    forward.dispatches = ctx.stats.dispatches - before.dispatches
    assert y.layout == layout
    assert y.shape == operator(ctx).compute_output_shape([t.shape for t in inputs], layout=layout, **params)
    return y.download().transpose(0, 3, 1, 2) if layout == "NHWC" else y.download()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("image", "filters", "params"),
    [
        ((2, 3, 9, 8), (5, 3, 3, 3), {"padding": 1}),
        ((1, 8, 9, 11), (8, 8, 3, 2), {"stride": (2, 1), "padding": [2, 0], "dilation": (1, 3)}),
        ((2, 6, 5, 5), (4, 3, 1, 1), {"groups": 2}),
        ((1, 8, 6, 6), (8, 1, 3, 3), {"groups": 8, "padding": 1}),
        ((1, 512, 3, 3), (16, 512, 3, 3), {"padding": 1}),  # deep and narrow, which invites a split
    ],
)
def test_the_fused_convolution_is_one_dispatch(ctx, layout, image, filters, params):
    arrays = floats(*image), floats(*filters), floats(filters[0])
    y = forward(ti.Conv2dBiasReLUOperator, ctx, *arrays, layout=layout, **params)
    assert_close(y, numpy_layers.conv2d(*arrays, **params).clip(0))
    assert forward.dispatches == 1


@pytest.mark.parametrize(("layout", "count"), [("NCHW", 2), ("NHWC", 3)])
def test_convolution_with_and_without_bias(portable_ctx, layout, count):
    arrays = (floats(1, 4, 6, 7), floats(3, 4, 2, 2), floats(3))[:count]
    y = forward(ti.Conv2dOperator, portable_ctx, *arrays, layout=layout, stride=2)
    assert_close(y, numpy_layers.conv2d(*arrays, stride=2))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("params", [{"pool_size": 2}, {"pool_size": (3, 2), "stride": 1, "padding": 1}])
def test_max_pool(ctx, layout, params):
    x = floats(2, 3, 7, 6) - 5  # negative, so that padding with zeros would show
    assert_close(
        forward(ti.MaxPoolOperator, ctx, x, layout=layout, **params), numpy_layers.max_pool(x, **params)
    )
    assert forward.dispatches == 1


def test_dense(ctx):
    x, weight, bias = floats(5, 33), floats(7, 33), floats(7)
    assert_close(forward(ti.DenseOperator, ctx, x, weight), x.astype(float) @ weight.T)
    assert_close(forward(ti.DenseOperator, ctx, x, weight, bias), x.astype(float) @ weight.T + bias)


@pytest.mark.parametrize("params", [{}, {"axis": 0}])
def test_softmax_does_not_overflow(ctx, params):
    x = floats(4, 3, 10) + 1000
    assert_close(forward(ti.SoftmaxOperator, ctx, x, **params), numpy_layers.softmax(x, **params))


@pytest.mark.parametrize(
    ("shape", "dtype"), [((3, 7), "f4"), ((3, 7), "i4"), ((5,), "f2"), ((), "f4"), ((0, 7), "f4")]
)
def test_relu(ctx, shape, dtype):
    x = np.asarray(floats(*shape) * 9, dtype)
    np.testing.assert_array_equal(forward(ti.ReLUOperator, ctx, x), np.maximum(x, 0), strict=True)


def test_flatten_is_a_view(ctx):
    x = floats(2, 3, 4, 5)
    assert_close(forward(ti.FlattenOperator, ctx, x), x.reshape(2, 60))
    assert_close(forward(ti.FlattenOperator, ctx, x, start_axis=-2), x.reshape(2, 3, 20))
    assert forward.dispatches == 0


def test_new_operators_in_a_loop_build_nothing(ctx):
    weight, counts = floats(4, 2, 3, 3), []
    for _ in range(4):
        for batch in (2, 3, 5):
            x = floats(batch, 2, 5, 5)
            assert_close(forward(ti.Conv2dOperator, ctx, x, weight), numpy_layers.conv2d(x, weight))
        counts.append((ctx.stats.plans, ctx.stats.pipelines))
    assert counts[0] == counts[-1]


@pytest.mark.parametrize(
    ("operator", "shapes", "params", "message"),
    [
        (ti.Conv2dOperator, [(1, 3, 5, 5)], {}, r"\[x, weight, optionally bias\], and it was given 1"),
        (ti.Conv2dBiasReLUOperator, [(1, 3, 5, 5), (2, 3, 1, 1)], {}, r"\[x, weight, bias\]"),
        (ti.Conv2dOperator, [(3, 5, 5), (2, 3, 1, 1)], {}, "x must have 4 axes"),
        (ti.Conv2dOperator, [(1, 3, 5, 5), (2, 4, 1, 1)], {}, "4 channels .* an input of 3 channels"),
        (ti.Conv2dOperator, [(1, 3, 5, 5), (2, 3, 1, 1), (1,)], {}, r"bias must be \[2\]"),
        (ti.Conv2dOperator, [(1, 3, 5, 5), (2, 3, 7, 7)], {}, "window of 7 does not fit"),
        (ti.Conv2dOperator, [(1, 3, 5, 5), (2, 3, 1, 1)], {"stride": 0}, "stride must be at least 1"),
        (ti.Conv2dOperator, [(1, 3, 5, 5), (2, 3, 1, 1)], {"padding": "same"}, "padding must be an integer"),
        (ti.Conv2dOperator, [(1, 3, 5, 5), (2, 3, 1, 1)], {"strides": 1}, "unknown parameter 'strides'"),
        (ti.MaxPoolOperator, [(1, 3, 5, 5)], {}, "missing parameter 'pool_size'"),
        (ti.MaxPoolOperator, [(1, 3, 5, 5)], {"pool_size": (1, 2, 3)}, "integer or a pair"),
        (ti.MaxPoolOperator, [(1, 3, 5, 5)], {"pool_size": 2, "padding": 2}, "all padding"),
        (ti.DenseOperator, [(2, 3), (3, 4)], {}, r"weight must be \[out, 3\]"),
        (ti.SoftmaxOperator, [(2, 3)], {"axis": 2}, "axis 2 is out of range"),
        (ti.FlattenOperator, [], {}, "given 0"),
        (ti.ReLUOperator, [], {}, "given 0"),
    ],
)
def test_errors_start_with_the_operator_and_name_the_cause(ctx, operator, shapes, params, message):
    with pytest.raises(ti.InputError, match=f"^{operator.__name__}: .*{message}"):
        operator(ctx).forward([ti.Tensor.zeros(ctx, shape) for shape in shapes], **params)
    with pytest.raises(ti.InputError, match=message):
        operator(ctx).compute_output_shape(shapes, **params)


def test_inputs_must_be_live_tensors_of_the_context_and_of_one_type(ctx, portable_ctx):
    x = ti.Tensor.zeros(ctx, (2, 2))
    with pytest.raises(ti.InputError, match="input 1 of DenseOperator is a Tensor on another GPUContext"):
        ti.DenseOperator(ctx).forward([x, ti.Tensor.zeros(portable_ctx, (2, 2))])
    with pytest.raises(ti.InputError, match="must be a Tensor, not ndarray"):
        ti.ReLUOperator(ctx).forward([floats(2)])
    with pytest.raises(ti.InputError, match="one element type"):
        ti.DenseOperator(ctx).forward([x, ti.Tensor.zeros(ctx, (2, 2), "float16")])
    with ti.ReLUOperator(ctx) as relu:
        assert relu.forward(x).shape == (2, 2)
    with pytest.raises(ti.DeviceError, match="ReLUOperator was destroyed"):
        relu.forward([x])


class Histogram(ti.Operator):
    wgsl = """
        struct Range { low: f32, high: f32 }
        override threads = 32u;
        @group(0) @binding(0) var<storage, read_write> counts: array<atomic<u32>>;
        @group(0) @binding(1) var<storage> values: array<f32>;
        @group(0) @binding(2) var<uniform> range: Range;
        @compute @workgroup_size(threads) fn main(@builtin(global_invocation_id) id: vec3u) {
            if id.x >= arrayLength(&values) { return; }
            let share = (values[id.x] - range.low) / (range.high - range.low);
            atomicAdd(&counts[u32(share * f32(arrayLength(&counts)))], 1u);
        }"""

    def compute_output_shape(self, input_shapes, bins, **params):
        return (bins,)

    def workgroups(self, output_shape, workgroup_size, count, **params):
        return -(-count // workgroup_size[0])


def test_a_custom_operator_starts_from_zeros_and_compiles_once(ctx):
    values, pipelines = np.arange(100, dtype=np.float32) ** 1.5, []
    x = ti.Tensor.from_array(ctx, values)
    for high in (1024, 2048, 1024):
        counts = Histogram(ctx).forward([x], bins=8, count=100, low=0, high=high, threads=16).download()
        np.testing.assert_array_equal(counts, np.histogram(values, 8, (0, high))[0].astype("u4"), strict=True)
        pipelines.append(ctx.stats.pipelines)
    assert pipelines[0] == pipelines[-1]


def test_errors_in_a_custom_operator(ctx):
    class Shaderless(ti.Operator):
        def compute_output_shape(self, input_shapes):
            return input_shapes[0]

    x = ti.Tensor.zeros(ctx, 4)
    with pytest.raises(ti.InputError, match=r"Histogram: its inputs are \[values\], and it was given 2"):
        Histogram(ctx).forward([x, x], bins=2)
    with pytest.raises(ti.InputError, match="Histogram: 'range': missing member 'high'"):
        Histogram(ctx).forward([x], bins=2, low=0)
    with pytest.raises(ti.InputError, match=r"Histogram: 'values' .* takes float32, not int32"):
        Histogram(ctx).forward([ti.Tensor.zeros(ctx, 4, "int32")], bins=2, low=0, high=1)
    with pytest.raises(ti.ShaderError, match="Shaderless has no shader"):
        Shaderless(ctx).forward([x])


def test_a_weight_that_was_converted_with_its_image_is_refused(ctx):
    x, weight = (ti.Tensor.ones(ctx, (1, 3, 3, 3), layout="NHWC") for _ in range(2))
    with pytest.raises(ti.InputError, match="the weight is NHWC"):
        ti.Conv2dOperator(ctx).forward([x, weight])
