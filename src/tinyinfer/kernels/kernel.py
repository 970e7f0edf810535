"""What a template is given, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, element_count, expr_of, is_static
from tinyinfer.ir.expr import Integer
from tinyinfer.ir.graph import Node, placeholder
from tinyinfer.ir.size_classes import middle_of_class
from tinyinfer.ir.types import FLOAT16, FLOAT32, INT32
from tinyinfer.kernels.storage import Stored
from tinyinfer.plan import CheckKind, Layout

# Threads that a core needs to hide memory's latency; half of what an H100's multiprocessor can hold.
# This and the launchers' own thresholds only order variants: `tinyinfer tune` shows where another order wins.
BUSY_THREADS_PER_CORE = 1024
TURN = placeholder("turn", INT32, ())  # the input from which a `Recurrent`'s kernel reads its turn


@dataclass(frozen=True)
class Group:
    """The nodes from `root` back to those in memory, fused into one kernel.

    At most one of them, the `anchor`, needs a template. Between it and the root lie only elementwise
    nodes of its shape: its epilogue. Only a `bottleneck` computes a second product, on the way to its anchor.
    """

    root: Node
    anchor: Node | None
    stored: Stored
    stand_ins: Mapping[Node, Node] = field(default_factory=dict)  # nodes to compute in place of others
    half: bool = False  # whether the anchor's factors may be rounded to half precision

    def loads(self, node: Node) -> bool:
        """Whether the kernel reads `node` from memory, and does not compute it."""
        return node in self.stored and node is not self.root

    def storing(self, *nodes: Node) -> Stored:
        """`stored`, and these values that pass from one of the group's kernels to the next."""
        return Stored(self.stored | {node: node.dtype for node in nodes}, self.stored.places)

    def may_leave_half(self, node: Node) -> bool:
        """Whether half precision may not hold `node`, a float32. It holds what is only moved from halves."""
        return node.dtype == FLOAT32 and not self.moves_halves(node)

    def moves_halves(self, node: Node) -> bool:
        """Whether each element of `node` is one that lies in memory in half precision."""
        if self.loads(node):
            return self.stored[node] == FLOAT16
        match node.op:
            case ops.Gather():
                return self.moves_halves(node.inputs[0])
            case ops.View() | ops.Concat() | ops.Resident() | ops.Pad(fill=0) | ops.Elementwise("copy"):
                return all(map(self.moves_halves, node.inputs))
        return False


class Checked(NamedTuple):
    """What a kernel reports on in the status."""

    kind: CheckKind
    node: Node | None  # None for the anchor's factors


@dataclass(frozen=True)
class Kernel:
    name: str
    variant: str
    threads: int
    source: str
    output: Node
    inputs: tuple[Node, ...]
    uniforms: tuple[Integer, ...]
    workgroups: Integer
    flops: Integer
    checks: tuple[Checked, ...] = ()

    @property
    def bindings(self) -> int:
        """Its storage buffers: the result, the inputs and the status."""
        return 1 + len(self.inputs) + bool(self.checks)

    @property
    def layout(self) -> Layout:
        bound = list(dict.fromkeys((self.output, *self.inputs)))
        turn_binding = bound.index(TURN) if TURN in bound else 0
        return Layout(len(bound) - 1, bool(self.checks), bool(self.uniforms), turn_binding)


class Variant(Protocol):
    """A template's parameters. Every variant gives the same result; only the speed differs."""

    def __str__(self) -> str: ...


V = TypeVar("V", bound=Variant)

# Given a site and the variants that can serve it, the likely fastest first: the position of one.
Choose: TypeAlias = Callable[[str, Sequence[Variant]], int]


def first_choice(site: str, variants: Sequence[Variant]) -> int:
    return 0


def chosen(group: Group, variants: Sequence[V], choose: Choose) -> V:
    return variants[choose(site_of(group), variants)]


def site_of(group: Group) -> str:
    """Names the problem that a variant is chosen for. Groups with one name are best served by one variant."""
    assert group.anchor
    shapes = " ".join(str([typical(dim) for dim in x.shape]) for x in group.anchor.inputs)
    if not is_static(rows := group.anchor.shape[:-1]):  # the classes of two sizes do not tell their product's
        shapes += f" {typical(element_count(rows))} rows"
    return (
        f"{group.anchor.op} {shapes} {group.anchor.dtype} to {group.stored[group.root]}{' half' * group.half}"
    )


def entries_of(check: Node) -> Integer:
    """How many entries the indices of a `CheckIndex` may name."""
    length = check.inputs[1].op
    assert isinstance(length, ops.Constant)
    return expr_of(length.array.item())


def typical(dim: Dim) -> int:
    """A size to choose a variant for. A symbolic one is guarded to be at most three times as large."""
    return dim if isinstance(dim, int) else middle_of_class(dim)


def power_of_two(at_least: int, at_most: int) -> int:
    """The smallest power of two that is `at_least`, unless that exceeds `at_most`."""
    return min(1 << max(at_least - 1, 0).bit_length(), at_most)
