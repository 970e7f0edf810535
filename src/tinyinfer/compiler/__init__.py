"""Turns a graph into an `Executable`: rewrite it, fuse it, generate the kernels, and place the buffers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from tinyinfer import debug
from tinyinfer.compiler.assembly import assemble
from tinyinfer.compiler.checks import check_angles, check_indices
from tinyinfer.compiler.executable import Executable
from tinyinfer.compiler.folding import fold_constants, rescale_tiny_weights
from tinyinfer.compiler.fusion import Fused, fuse
from tinyinfer.compiler.large_values import large_values, split_large_values
from tinyinfer.compiler.large_weights import split_large_weights
from tinyinfer.compiler.layout import prepare_operands, sink_views
from tinyinfer.compiler.long_axes import split_long_axes
from tinyinfer.compiler.long_rows import spread_long_rows
from tinyinfer.compiler.narrowing import narrow
from tinyinfer.compiler.options import CompileOptions
from tinyinfer.compiler.overlap import in_upload_order, large_batch, split_head
from tinyinfer.compiler.packed import fuse_packed_products, split_packed_weights
from tinyinfer.compiler.patterns import find_channel_norms, find_composites
from tinyinfer.compiler.pinning import pin_sizes
from tinyinfer.compiler.precision import halve_inputs
from tinyinfer.compiler.printing import graph_lines
from tinyinfer.compiler.siblings import merge_sibling_matmuls
from tinyinfer.compiler.updates import (
    copy_in_updates,
    drop_needless_clearing,
    place_updates,
    read_appended_rows_in_place,
)
from tinyinfer.ir.graph import Graph
from tinyinfer.ir.guards import Guards

__all__ = ["CompileOptions", "Executable", "compile_graph", "restructuring_passes"]


def compile_graph(graph: Graph, options: CompileOptions) -> Executable:
    """Its guards are only those that the compiler adds. `Specialized.compile` adds those of the graph."""
    debug.show(debug.Level.GRAPHS, "the graph as lowered", partial(graph_lines, graph))
    rewritten = _rewritten(graph, _passes(options))
    with debug.timed("fusing and generating kernels"):
        fused = fuse(rewritten, options)
        if not large_values(fused, options.target):
            return _overlapping(rewritten, fused, options)
    # The borders of tiles are numbers, and passes fold more where sizes are, so it starts again.
    halving = partial(split_long_axes, target=options.target)
    rewritten = _rewritten(graph, [pin_sizes, copy_in_updates, *_passes(options), halving, prepare_operands])
    with debug.timed("splitting large values and generating kernels"):
        return _in_tiles(fuse(rewritten, options), options)


def _rewritten(graph: Graph, passes: Iterable[Callable[[Graph], Graph]]) -> Graph:
    for each in passes:
        name = getattr(each, "func", each).__name__
        with debug.timed(name):
            graph = each(graph)
        debug.show(debug.Level.GRAPHS, f"the graph after {name}", partial(graph_lines, graph))
    return graph


def restructuring_passes(options: CompileOptions) -> Iterator[Callable[[Graph], Graph]]:
    yield from (
        read_appended_rows_in_place,
        drop_needless_clearing,
        find_composites,
        narrow,
        fuse_packed_products,
    )
    yield partial(sink_views, options=options)
    yield from (find_channel_norms, fold_constants, merge_sibling_matmuls, prepare_operands)
    yield partial(spread_long_rows, target=options.target)


def _passes(options: CompileOptions) -> Iterator[Callable[[Graph], Graph]]:
    yield from restructuring_passes(options)
    if options.half:
        yield rescale_tiny_weights
        yield partial(check_angles, options=options)
        if options.target.multiplies_halves:
            yield halve_inputs
    yield check_indices
    yield partial(split_packed_weights, target=options.target)
    yield partial(split_large_weights, target=options.target)
    yield partial(place_updates, options=options)  # last, so that no pass adds a reader that it has not seen


def _overlapping(graph: Graph, fused: Fused, options: CompileOptions) -> Executable:
    if not (batch := large_batch(graph)) or not (split := split_head(fused, batch, options.target)):
        return Executable(*assemble(fused, options))
    # A plan that is cut for its upload would run slower on a Tensor.
    guards = Guards(on_host={batch.name: batch.name in options.on_host})
    if batch.name not in options.on_host:
        return Executable(*assemble(fused, options), guards)
    plan, weights = assemble(in_upload_order(fuse(split.graph, options), [*split.input_parts]), options)
    return Executable(replace(plan, input_parts=split.input_parts), weights, guards)


def _in_tiles(fused: Fused, options: CompileOptions) -> Executable:
    graph, input_parts, output_parts = split_large_values(fused, options.target)
    # Fusion may store a value that it did not before, where tiles take up a kernel's bindings.
    if large_values(fused := fuse(graph, options), options.target):
        fused = fuse(split_large_values(fused, options.target).graph, options)
    plan, weights = assemble(fused, options)
    return Executable(replace(plan, input_parts=input_parts, output_parts=output_parts), weights)
