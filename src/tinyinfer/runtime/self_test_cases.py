"""The self-test's cases: small graphs, each of which tries one thing that drivers get wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from tinyinfer.ir import build, ops
from tinyinfer.ir.formats import GGUF_FORMATS
from tinyinfer.ir.graph import Node, apply, constant, elementwise
from tinyinfer.ir.types import FLOAT16, FLOAT32, INT64, Array, DType
from tinyinfer.nn import packed

Feature: TypeAlias = Literal[
    "subgroups", "matrix units", "packed stores", "half-precision stores", "masks", "infinities",
    "products", "packed weights", "reductions", "functions", "64-bit integers", "sorting", "pinned memory",
]  # fmt: skip


@dataclass(frozen=True)
class Case:
    feature: Feature
    name: str
    function: Callable[..., Node]
    arrays: tuple[Array, ...]
    variant: int | None = 0  # a position among those on offer; None is the one with the smallest tile
    kind: str = ""  # how the variant's name begins, where any on offer does
    runs: int = 1


def quick_cases() -> list[Case]:
    """Few and small, since compiling takes all the time."""
    infinities = np.array([1, -np.inf, 3, 4, np.inf, 6], FLOAT32)
    image = _random((1, 6, 6, 8), (3, 3, 8, 8), dtype=FLOAT16)
    return [
        Case("subgroups", "norm of short rows", _normalize, _random((40, 16))),
        Case("subgroups", "sum of long rows", _sum, _random((3, 2048))),
        Case("subgroups", "attention of one query", _windowed_attention, _step_operands(1, 40, 8)),
        Case("packed stores", "6 bytes", _cast("uint8"), (np.arange(1, 7, dtype=FLOAT32),)),
        Case("packed stores", "bools in whole words", _is_negative, _random((64,))),
        Case("half-precision stores", "7 halves", _cast("float16"), _random((7,))),
        Case("half-precision stores", "halves in whole words", _cast("float16"), _random((64,))),
        Case("infinities", "beside finite numbers", lambda x: -x, (infinities,)),
        Case("masks", "softmax", _masked_softmax, (*_random((3, 10)), _mask(3, 10) == 0)),
        Case("masks", "attention", _attention, _attention_operands(4, 12, 4), None),
        _packed_case("packed weights", "Q4_K", 1),
        Case("matrix units", "product", build.matmul, _random((32, 32), (32, 32), dtype=FLOAT16), None),
        Case("matrix units", "convolution", _conv, image, None, kind="patch"),
        Case("matrix units", "attention", _attention, _attention_operands(16, 40, 16, FLOAT16), None),
        Case("pinned memory", "in and out", lambda x: -x, _random((1 << 18,)), runs=3),
    ]


def all_cases() -> list[Case]:
    """Adds more sizes, types and variants, and the other templates."""
    window, x = ops.Window(3, before=1, after=1), _random((5, 70))
    hidden = np.where(_mask(5, 70) == 0, x[0], np.float32(-np.inf))
    product, image = _random((70, 200), (200, 90)), _random((1, 9, 9, 8), (3, 3, 8, 12))
    attention = _attention_operands(37, 150, 32)
    windowed = (*attention[:3], np.full((1, 1), 90, INT64))
    integers = np.arange(-35, 35) * 987_654_321

    def pool(x: Node) -> Node:
        return build.pool("max", x, [window, window])

    def functions(x: Node) -> Node:
        return elementwise("tanh", x * 50) + elementwise("erf", x) + elementwise("sin", x)

    return [
        *quick_cases(),
        *_variants(2, Case("subgroups", "softmax of long rows", _softmax, _random((3, 1000)))),
        *_variants(2, Case("subgroups", "vector times matrix", build.matmul, _random((1, 300), (300, 4)))),
        Case("subgroups", "attention in registers", _attention, attention, -1),
        Case("subgroups", "attention split over the keys", _windowed_attention, _step_operands(4, 700, 64)),
        Case("packed stores", "7 bools", _is_negative, _random((7,))),
        Case("packed stores", "9 signed bytes", _cast("int8"), (np.arange(-4, 5, dtype=FLOAT32),)),
        Case("packed stores", "5 shorts", _cast("int16"), (np.arange(-2, 3, dtype=FLOAT32) * 9000,)),
        Case("half-precision stores", "product", build.matmul, tuple(a.astype(FLOAT16) for a in product)),
        Case("infinities", "as a pool's padding", pool, (-np.abs(image[0]),)),
        Case("masks", "log softmax", lambda x: build.softmax(x, -1, log=True), (hidden,)),
        *_variants(2, Case("masks", "long attention", _attention, attention)),
        Case("masks", "attention in a window", _windowed_attention, windowed),
        Case("masks", "attention split over the keys", _attention, _attention_operands(4, 700, 32)),
        *_variants(3, Case("matrix units", "large product", build.matmul, product)),
        Case("matrix units", "long attention", _attention, attention),
        Case("matrix units", "attention in a window", _windowed_attention, windowed),
        *_variants(3, Case("products", "matrices", build.matmul, product)),
        *(_packed_case("packed weights", name, 2) for name in ("Q6_K", "Q8_0", "IQ4_XS")),
        _packed_case("subgroups", "Q4_K", 4),
        _packed_case("matrix units", "Q6_K", 20),
        Case("products", "convolution", _conv, image),
        Case("reductions", "sum of long rows", _sum, _random((3, 2048))),
        Case("functions", "tanh, erf and sin", functions, x),
        Case("64-bit integers", "multiply and divide", lambda n: n * 1000 / 7, (integers.astype(INT64),)),
        Case("sorting", "rows", build.argsort, x),
        Case("sorting", "top 2 of short rows", lambda x: build.top_k(x, 2), _random((70, 6))),
        Case("sorting", "top 40 of long rows", lambda x: build.top_k(x, 40), _random((2, 2100))),
    ]


def _variants(count: int, case: Case) -> Iterator[Case]:
    return (replace(case, name=f"{case.name}, variant {n + 1}", variant=n) for n in range(count))


def _packed_case(feature: Feature, name: str, rows: int) -> Case:
    format, generator = GGUF_FORMATS[name], np.random.default_rng(0)
    data = generator.integers(0, 256, (8, 256 // format.block * format.block_bytes), np.uint8)
    data[:, 1::2] &= 0x9F  # every float16 is then small
    weight = packed.from_blocks(format, 256, constant(data))
    return Case(
        feature,
        f"{rows} x {name}",
        lambda x: packed.linear(x, weight),
        _random((rows, 256), dtype=FLOAT16),
        None,
    )


def _random(*shapes: tuple[int, ...], dtype: DType = FLOAT32) -> tuple[Array, ...]:
    generator = np.random.default_rng(0)
    return tuple(generator.standard_normal(shape).astype(dtype) for shape in shapes)


def _mask(queries: int, keys: int) -> Array:
    """The first query sees one key, and each of the others two more."""
    return np.where(np.arange(keys) > 2 * np.arange(queries)[:, None], -np.inf, 0).astype(FLOAT32)


def _attention_operands(queries: int, keys: int, width: int, dtype: DType = FLOAT32) -> tuple[Array, ...]:
    """Scores climb with the keys, so that a kernel must scale down what it has summed."""
    mask = _mask(queries, keys) + np.arange(keys, dtype=FLOAT32) % 32
    mask[1] = -np.inf
    return *_random((queries, width), (keys, width), (keys, width), dtype=dtype), mask.astype(dtype)


def _step_operands(queries: int, keys: int, width: int) -> tuple[Array, ...]:
    """The queries are at the last positions."""
    return *_random((queries, width), (keys, width), (keys, width)), np.full((1, 1), keys - queries, INT64)


def _attention(query: Node, keys: Node, values: Node, mask: Node) -> Node:
    op = ops.Attention(0.25, ("bias",), zero_nan_rows=True)
    return apply(op, query, build.transpose(keys, (1, 0)), values, mask)


def _windowed_attention(query: Node, keys: Node, values: Node, start: Node) -> Node:
    op = ops.Attention(0.25, ("starts",), causal=True, window=(20, None))
    return apply(op, query, build.transpose(keys, (1, 0)), values, start)


def _conv(x: Node, weight: Node) -> Node:
    return build.conv(x, weight, [ops.Window(3, before=1, after=1)] * 2)


def _softmax(x: Node) -> Node:
    return build.softmax(x, -1)


def _masked_softmax(x: Node, visible: Node) -> Node:
    return _softmax(build.where(visible, x, -np.inf))


def _normalize(x: Node) -> Node:
    return build.normalize(x, 1, 1e-5)


def _sum(x: Node) -> Node:
    return build.reduce("add", x, [1])


def _is_negative(x: Node) -> Node:
    return x < 0


def _cast(dtype: str) -> Callable[[Node], Node]:
    return lambda x: build.cast(x, np.dtype(dtype))
