"""Kernels that read packed weights: products, and the gather of an embedding."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyinfer.ir import ops
from tinyinfer.ir.dims import element_count, expr_of, exprs_of
from tinyinfer.ir.expr import Integer, ceil_div, unravel
from tinyinfer.ir.formats import GROUP, IQ4_LEVELS, ROW_ALIGNMENT, Format
from tinyinfer.ir.graph import Node, placeholder
from tinyinfer.ir.ops.packed import GATE_TERMS
from tinyinfer.ir.types import FLOAT32
from tinyinfer.kernels.body import Index
from tinyinfer.kernels.kernel import Choose, Group, Kernel, chosen, power_of_two, typical
from tinyinfer.kernels.matmul import has_residual, in_splits
from tinyinfer.kernels.packed_tilings import (
    MAX_VECTOR_ROWS,
    QUADS_IN_A_GROUP,
    ClusterTiling,
    Form,
    PackedProblem,
    cluster_tilings,
    tilings,
)
from tinyinfer.kernels.scalars import literal
from tinyinfer.kernels.shader import Axis, Locate, Shader
from tinyinfer.kernels.tilings import MatrixTiling, Tiling
from tinyinfer.plan import Target

_GATHER_THREADS = 64
_MIN_OPERAND_THREADS, _MAX_OPERAND_THREADS = 32, 256
_CACHE_LINE_QUADS = 8  # a row of the prepared operand starts on one


@dataclass(frozen=True)
class _Weight:
    """As the templates see it."""

    name: str  # of its binding
    format: Format
    row_quads: int
    starts: dict[str, int]


class _Product:
    def __init__(self, anchor: Node) -> None:
        assert isinstance(anchor.op, ops.PackedMatMul)
        self.anchor, self.op, self.x = anchor, anchor.op, anchor.inputs[0]
        self.weights = self.op.weights_among(anchor.inputs)
        self.rows = expr_of(element_count(anchor.shape[:-1]))
        self.columns, self.depth = int(anchor.shape[-1]), int(self.x.shape[-1])
        self.groups, self.factors = -(-self.depth // GROUP), 2 if self.op.gate else 1
        self.flops = 2 * self.rows * self.factors * self.columns * self.depth
        # The result's column at which each weight ends.
        self.ends = (
            [self.columns] if self.op.gate else [*itertools.accumulate(int(w.shape[0]) for w in self.weights)]
        )

    @property
    def problem(self) -> PackedProblem:
        rows, alignment = (
            typical(element_count(self.anchor.shape[:-1])),
            int(np.gcd.reduce([4, *self.ends[:-1]])),
        )
        return PackedProblem(rows, self.columns, self.groups, self.factors, alignment)

    def locate(self, row: Integer, column: Integer) -> Index:
        return (*unravel(row, exprs_of(self.anchor.shape[:-1])), column)

    def row_quads(self, form: Form) -> int:
        """Of x, once it is prepared. Halves are followed by their exponent."""
        quads = QUADS_IN_A_GROUP[form] * self.groups + (form == "halves")
        return quads + -quads % _CACHE_LINE_QUADS

    def load_x(self, shader: Shader) -> dict[str, Any]:
        """Defines what `run_functions` calls, and gives the values that it needs."""
        quad = Axis("quad", self.depth, GROUP, filled=True)
        shader.loader("load_x", self.x, [Axis("row", self.rows), quad], self.locate)
        if self.op.epsilon is None:
            return {"epsilon": ""}
        shader.loader("load_factors", self.anchor.inputs[-1], [quad], lambda column: (column,))
        return {"epsilon": literal(self.op.epsilon, FLOAT32), "depth": self.depth}

    def load_weights(self, shader: Shader, form: Form, operand: Node | None) -> dict[str, Any]:
        """Defines `weight_place`, which gives a column's weight, its row there, and the last row there."""
        places = [
            f"vec3u({part}u, column - {start}u, {end - start - 1}u)"
            for part, (start, end) in enumerate(itertools.pairwise([0, *self.ends]))
        ]
        earlier = [
            f"if column < {end}u {{ return {place}; }}"
            for end, place in zip(self.ends, places[:-1], strict=False)
        ]
        shader.define("weight_place", ["column: u32"], "vec3u", [*earlier, f"return {places[-1]};"])
        return _weight_values(shader, self.weights, self.op.formats, self.depth) | {
            "operand": operand and shader.quads_of(operand),
            "row_quads": self.row_quads(form),
            "gate": self.op.gate and GATE_TERMS[self.op.gate],
            "rows": self.rows,
            "columns": self.columns,
        }


def variants(group: Group, anchor: Node, target: Target) -> list[ClusterTiling | Tiling | MatrixTiling]:
    product = _Product(anchor)
    problem, op = product.problem, product.op
    rounds = group.half and all(format.is_integer for format in op.formats)
    tiled = tilings(problem, target, group.half) if problem.rows > MAX_VECTOR_ROWS else []
    return [*tiled, *cluster_tilings(problem, "integers" if rounds else "floats", target)]


