"""Each pass must keep a graph's meaning, and make the change that it is for."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kernels.harness import assert_close, graph_of, meaning, random
from tests.kernels.test_elementwise import view
from tinyinfer.compiler import CompileOptions, layout, restructuring_passes
from tinyinfer.compiler.folding import fold_constants
from tinyinfer.compiler.layout import prepare_operands
from tinyinfer.compiler.narrowing import narrow
from tinyinfer.compiler.patterns import find_composites
from tinyinfer.compiler.precision import halve_inputs
from tinyinfer.compiler.siblings import merge_sibling_matmuls
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import constant, elementwise, set_origin

SAME = [ops.Window(3, 1, 1, 1, 1)] * 2


def rewritten(rewrite, function, *arrays):
    """The nodes that a run computes after the pass."""
    before, _ = graph_of(function, arrays)
    after = rewrite(before)
    for actual, expected in zip(meaning(after, arrays), meaning(before, arrays), strict=True):
        assert_close(actual, expected, 1e-5)
    return [node for node in after.nodes if node.inputs and not node.key]


def sink_views(graph, half=False):
    return layout.sink_views(graph, CompileOptions(half=half))


def kinds(nodes):
    return Counter(getattr(node.op, "function", type(node.op).__name__) for node in nodes)


def weight(*shape, seed=0):
    return constant(random(*shape, seed=seed))


def spelled_out_norm(x, centered=True, axis=2):
    x = x - build.mean(x, [axis]) if centered else x
    return x / elementwise("sqrt", build.mean(elementwise("pow", x, 2), [axis]) + 1e-5)


@pytest.mark.parametrize("centered", [True, False])
def test_a_spelled_out_norm_is_found(centered):
    (node,) = rewritten(find_composites, lambda x: spelled_out_norm(x, centered), random(2, 3, 20))
    assert node.op == ops.Normalize(pytest.approx(1e-5), centered)


def test_a_norm_over_another_axis_is_left():
    assert "Normalize" not in kinds(
        rewritten(find_composites, lambda x: spelled_out_norm(x, axis=1), random(2, 20, 20))
    )


def test_gelu_needs_no_erf():
    found = kinds(rewritten(find_composites, lambda x: x * (1 + elementwise("erf", x * 0.7)), random(99)))
    assert found["erfc"] == 1 and "erf" not in found


def weights_of(query, keys, mask):
    return build.softmax(build.matmul(query * 0.5, keys) / 3 + mask, -1)


ATTENTION = random(2, 5, 8), random(2, 8, 7), random(2, 1, 7), random(2, 7, 4)


def test_attention_is_found():
    (node,) = rewritten(find_composites, lambda q, k, m, v: build.matmul(weights_of(q, k, m), v), *ATTENTION)
    assert node.op.scale == pytest.approx(1 / 6)


@pytest.mark.parametrize(
    "masked",
    [
        lambda scores, visible, bias: build.where(visible, scores, -1e4),
        lambda scores, visible, bias: build.where(visible, -1e9, scores),
        lambda scores, visible, bias: bias + build.where(visible, scores, -3e38),
        lambda scores, visible, bias: build.where(visible, scores + bias, 0),
    ],
)
def test_attention_with_a_mask_that_fills_is_found(masked):
    def layer(query, keys, bias, values, visible):
        return build.matmul(build.softmax(masked(build.matmul(query, keys) / 3, visible, bias), -1), values)

    visible = random(5, 7) > 0
    visible[0], visible[1] = False, True
    found = kinds(rewritten(find_composites, layer, *ATTENTION, visible))
    assert found["Attention"] == 1 and "MatMul" not in found


@pytest.mark.parametrize("mask_shape", [(1, 2, 1, 5, 7), (3, 1, 1, 1, 7), (7,)], ids=str)
def test_attention_with_biases_added_between_reshapes_is_found(mask_shape):
    def windows(query, keys, values, bias, mask):
        by_image = build.reshape(build.matmul(query, keys) + bias, (3, 2, 4, 5, 7)) + mask
        return build.matmul(build.softmax(build.reshape(by_image, (6, 4, 5, 7)), -1), values)

    arrays = random(6, 4, 5, 8), random(6, 4, 8, 7), random(6, 4, 7, 8), random(4, 5, 7), random(*mask_shape)
    found = kinds(rewritten(find_composites, windows, *arrays))
    assert found["Attention"] == 1 and "MatMul" not in found


def test_attention_whose_weights_are_wanted_is_left():
    def with_weights(query, keys, mask, values):
        return (weights := weights_of(query, keys, mask)), build.matmul(weights, values)

    assert "Attention" not in kinds(rewritten(find_composites, with_weights, *ATTENTION))


def test_batch_norm_folds_into_weights_and_bias():
    def conv_and_norm(x):
        return (build.conv(x, weight(3, 3, 4, 6), SAME) + weight(6)) * weight(6, seed=1) + weight(6, seed=2)

    assert kinds(rewritten(fold_constants, conv_and_norm, random(1, 5, 5, 4))) == {"Conv": 1, "add": 1}


def test_a_product_with_another_reader_is_not_computed_twice():
    def twice(x):
        return (product := build.matmul(x, weight(9, 9))), product * weight(9)

    assert kinds(rewritten(fold_constants, twice, random(9, 9)))["MatMul"] == 1


@pytest.mark.parametrize(("fill", "pads_left"), [(0, 0), (1, 1)])
def test_zero_padding_folds_into_windows(fill, pads_left):
    def padded(x):
        return build.conv(build.pad(x, [(0, 0), (1, 2), (0, 1), (0, 0)], fill), weight(3, 3, 4, 6), SAME)

    assert kinds(rewritten(fold_constants, padded, random(1, 5, 5, 4)))["Pad"] == pads_left


def test_transposes_between_convolutions_cancel():
    def channels_first(x):
        return build.move_axis(build.conv(build.move_axis(x, 1, -1), weight(3, 3, 4, 4), SAME), -1, 1)

    def block(x):
        hidden = build.maximum(channels_first(x) + weight(4, 1, 1), 0)
        return channels_first(channels_first(hidden) + hidden)

    assert kinds(rewritten(sink_views, block, random(1, 4, 5, 6)))["Transpose"] == 2


def test_sibling_products_become_one():
    def three(x):
        return build.concat([build.matmul(x, weight(12, 8, seed=n)) + weight(8, seed=n) for n in range(3)], 0)

    assert kinds(rewritten(merge_sibling_matmuls, three, random(9, 12)))["MatMul"] == 1


def test_channels_are_padded_to_quads():
    nodes = rewritten(prepare_operands, lambda x: build.conv(x, weight(3, 3, 3, 6), SAME), random(1, 5, 5, 3))
    assert nodes[-1].inputs[0].shape == (1, 5, 5, 4)


def test_only_the_token_that_is_read_is_computed():
    def first_token(x):
        x = x + build.matmul(build.normalize(x, 2, 1e-5), weight(12, 12))
        return build.slice_axis(build.reshape(x * weight(7, 1), (2, 7, 3, 4)), 1, 2, 1)

    assert all(node.shape[:2] == (2, 1) for node in rewritten(narrow, first_token, random(2, 7, 12)))


def test_a_value_read_in_two_places_stays_whole():
    def two_tokens(x):
        product = build.matmul(x, weight(12, 12))
        return build.slice_axis(product, 0, 0, 1) + build.slice_axis(product, 0, 1, 1)

    assert rewritten(narrow, two_tokens, random(7, 12))[0].shape == (7, 12)


def test_an_input_factor_is_copied_for_matrix_units():
    assert kinds(rewritten(halve_inputs, lambda x: build.matmul(x, weight(9, 9)), random(9, 9)))["copy"] == 1


def step(draw, x, earlier):
    match draw(st.sampled_from(["view", "view", "scale", "shift", "product", "residual", "norm", "sum"])):
        case "scale":
            return x * weight(*x.shape[draw(st.integers(0, x.rank)) :])
        case "shift":
            return x + weight(*(draw(st.sampled_from([dim, 1])) for dim in x.shape))
        case "product" if x.rank > 1:
            return build.matmul(x, weight(x.shape[-1], draw(st.sampled_from([4, 5, 8])), seed=len(earlier)))
        case "residual":
            return x + draw(st.sampled_from([other for other in earlier if other.shape == x.shape]))
        case "norm":
            return build.softmax(x, draw(st.integers(0, x.rank - 1)))
        case "sum":
            return build.reduce("add", x, [draw(st.integers(0, x.rank - 1))])
    return view(draw, x)


@settings(max_examples=400)
@given(st.data())
def test_every_pass_keeps_the_meaning_of_random_graphs(data):
    def build_graph(x):
        nodes = [x]
        for _ in range(7):
            nodes.append(step(data.draw, data.draw(st.sampled_from(nodes[:-3:-1])), nodes))
        return nodes[-1], data.draw(st.sampled_from(nodes[::-1]))

    arrays = [random(4, 5, 4)]
    graph = original = graph_of(build_graph, arrays)[0]
    expected = meaning(original, arrays)
    for rewrite in restructuring_passes(CompileOptions()):
        graph = rewrite(graph)
        for actual, wanted in zip(meaning(graph, arrays), expected, strict=True):
            assert actual.shape == wanted.shape
            np.testing.assert_allclose(actual, wanted, 1e-3, 1e-4, err_msg=repr(rewrite))


def test_a_rewritten_node_names_only_the_nodes_that_it_replaces():
    def named(name, node):
        set_origin(node, (name,))
        return node

    def layers(x):
        x = named("early", build.matmul(named("earlier", -x), weight(9, 9)))
        views = named("view", build.transpose(build.reshape(x, (9, 3, 3)), (2, 0, 1)))
        return named("last", elementwise("exp", views))

    nodes = rewritten(sink_views, layers, random(9, 9))
    assert {name for node in nodes[2:] for name in node.origin} == {"view", "last"}
