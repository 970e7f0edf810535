"""The layer against a plain loop over heads and queries, as one primitive and spelled out."""

import tracemalloc

import numpy as np
import pytest

from tests.kernels.harness import assert_close, check, graph_of, meaning, random
from tinyinfer.errors import ModelError
from tinyinfer.ir import ops
from tinyinfer.nn.attention import attention

STARTS, LENGTHS, SINKS, BIAS = np.array([4, 1]), np.array([9, 4]), random(6), random(6, 1, 10)


def operands(width):
    query, keys, values = random(2, 6, 5, width), random(2, 2, 10, width), random(2, 2, 10, 3)
    values[0, :, 9:] = values[1, :, 4:] = np.nan
    return query, keys, values, STARTS, LENGTHS, SINKS, BIAS


def layer(query, keys, values, starts, lengths, sinks, mask):
    given = {"starts": starts, "lengths": lengths, "sinks": sinks, "mask": mask}
    return attention(query, keys, values, causal=True, window=(2, None), softcap=1.5, **given)


def by_hand(query, keys, values, *_):
    result = np.zeros((*query.shape[:-1], 3), np.float32)
    for item, head, row in np.ndindex(query.shape[:-1]):
        position = STARTS[item] + row
        seen = slice(max(position - 2, 0), min(position + 1, LENGTHS[item]))
        scores = keys[item, head // 3, seen] @ query[item, head, row] / np.sqrt(query.shape[-1])
        powers = np.exp(1.5 * np.tanh(scores / 1.5) + BIAS[head, 0, seen])
        result[item, head, row] = (
            powers @ values[item, head // 3, seen] / (powers.sum() + np.exp(SINKS[head]))
        )
    return result


@pytest.mark.parametrize("width", [8, ops.Attention.MAX_WIDTH + 4])
def test_it_equals_a_plain_loop(ctx, width):
    arrays = operands(width)
    assert_close(meaning(graph_of(layer, arrays)[0], arrays)[0], by_hand(*arrays), 1e-5)
    kernels = [dispatch.kernel for dispatch in check(ctx, layer, *arrays).dispatches]
    assert kernels == ["attention"] if width == 8 else "attention" not in kernels


def test_a_width_that_is_symbolic(ctx):
    check(ctx, layer, *operands(12), open_sizes=(12,))


def test_numpy_keeps_few_scores_at_once():
    x = random(1, 1, 8192, 4)
    graph, _ = graph_of(lambda x: attention(x, x, x, causal=True), [x])
    tracemalloc.start()
    try:
        (y,) = meaning(graph, [x])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8192 * 8192 * 4 / 2
    powers = np.exp(x[0, 0, :5001] @ x[0, 0, 5000] / 2)
    assert_close(y[0, 0, 5000], powers @ x[0, 0, :5001] / powers.sum(), 1e-5)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ([(1, 3, 2, 4), (1, 2, 5, 4), (2, 5)], "3 query heads cannot share 2"),
        ([(1, 2, 2, 4), (1, 2, 5, 4), (3, 1, 2, 5)], r"bias float32\[3, 1, 2, 5\] cannot broadcast"),
    ],
)
def test_operands_that_do_not_fit(shapes, cause):
    with pytest.raises(ModelError, match=cause):
        graph_of(lambda q, k, mask: attention(q, k, k, mask=mask), [random(*shape) for shape in shapes])
