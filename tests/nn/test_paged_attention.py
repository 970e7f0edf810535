"""Attention through a page table, against a plain loop over sequences, heads and queries."""

import numpy as np
import pytest

from tests.kernels.harness import assert_close, check, graph_of, meaning, random
from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import Graph, apply
from tinyinfer.ir.types import FLOAT16, FLOAT32, INT32, TensorType
from tinyinfer.nn.attention import paged_attention
from tinyinfer.nn.rotary import rotate
from tinyinfer.plan import MatrixUnit, Target

PAGE = 32


def slots_of(pages, count):
    return pages[np.arange(count) // PAGE] * PAGE + np.arange(count) % PAGE


def operands(starts, queries, dtype=np.float32, heads=(6, 2), width=16, pages=7):
    """The pages are shuffled, and every slot that no query sees holds NaN."""
    table = np.random.default_rng(0).permutation(len(starts) * pages).reshape(-1, pages).astype(np.int32)
    cache = np.full((table.size * PAGE, 2 * heads[1], width), np.nan, dtype)
    for own, start in zip(table, starts, strict=True):
        cache[slots_of(own, start + queries)] = random(start + queries, *cache.shape[1:])
    return (
        random(len(starts), heads[0], queries, width, dtype=dtype),
        cache,
        table,
        np.array(starts, np.int32),
        np.array(starts, np.int32) + queries,
    )


def layer(*operands, **options):
    return paged_attention(*operands, page_tokens=PAGE, scale=0.3, **options)


def by_hand(query, cache, table, starts, lengths, window, softcap):
    result, shared = np.zeros_like(query), cache.shape[1] // 2
    for item, head, row in np.ndindex(query.shape[:-1]):
        seen, own = (
            cache[slots_of(table[item], starts[item] + row + 1)[-window:]],
            head * shared // query.shape[1],
        )
        powers = np.exp(softcap * np.tanh(0.3 * seen[:, own] @ query[item, head, row] / softcap))
        result[item, head, row] = powers @ seen[:, shared + own] / powers.sum()
    return result


def test_meaning():
    arrays, options = operands([0, 70], 5), {"window": 40, "softcap": 2.0}
    (result,) = meaning(graph_of(lambda *x: layer(*x, **options), arrays)[0], arrays)
    assert_close(result, by_hand(*arrays, **options), 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("starts", "queries"), [([0, 200, 31], 1), ([45], 40)])
def test_steps_and_chunks(any_ctx, starts, queries, dtype):
    check(any_ctx, layer, *operands(starts, queries, dtype))


@pytest.mark.parametrize("unit", [None, MatrixUnit(16, 32)])
@pytest.mark.parametrize(("batch", "queries", "pages"), [(1, 1, 8), (16, 1, 4096), (1, 512, 4096)])
def test_the_cache_is_read_in_place_and_the_query_is_turned_on_the_way(batch, queries, pages, unit):
    types = {
        "query": TensorType(FLOAT32, (batch, 32, queries, 128)),
        "angles": TensorType(FLOAT32, (batch, queries, 64)),
        "cache": TensorType(FLOAT16, (1 << 16, 64, 128)),
        "table": TensorType(INT32, (batch, pages)),
        "starts": TensorType(INT32, (batch,)),
        "lengths": TensorType(INT32, (batch,)),
    }
    inputs = {name: apply(ops.Input(name, each)) for name, each in types.items()}
    query, angles, *rest = inputs.values()
    result = build.cast(layer(build.cast(rotate(query, angles, angles), FLOAT16), *rest), FLOAT32)
    target = Target(1 << 31, 16, 48 << 10, 1024, 132, 32, unit)
    plan = compile_graph(Graph(inputs, {"y": result}), CompileOptions(target)).plan

    first, *others = plan.dispatches
    assert all("attention" in x.kernel and not x.checks for x in (first, *others))
    assert ("matrix units" in first.variant) == (unit is not None) or queries == 1
    assert pages > 8 or 1 < first.bytes / (pages * PAGE * 64 * 128 * 2) < 1.1
