"""A mask that is a triangle becomes `causal`, and any other stays. Either way the result is the same."""

import numpy as np
import pytest

from tests.kernels.harness import assert_close, graph_of, meaning, random
from tinyinfer.compiler.patterns import find_composites
from tinyinfer.frontend.onnx.ops.indexing import trilu
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import constant, elementwise

LOWEST = float(np.finfo(np.float32).min)
QUERIES, KEYS = 70, 90  # past the size that is folded at once


def full(scores, value):
    return build.full(scores.shape[-2:], value, scores.dtype)


def stored(scores, buffer, first_row=0, step=1):
    """As GPT-2 has it: a buffer for the longest input, of which a part is taken."""
    rows = build.slice_axis(constant(buffer[None], np.float32), 1, first_row, scores.shape[-2], step)
    return elementwise("equal", build.slice_axis(rows, 2, 0, scores.shape[-1]), 0)


def lower_ones(scores, hidden):
    is_hidden = elementwise("equal", trilu(full(scores, 1), upper=0), 0)
    return scores + build.where(is_hidden, full(scores, hidden), 0)


def one_row(scores):
    return build.slice_axis(trilu(full(scores, -np.inf), constant(3)), 0, 0, 1)


TRIANGLE = np.tri(200)
HOLED = TRIANGLE * (np.arange(200) != 50)
CAUSAL = {
    "lower ones": lambda s, padding: lower_ones(s, -np.inf),
    "the lowest float": lambda s, padding: lower_ones(s, LOWEST),
    "upper infinities": lambda s, padding: s + trilu(full(s, -np.inf), constant(1)),
    "a later diagonal": lambda s, padding: s + trilu(full(s, -np.inf), constant(9)),
    "stored": lambda s, padding: build.where(stored(s, TRIANGLE), LOWEST, s),
    "after a past": lambda s, padding: build.where(stored(s, TRIANGLE, s.shape[2] - s.shape[1]), LOWEST, s),
    "beside padding": lambda s, padding: build.where(stored(s, TRIANGLE), -np.inf, s) + padding,
}
OTHERS = {
    "a mild penalty": lambda s, padding: lower_ones(s, -3),
    "the past is hidden": lambda s, padding: s + trilu(full(s, -np.inf), constant(-1), upper=0),
    "the first query sees nothing": lambda s, padding: s + trilu(full(s, LOWEST)),
    "one row for all": lambda s, padding: s + one_row(s),
    "a hole": lambda s, padding: build.where(stored(s, HOLED), -np.inf, s),
    "every other row": lambda s, padding: build.where(stored(s, TRIANGLE, step=2), -np.inf, s),
    "two diagonals": lambda s, padding: s + trilu(trilu(full(s, -np.inf), constant(1)), constant(9), upper=0),
    "as low as the padding": lambda s, padding: build.where(stored(s, TRIANGLE), LOWEST, s) + padding,
}


@pytest.mark.parametrize("open_sizes", [(), (QUERIES, KEYS)], ids=["fixed", "open"])
@pytest.mark.parametrize("name", CAUSAL | OTHERS)
def test_only_a_triangle_is_causal(name, open_sizes):
    def layer(query, keys, values, padding):
        return build.matmul(
            build.softmax((CAUSAL | OTHERS)[name](build.matmul(query, keys), padding), -1), values
        )

    padding = np.where(np.arange(KEYS) < 5, LOWEST, 0).astype(np.float32)
    arrays = random(2, QUERIES, 8), random(2, 8, KEYS), random(2, KEYS, 4), padding
    graph, _ = graph_of(layer, arrays, open_sizes)
    found = find_composites(graph)
    (result,) = found.outputs.values()
    assert isinstance(result.op, ops.Attention) and result.op.causal == (name in CAUSAL)
    assert name in OTHERS or all(x.rank < 2 or x.shape[-2:] != (QUERIES, KEYS) for x in found.nodes)
    assert_close(meaning(found, arrays)[0], meaning(graph, arrays)[0], 1e-5)


def expanded(scores, column):
    """As transformers exports a model that is given no attention mask."""
    visible = build.broadcast(constant(np.array(column)[:, None]), scores.shape[-2:])
    return build.where(visible, constant(0, np.float32), LOWEST)


@pytest.mark.parametrize(
    ("mask", "extras"),
    [
        (lambda s: s + expanded(s, [True] * QUERIES), ()),
        (lambda s: build.where(stored(s, np.ones((200, 200))), -np.inf, s), ()),
        (lambda s: build.where(stored(s, TRIANGLE), -np.inf, s) + expanded(s, [True] * QUERIES), ()),
        (lambda s: s + expanded(s, [True] * (QUERIES - 1) + [False]), ("bias",)),
        (lambda s: s + expanded(s, [False] * QUERIES), ("bias",)),
    ],
)
def test_a_mask_that_hides_nothing_is_dropped(mask, extras):
    def layer(query, keys, values):
        return build.matmul(build.softmax(mask(build.matmul(query, keys)), -1), values)

    arrays = random(2, QUERIES, 8), random(2, 8, KEYS), random(2, KEYS, 4)
    graph, _ = graph_of(layer, arrays)
    found = find_composites(graph)
    assert found.outputs["y0"].op.extras == extras
    assert_close(meaning(found, arrays)[0], meaning(graph, arrays)[0], 1e-5)
