"""Turns a graph into an `Executable`: rewrite it, fuse it, generate the kernels, and place the buffers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from tinyinfer import debug
from tinyinfer.compiler.assembly import assemble
from tinyinfer.compiler.checks import check_angles, check_indices
from tinyinfer.compiler.executable import Executable
from tinyinfer.compiler.folding import fold_constants, rescale_tiny_weights
from tinyinfer.compiler.fusion import fuse
from tinyinfer.compiler.image_norms import spread_image_norms
from tinyinfer.compiler.large_weights import split_large_weights
from tinyinfer.compiler.layout import prepare_operands, sink_views
from tinyinfer.compiler.narrowing import narrow
from tinyinfer.compiler.options import CompileOptions
from tinyinfer.compiler.overlap import arrivals_of, large_batch, split_head
from tinyinfer.compiler.patterns import find_composites
from tinyinfer.compiler.precision import halve_inputs
from tinyinfer.compiler.printing import graph_lines
from tinyinfer.compiler.siblings import merge_sibling_matmuls
from tinyinfer.ir.graph import Graph
from tinyinfer.ir.guards import Guards

__all__ = ["PASSES", "CompileOptions", "Executable", "compile_graph"]

PASSES = (
    find_composites,
    narrow,
    spread_image_norms,
    sink_views,
    fold_constants,
    merge_sibling_matmuls,
    prepare_operands,
)


def compile_graph(graph: Graph, options: CompileOptions) -> Executable:
    """Its guards are only those that the compiler adds. `Specialized.compile` adds those of the graph."""
    debug.show(debug.Level.GRAPHS, "the graph as lowered", partial(graph_lines, graph))
    for each in _passes(options):
        name = getattr(each, "func", each).__name__
        with debug.timed(name):
            graph = each(graph)
        debug.show(debug.Level.GRAPHS, f"the graph after {name}", partial(graph_lines, graph))
    with debug.timed("fusing and generating kernels"):
        return _generate(graph, options)


def _passes(options: CompileOptions) -> Iterator[Callable[[Graph], Graph]]:
    yield from PASSES
    if options.half:
        yield rescale_tiny_weights
        yield partial(check_angles, options=options)
        if options.target.matrix_unit:
            yield halve_inputs
    yield check_indices
    yield partial(split_large_weights, target=options.target)


def _generate(graph: Graph, options: CompileOptions) -> Executable:
    fused = fuse(graph, options)
    if not (batch := large_batch(graph)) or not (split := split_head(graph, batch, fused, options.target)):
        return Executable(*assemble(fused, options))
    # A plan that is cut for its upload would run slower on a Tensor.
    guards = Guards(on_host={batch.name: batch.name in options.on_host})
    if batch.name not in options.on_host:
        return Executable(*assemble(fused, options), guards)
    fused = fuse(split, options)
    return Executable(*assemble(fused, options, arrivals_of(fused, batch)), guards)
