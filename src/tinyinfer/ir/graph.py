"""Nodes and graphs. A node is one primitive applied to earlier nodes, and has one result."""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import TypeAlias

import numpy as np

from tinyinfer.errors import LimitError
from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, Shape, Sym, hint, is_static
from tinyinfer.ir.types import BOOL, INT64, Array, DType, TensorType

Operand: TypeAlias = "Node | float | Sym"

# Results up to this many elements are folded at once, which is how shape arithmetic disappears.
# Larger ones stay recipes until a plan needs their data.
MAX_EAGER_FOLD = 64
_TOO_MANY_ELEMENTS = 1 << 32  # kernels index in 32 bits


class Node:
    """Build nodes with `apply` or with the functions in `build`."""

    def __init__(self, op: ops.Op, inputs: tuple[Node, ...], type: TensorType) -> None:
        self.op, self.inputs, self.type = op, inputs, type
        self.origin: tuple[str, ...] | None = None  # the model's nodes that this one stands for
        self.key = self._key()
        # The longest chain of work that a run does to get here.
        self.depth: int = (
            0 if self.key else max((x.depth + (not isinstance(op, ops.View)) for x in inputs), default=0)
        )

    def _key(self) -> str | None:
        """A name for this node's data if no run can change it. The same recipe gets the same name."""
        if isinstance(self.op, ops.Constant):
            return None if self.op.is_symbolic else self.op.key
        is_given = isinstance(self.op, ops.Input | ops.Resident)
        if is_given or not all(x.key for x in self.inputs) or not _is_static(self.op, self.type):
            return None
        return hashlib.sha256(repr((self.op, [x.key for x in self.inputs])).encode()).hexdigest()

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def size(self) -> Dim:
        return self.type.size

    def __repr__(self) -> str:
        return f"<{self.op} -> {self.type}>"

    def __add__(self, other: Operand) -> Node:
        return elementwise("add", self, other)

    def __mul__(self, other: Operand) -> Node:
        return elementwise("mul", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Operand) -> Node:
        return elementwise("sub", self, other)

    def __rsub__(self, other: Operand) -> Node:
        return elementwise("sub", other, self)

    def __truediv__(self, other: Operand) -> Node:
        return elementwise("div", self, other)

    def __rtruediv__(self, other: Operand) -> Node:
        return elementwise("div", other, self)

    def __neg__(self) -> Node:
        return elementwise("neg", self)

    def __lt__(self, other: Operand) -> Node:
        return elementwise("less", self, other)

    def __gt__(self, other: Operand) -> Node:
        return elementwise("less", other, self)


@dataclass(frozen=True)
class Graph:
    inputs: dict[str, Node]
    outputs: dict[str, Node]

    @cached_property
    def nodes(self) -> list[Node]:
        """Every node that an output needs, operands first."""
        return topological(self.outputs.values())

    @cached_property
    def users(self) -> dict[Node, list[Node]]:
        users: dict[Node, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for operand in dict.fromkeys(node.inputs):
                users[operand].append(node)
        return users


def topological(
    roots: Iterable[Node],
    stop: Callable[[Node], bool] = lambda node: False,
    needs: Callable[[Node], Sequence[Node]] = attrgetter("inputs"),
) -> list[Node]:
    """`roots` and what they need, operands first. Nodes that `stop` accepts are listed but not entered."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, operands_done = stack.pop()
        if operands_done:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if not stop(node):
                stack.extend((operand, False) for operand in reversed(needs(node)))
    return order


def apply(op: ops.Op, *inputs: Node) -> Node:
    """The node for `op` on `inputs`; a constant if it is empty, or small and known."""
    type = op.infer(*(x.type for x in inputs))
    # Attention's view of a paged cache spans every sequence's whole context, but no kernel counts through it.
    is_exempt = isinstance(op, ops.Reshape | ops.Transpose) or (isinstance(op, ops.Gather) and op.is_trusted)
    if math.prod(map(hint, type.shape)) >= _TOO_MANY_ELEMENTS and not is_exempt:
        raise LimitError(
            f"{type} has more than the {_TOO_MANY_ELEMENTS - 1:,} elements that a tensor may have"
        )
    if isinstance(op, ops.Input | ops.Constant):
        return Node(op, (), type)
    if 0 in type.shape:
        # Most empty tensors vanish in a concat, so their other sizes are pinned only when they are read.
        shape = tuple(dim or 0 for dim in type.shape)
        empty = Node(ops.Broadcast(shape), (constant(0, type.dtype),), TensorType(type.dtype, shape))
        return pinned_if_empty(empty) if is_static(shape) else empty
    inputs = tuple(map(pinned_if_empty, inputs))
    known = [x.op for x in inputs if isinstance(x.op, ops.Constant)]
    if len(known) == len(inputs) and _is_static(op, type) and type.size <= MAX_EAGER_FOLD:
        if not any(operand.is_symbolic for operand in known):
            return constant(compute(op, type.dtype, [operand.array for operand in known]))
        if op.folds_sizes and type.dtype in (INT64, BOOL):
            return sizes(op.evaluate(*(_as_objects(operand.array) for operand in known)), type.dtype)
    return Node(op, inputs, type)


def pinned_if_empty(node: Node) -> Node:
    """No kernel makes an empty tensor: it is a constant."""
    if isinstance(node.op, ops.Broadcast) and 0 in node.shape:
        return constant(np.empty([int(dim) for dim in node.shape], node.dtype))
    return node


def compute(op: ops.Op, dtype: DType, operands: Sequence[Array]) -> Array:
    """The NumPy meaning of `op`. Like a GPU, it makes infinities and NaNs without a word."""
    with np.errstate(all="ignore"):
        return np.asarray(op.evaluate(*operands), dtype)


def placeholder(name: str, dtype: DType, shape: Sequence[Dim]) -> Node:
    """An input whose values nothing may ask for."""
    return apply(ops.Input(name, TensorType(dtype, tuple(shape))))


def constant(value: Array | float, dtype: DType | None = None) -> Node:
    with np.errstate(over="ignore"):
        return apply(ops.Constant.of(np.asarray(value, dtype)))


def sizes(values: Array | Sequence[Dim] | Dim, dtype: DType = INT64) -> Node:
    """A constant whose elements may be symbolic."""
    array = np.array(values, dtype=object)
    return constant(array.astype(dtype) if is_static(array.flat) else array)


def elementwise(function: str, *operands: Operand) -> Node:
    """Plain numbers take the element type of the last node among `operands`."""
    dtype = [x.dtype for x in operands if isinstance(x, Node)][-1]
    nodes = [
        x if isinstance(x, Node) else sizes(x) if isinstance(x, Sym) else constant(x, dtype) for x in operands
    ]
    return apply(ops.Elementwise(function), *nodes)


def set_origin(result: Node, origin: tuple[str, ...]) -> None:
    """Give `origin` to the nodes behind `result` that have none yet."""
    for node in topological([result], stop=lambda node: node.origin is not None):
        if node.origin is None:
            node.origin = origin


def _is_static(op: ops.Op, type: TensorType) -> bool:
    """These primitives can hold a symbolic size that their result's shape does not show."""
    held: list[Dim] = []
    match op:
        case ops.Slice():
            held = [op.start]
        case ops.Pad():
            held = [before for before, _ in op.pads]
        case ops.Windows() | ops.Conv():
            held = [window.before for window in op.windows]
    return is_static((*type.shape, *held))


def _as_objects(array: Array) -> Array:
    return array if array.dtype == BOOL else array.astype(object)
