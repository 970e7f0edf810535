"""Finds, while a graph is built, the values that decide a shape or a branch."""

from __future__ import annotations

from tinyinfer.errors import LimitError
from tinyinfer.ir import ops
from tinyinfer.ir.build import cast
from tinyinfer.ir.dims import hint
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.float_sizes import FloatSizes
from tinyinfer.ir.graph import Node, apply, sizes, topological
from tinyinfer.ir.steps import NeedsValueError
from tinyinfer.ir.types import INT32, INT64, Array

_MAX_SIZES = 16  # in a vector that may be a shape; a longer one is data
_MAX_FOLDED = 1 << 26  # elements


def known(node: Node) -> Array:
    """`node`'s elements, of which some may be symbolic sizes. The graph then holds only for such values.

    The host does arithmetic on sizes. Anything else that depends on an input is a kernel's work, and raises
    `NeedsValueError`; in the next stage it is an input itself.
    """
    if isinstance(node.op, ops.Constant):
        return node.op.array
    nodes = topological([node])
    work = [x for x in nodes if not x.key and not isinstance(x.op, ops.Reshape)]
    if any(isinstance(x.op, ops.Input) for x in work) and len(work) > 1 and not all(map(_may_be_sizes, work)):
        raise NeedsValueError
    given = {x: x.op.peek() for x in nodes if isinstance(x.op, ops.Input) and x.op.peek}
    has_sizes = any(isinstance(x.op, ops.Constant) and x.op.is_symbolic for x in work)
    has_sizes |= any(x.dtype == INT32 and value.dtype == object for x, value in given.items())
    rebuilt: dict[Node, Node] = {}
    float_sizes = FloatSizes()
    for x in nodes:
        if hint(x.size) > _MAX_FOLDED and not isinstance(x.op, ops.Constant):
            raise LimitError(
                f"its shape depends on {x.type}, and the limit for that is {_MAX_FOLDED:,} elements"
            )
        if has_sizes and (whole := float_sizes.as_integers(x, rebuilt)):
            rebuilt[x] = whole
            continue
        rebuilt[x] = sizes(given[x], x.dtype) if x in given else apply(x.op, *(rebuilt[y] for y in x.inputs))
        # Only int64 stays symbolic, and many exporters do their arithmetic on sizes in int32.
        if has_sizes and rebuilt[x].dtype == INT32:
            rebuilt[x] = cast(rebuilt[x.inputs[0]] if isinstance(x.op, ops.Cast) else rebuilt[x], INT64)
    result = rebuilt[node]
    return result.op.array if isinstance(result.op, ops.Constant) else value_of(result)


def is_made_of_sizes(node: Node) -> bool:
    """Whether `node` depends on symbolic sizes, and on no data."""
    return not node.key and not any(isinstance(x.op, ops.Input) for x in topological([node]))


def _may_be_sizes(node: Node) -> bool:
    is_arithmetic = (
        isinstance(node.op, ops.Input | ops.Constant | ops.Cast | ops.Elementwise) or node.op.folds_sizes
    )
    return is_arithmetic and node.dtype.kind in "iub" and node.rank <= 1 and hint(node.size) <= _MAX_SIZES
