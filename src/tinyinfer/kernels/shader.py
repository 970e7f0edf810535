"""Puts a kernel together from a template and the functions generated for it.

A template sees its operands and its result as plain arrays with a few axes, through generated functions.
Views, fused operators, element types and ragged edges are all inside those functions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tinyinfer.ir import ops
from tinyinfer.ir.dims import expr_of, exprs_of
from tinyinfer.ir.expr import Integer, ceil_div, index_variable, split, unravel
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import FLOAT16
from tinyinfer.kernels import scalars
from tinyinfer.kernels.body import Body, Index
from tinyinfer.kernels.interface import Interface
from tinyinfer.kernels.kernel import Group, Kernel
from tinyinfer.kernels.library import directives_for, prelude_for, render

# From a position along each of a function's axes to an index into a node.
Locate: TypeAlias = Callable[..., Index]

ANYWHERE = 1 << 32  # the `tile` of an axis along which a template may ask for any position


@dataclass(frozen=True)
class Axis:
    """A parameter of a generated function. The last one counts quads (or octets), the others elements."""

    name: str
    extent: Integer
    tile: int = 1  # the template may ask for elements up to the next multiple of this
    filled: bool = False  # past the extent, a load gives its fill value; otherwise, any value
    block: int = 0  # if set, the position comes in two parts: which block of this length, and where in it

    def parameters(self) -> list[str]:
        return [f"{self.name}_block", self.name] if self.block else [self.name]

    def position(self, lanes: int, lane: int) -> Integer:
        tile = max(self.tile, lanes)
        reach = ceil_div(self.extent, tile) * tile
        within = index_variable(self.name, (self.block or reach) // lanes) * lanes + lane
        if not self.block:
            return within
        return index_variable(f"{self.name}_block", reach // self.block) * self.block + within


class Shader:
    def __init__(self, group: Group) -> None:
        self.group = group
        self.interface = Interface(group.stored[group.root])
        self._functions: list[str] = []

    def loader(
        self, name: str, node: Node, axes: Sequence[Axis], locate: Locate, fill: float = 0, skip: bool = False
    ) -> None:
        """Define `name(axes...)`, which gives a quad of `node`.

        With `skip`, a quad of fill values is a branch around the load, where it is otherwise a select after
        it. Nothing then waits for the load, so a template can fetch ahead.
        """
        body, quad = Body(self.group, self.interface), scalars.quad_type(node.dtype)
        nothing = f"{quad}({scalars.literal(fill, node.dtype)})" if skip else None
        values, _ = _lane_values(body, node, axes, locate, 4, fill, nothing)
        self.define(name, _parameters(axes), quad, [*body.lines, f"return {quad}({', '.join(values)});"])

    def element_loader(self, name: str, node: Node) -> None:
        """Define `name(at)`, which gives one element of `node`, by its flat position."""
        body = Body(self.group, self.interface)
        value = body.value(node, unravel(index_variable("at", expr_of(node.size)), exprs_of(node.shape)))
        self.define(name, ["at: u32"], scalars.scalar_type(node.dtype), [*body.lines, f"return {value};"])

    def quads_of(self, node: Node) -> str:
        """The name of an array of `node`'s quads, for a template that finds its own way in stored words."""
        binding = self.interface.input(node, node.dtype)
        binding.by_quad = True
        return binding.name

    def half_loader(
        self, name: str, node: Node, axes: Sequence[Axis], locate: Locate, lanes: int = 8
    ) -> None:
        """Like `loader` with `skip`, but it gives an *octet*: eight elements as halves, packed in a vec4u."""
        body, words = Body(self.group, self.interface, packed=lanes), f"vec{lanes // 2}u"
        values, is_ragged = _lane_values(body, node, axes, locate, lanes, 0, f"{words}()")
        if is_ragged and lanes == 8:  # its two quads may still be whole
            self.half_loader(f"{name}_quad", node, axes, locate, 4)
            *others, last = (parameter for axis in axes for parameter in axis.parameters())
            quads = (f"{name}_quad({', '.join(others)}, 2u * {last} + {n}u)" for n in range(2))
            lines = [f"return vec4u({', '.join(quads)});"]
        else:
            packed = map(scalars.word_of, values[::2], values[1::2])
            checks = self._factor_peaks(values) if self.group.may_leave_half(node) else []
            lines = [*body.lines, *checks, f"return {words}({', '.join(packed)});"]
        self.define(name, _parameters(axes), words, lines)

    def epilogue(self, axes: Sequence[Axis], locate: Locate, lanes: int = 4, ragged: bool = False) -> None:
        """Define `finish(axes..., value)`, from the anchor's values to the root's, and `save` likewise.

        They are apart so that a template can start all the loads of its epilogue before the first store.
        Both take a quad, or with `lanes=1` a single value. Without an anchor, `finish` takes no value.
        `ragged` says that `locate` may go past the result's edges.
        """
        root, anchor = self.group.root, self.group.anchor
        type_of = scalars.quad_type if lanes == 4 else scalars.scalar_type
        given = [f"value[{lane}]" for lane in range(4)] if lanes == 4 else ["value"]

        body, results = Body(self.group, self.interface), []
        for lane, value in enumerate(given):
            index, _ = self._result_place(body, axes, locate, lanes, lane, ragged)
            if anchor:
                body.assume(anchor, index, value)
            results.append(body.value(root, index))
        parameters = _parameters(axes) + ([f"value: {type_of(anchor.dtype)}"] if anchor else [])
        result = type_of(root.dtype)
        self.define("finish", parameters, result, [*body.lines, f"return {result}({', '.join(results)});"])
        stores = self._stores(axes, locate, given, ragged)
        self.define("save", [*_parameters(axes), f"value: {result}"], None, stores)

    def element_epilogue(self) -> None:
        """An `epilogue` on single elements, by their flat position `at`."""
        root = self.group.root
        self.epilogue([Axis("at", expr_of(root.size))], lambda at: unravel(at, exprs_of(root.shape)), lanes=1)

    def define(self, name: str, parameters: Sequence[str], result: str | None, lines: Sequence[str]) -> None:
        head = f"fn {name}({', '.join(parameters)}){f' -> {result}' if result else ''} {{"
        self._functions.append("\n    ".join([head, *lines]) + "\n}\n")

    def kernel(
        self,
        template: str,
        name: str,
        variant: object,
        threads: int,
        workgroups: Integer,
        flops: Integer,
        **values: Any,
    ) -> Kernel:
        size = self.interface.size
        main = render(template, variant=variant, threads=threads, workgroups=workgroups, size=size, **values)
        if reports := self.interface.peak_reports(threads, workgroups):  # every template ends with `main`
            main = "    ".join([main.rstrip().removesuffix("}"), *(f"{line}\n" for line in reports)]) + "}\n"
        parts = [self.interface.declarations(), *self._functions, main]
        parts[1:1] = prelude_for("".join(parts))
        source = "\n".join([*directives_for(main), *parts])
        inputs, uniforms = tuple(self.interface.inputs), tuple(self.interface.uniforms)
        root, checks = self.group.root, tuple(self.interface.checks)
        return Kernel(name, str(variant), threads, source, root, inputs, uniforms, workgroups, flops, checks)

    def _factor_peaks(self, values: Sequence[str]) -> list[str]:
        quads = (f"vec4f({', '.join(values[first : first + 4])})" for first in range(0, len(values), 4))
        return [self.interface.note_peak(None, quad) for quad in quads]

    def _checked_store(self, put: str, at: str, value: str, count: Integer) -> str:
        root = self.group.root
        if self.group.stored[root] != FLOAT16 or not self.group.may_leave_half(root):
            return f"{put}({at}, {value});"
        return f"{put}({at}, {value}); {self.interface.note_peak(root, f'vec4f({value})', count)}"

    def _result_place(
        self, body: Body, axes: Sequence[Axis], locate: Locate, lanes: int, lane: int, ragged: bool
    ) -> tuple[Index, list[str]]:
        index, conditions = _place(body, axes, locate, lanes, lane)
        index, inside = body.confine_all(index, self.group.root.shape) if ragged else (index, [])
        return index, conditions + inside

    def _stores(self, axes: Sequence[Axis], locate: Locate, values: Sequence[str], ragged: bool) -> list[str]:
        body = Body(self.group, self.interface, guarded=True)
        root, output = self.group.root, self.interface.output
        stores = []
        for number in range(len(values)):
            index, inside = self._result_place(body, axes, locate, len(values), number, ragged)
            address, kept = body.address(root, index)
            stores.append((address, inside + kept))
        (first, first_inside), (quad, lane) = stores[0], split(stores[0][0], 4)
        size = expr_of(root.size)
        is_one_quad = lane == 0 and stores == [(first + n, first_inside) for n in range(4)]
        if is_one_quad and not scalars.is_wide(root.dtype):
            output.by_quad = True
            calls = [(self._checked_store("put_quad", body.integer(quad), "value", size // 4), first_inside)]
        else:
            output.by_element = True
            calls = [
                (self._checked_store("put", body.integer(at), v, size), inside)
                for (at, inside), v in zip(stores, values, strict=True)
            ]
        return [
            *body.lines,
            *(f"if {' & '.join(inside)} {{ {call} }}" if inside else call for call, inside in calls),
        ]


def _parameters(axes: Sequence[Axis]) -> list[str]:
    return [f"{name}: u32" for axis in axes for name in axis.parameters()]


def _lane_values(
    body: Body, node: Node, axes: Sequence[Axis], locate: Locate, lanes: int, fill: float, nothing: str | None
) -> tuple[list[str], bool]:
    """The values of neighbouring elements, and whether some can be fill values while others are not.

    Where all are fill values, the function returns `nothing` at once, if that is given.
    """
    places = [_place(body, axes, locate, lanes, lane, only_filled=True) for lane in range(lanes)]
    if nothing and isinstance(node.op, ops.Windows) and node.op.fill == fill:
        under = [body.under_window(node, index) for index, _ in places]
        places = [(index, outer + inner) for (_, outer), (index, inner) in zip(places, under, strict=True)]
        node = node.inputs[0]
    conditions = places[0][1]
    is_ragged = any(others != conditions for _, others in places)
    if nothing and conditions and not is_ragged:
        body.lines.append(f"if !({' & '.join(conditions)}) {{ return {nothing}; }}")
        places = [(index, []) for index, _ in places]
    return [
        body.choose(inside, body.value(node, index), body.constant(fill, node.dtype) if inside else "")
        for index, inside in places
    ], is_ragged


def _place(
    body: Body, axes: Sequence[Axis], locate: Locate, lanes: int, lane: int, only_filled: bool = False
) -> tuple[Index, list[str]]:
    """One lane's index, always in range, and the conditions under which it is the one asked for."""
    positions, conditions = [], []
    for axis in axes:
        wanted = axis.position(lanes, lane) if axis is axes[-1] else axis.position(1, 0)
        position, inside = body.confine(wanted, axis.extent)
        positions.append(position)
        if axis.filled or not only_filled:
            conditions += inside
    return locate(*positions), conditions