def generate(group: Group, anchor: Node, target: Target, choose: Choose) -> list[Kernel]:
    product, tiling = _Product(anchor), chosen(group, variants(group, anchor, target), choose)
    if isinstance(tiling, ClusterTiling) and tiling.staged:
        return [_in_clusters(group, product, tiling, target, None)]
    form = _form_for(tiling)
    shape = (*anchor.shape[:-1], 4 * product.row_quads(form))
    operand = placeholder("operand", np.dtype(np.uint32), shape)
    prepared = _prepare(Group(operand, None, group.storing(operand)), product, form, target)
    if isinstance(tiling, ClusterTiling):
        return [prepared, _in_clusters(group, product, tiling, target, operand)]

    def multiply(own: Group, in_result: Locate) -> Kernel:
        return _in_tiles(own, product, tiling, operand, in_result)

    def in_result(batch: Integer, row: Integer, column: Integer) -> Index:
        return product.locate(row, column)

    return [prepared, *in_splits(group, "packed_matmul", tiling.splits, in_result, multiply)]


def generate_gather(group: Group, anchor: Node) -> Kernel:
    op = anchor.op
    assert isinstance(op, ops.PackedGather)
    (weight, indices), shader = anchor.inputs, Shader(group)
    values, rows = _weight_values(shader, [weight], [op.format], op.columns), expr_of(indices.size)
    shader.element_loader("index_at", indices)
    shader.epilogue(
        [Axis("row", rows), Axis("quad", op.columns, GROUP)],
        lambda row, column: (*unravel(row, exprs_of(indices.shape)), column),
    )
    tasks, name = rows * values["groups"], "packed_gather"
    workgroups = ceil_div(tasks, _GATHER_THREADS)
    last = weight.shape[0] - 1
    return shader.kernel(name, name, "", _GATHER_THREADS, workgroups, 0, tasks=tasks, last=last, **values)


def _form_for(tiling: ClusterTiling | Tiling | MatrixTiling) -> Form:
    if isinstance(tiling, ClusterTiling):
        return tiling.form
    return "halves" if isinstance(tiling, MatrixTiling) else "quads"


def _weight_values(
    shader: Shader, nodes: Sequence[Node], formats: Sequence[Format], depth: int
) -> dict[str, Any]:
    """What the macros of `packed.wgsl` need."""
    return {
        "weights": [
            _Weight(
                shader.quads_of(node), format, format.row_bytes(depth) // ROW_ALIGNMENT, format.starts(depth)
            )
            for node, format in zip(nodes, formats, strict=True)
        ],
        "groups": -(-depth // GROUP),
        "is_uniform": len(set(formats)) == 1,
        "iq4_words": np.array(IQ4_LEVELS, np.int8).view(np.uint32).tolist(),
    }


def _prepare(group: Group, product: _Product, form: Form, target: Target) -> Kernel:
    shader = Shader(group)
    shader.interface.output.by_quad = True
    threads = max(power_of_two(2 * product.groups, _MAX_OPERAND_THREADS), _MIN_OPERAND_THREADS)
    return shader.kernel(
        "packed_operand",
        "packed_operand",
        form,
        threads,
        product.rows,
        4 * product.rows * product.depth,
        form=form,
        groups=product.groups,
        row_quads=product.row_quads(form),
        subgroup=target.subgroup,
        **product.load_x(shader),
    )


def _in_clusters(
    group: Group, product: _Product, tiling: ClusterTiling, target: Target, operand: Node | None
) -> Kernel:
    shader, formats = Shader(group), product.op.formats
    values = product.load_weights(shader, tiling.form, operand) | ({} if operand else product.load_x(shader))
    axes = [Axis("row", product.rows, tiling.rows), Axis("column", product.columns, tiling.columns)]
    shader.epilogue(axes, product.locate, lanes=1)
    row_tiles = ceil_div(product.rows, tiling.rows)
    return shader.kernel(
        "packed_matvec",
        "packed_matvec",
        tiling,
        tiling.threads,
        row_tiles * ceil_div(product.columns, tiling.columns),
        product.flops,
        row_tiles=row_tiles,
        subgroup=target.subgroup,
        has_one_scale=all(format.decoder in ("uniform", "q4_k", "iq4") for format in formats),
        has_offsets=any(f.zero or f.decoder == "q4_k" or "offset" in f.sizes for f in formats),
        **values,
    )


def _in_tiles(
    group: Group, product: _Product, tiling: Tiling | MatrixTiling, operand: Node, in_result: Locate
) -> Kernel:
    shader, on_matrix_units = Shader(group), isinstance(tiling, MatrixTiling)
    values = product.load_weights(shader, _form_for(tiling), operand)
    row, column = (
        Axis("row", product.rows, tiling.rows),
        Axis("column", product.columns, tiling.columns // product.factors),
    )
    shader.epilogue(
        [Axis("split", tiling.splits), Axis("batch", 1), row, column], in_result, 4 if on_matrix_units else 1
    )
    row_tiles, column_tiles = ceil_div(row.extent, row.tile), ceil_div(column.extent, column.tile)
    return shader.kernel(
        "matrix_matmul" if on_matrix_units else "packed_matmul",
        "packed_matmul",
        tiling,
        tiling.threads,
        tiling.splits * row_tiles * column_tiles,
        product.flops,
        steps=ceil_div(product.depth, tiling.depth * tiling.splits),
        has_residual=has_residual(group),
        row_tiles=row_tiles,
        column_tiles=column_tiles,
        **values,
    )
