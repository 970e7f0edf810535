"""Writes the statements of a generated WGSL function: the values of nodes at given indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from tinyinfer.ir import ops
from tinyinfer.ir.dims import Shape, expr_of, exprs_of, is_one
from tinyinfer.ir.expr import Atom, Expr, Integer, index_variable, is_below, ravel, split, terms_of, unravel
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import FLOAT16, INT64, DType
from tinyinfer.kernels import scalars
from tinyinfer.kernels.interface import Interface
from tinyinfer.kernels.kernel import Group, entries_of

Index: TypeAlias = tuple[Integer, ...]


class Body:
    """Straight-line code in which nothing is computed twice.

    Values are scalars, as they are in a GPU's registers. Memory is still read in quads: when four lanes
    ask for neighbouring elements, the first loads them all and the others find that load again.

    With `packed` lanes, four or eight, halves are read that many at once and left packed until they are used.
    With `guarded`, an index is used only under the conditions that `confine` gives, so it is not moved.
    """

    def __init__(self, group: Group, interface: Interface, packed: int = 0, guarded: bool = False) -> None:
        self.group, self.interface, self._packed, self._guarded = group, interface, packed, guarded
        self.lines: list[str] = []
        self._names: dict[str, str] = {}
        self._values: dict[tuple[Node, Index], str] = {}

    def let(self, code: str, prefix: str = "v") -> str:
        if code not in self._names:
            self._names[code] = f"{prefix}_{len(self._names)}"  # a bare "i32" would hide the type
            self.lines.append(f"let {self._names[code]} = {code};")
        return self._names[code]

    def integer(self, x: Integer) -> str:
        """`x` as a u32. Parts of it may be negative: they wrap around and back."""
        code = ""
        terms = sorted(terms_of(x).items(), key=lambda term: (term[1] < 0, not term[0], term[0]))
        for monomial, factor in terms:
            factors = [self._atom(atom) for atom in monomial]
            if abs(factor) != 1 or not factors:
                factors.append(self.interface.size(abs(factor)))
            code += f" {'-' if factor < 0 else '+'} {' * '.join(factors)}"
        return code[3:] if code.startswith(" +") else f"{self.let('0u', 'i')}{code}"

    def confine(self, index: Integer, extent: Integer) -> tuple[Integer, list[str]]:
        """`index` moved into `range(extent)`, and the conditions under which it was there already."""
        if is_below(index, extent):
            return index, []
        if isinstance(index, int) and isinstance(extent, int):
            return 0, ["false"]
        for lanes in (self._packed or 4, 4):
            (run, lane), (runs, ragged) = split(index, lanes), split(extent, lanes)
            if isinstance(lane, int) and ragged == 0:  # whole quads are in or out, so they stay quads
                run, conditions = self._clamp(run, runs)
                return run * lanes + lane, conditions
        return self._clamp(index, extent)

    def assume(self, node: Node, index: Index, value: str) -> None:
        self._values.setdefault((node, broadcast_index(index, node.shape)), value)

    def value(self, node: Node, index: Index) -> str:
        """The name of `node`'s element at `index`, which may have more axes, as in broadcasting."""
        node = self.group.stand_ins.get(node, node)
        key = (node, broadcast_index(index, node.shape))
        if key not in self._values:
            self._values[key] = self._load(*key) if self.group.loads(node) else self._compute(*key)
        return self._values[key]

    def under_window(self, node: Node, index: Index) -> tuple[Index, list[str]]:
        """Where an element of a `Windows` node lies in its operand, unless it is padding."""
        assert isinstance(node.op, ops.Windows)
        rank = len(node.op.windows)
        slides = zip(node.op.windows, index[1 : rank + 1], index[rank + 1 : -1], strict=True)
        space = [
            at * window.stride + tap * window.dilation - expr_of(window.before) for window, at, tap in slides
        ]
        return self.confine_all((index[0], *space, index[-1]), node.inputs[0].shape)

    def choose(self, conditions: Sequence[str], value: str, otherwise: str) -> str:
        return self.let(f"select({otherwise}, {value}, {' & '.join(conditions)})") if conditions else value

    def constant(self, value: float, dtype: DType) -> str:
        # Named, so that the compiler does not refuse, say, a constant division by zero.
        return self.let(scalars.literal(value, dtype), "c")

    def _atom(self, atom: Atom) -> str:
        if atom.is_size:
            return self.interface.size(Expr({(atom,): 1}))
        if atom.kind == "index":
            return atom.text
        return self.let(f"{self._operand(atom.left)} {atom.kind[0]} {self._operand(atom.right)}", "i")

    def _operand(self, x: Integer) -> str:
        code = self.integer(x)
        return self.let(code, "i") if " " in code else code

    def _clamp(self, index: Integer, extent: Integer) -> tuple[Integer, list[str]]:
        position = self._operand(index)
        inside = self.let(f"{position} < {self.interface.size(extent)}", "ok")
        if not self._guarded:
            position = f"min({position}, {self.interface.size(extent - 1)})"
        return index_variable(self.let(position, "i"), extent), [inside]

    def confine_all(self, index: Index, shape: Shape) -> tuple[Index, list[str]]:
        confined = [self.confine(position, expr_of(dim)) for position, dim in zip(index, shape, strict=True)]
        positions = tuple(position for position, _ in confined)
        return positions, [condition for _, conditions in confined for condition in conditions]

    def address(self, node: Node, index: Index) -> tuple[Integer, list[str]]:
        """Where an element of a stored node lies in its buffer, and the conditions under which it is kept."""
        conditions: list[str] = []

        def confined(position: Integer, extent: Integer) -> Integer:
            position, inside = self.confine(position, extent)
            conditions.extend(inside)
            return position

        place = self.group.stored.places.get(node)
        return place.address(index, confined) if place else ravel(index, exprs_of(node.shape)), conditions

    def _load(self, node: Node, index: Index) -> str:
        stored = self.group.stored
        is_beside = stored.are_neighbours(node, self.group.root)
        binding = self.interface.beside_result() if is_beside else self.interface.input(node, stored[node])
        address, _ = self.address(node, index)
        for lanes in (self._packed, 4) if self._packed and binding.dtype == FLOAT16 else ():
            run, lane = split(address, lanes)
            if isinstance(lane, int):
                binding.by_words = max(binding.by_words, lanes // 2)
                words = self.let(f"{binding.name}_{lanes // 2}words({self.integer(run)})", "w")
                return scalars.half_of(f"{words}.{'xyzw'[lane // 2]}", lane % 2)
        quad, lane = split(address, 4)
        if isinstance(lane, int) and not scalars.is_wide(node.dtype):
            binding.by_quad = True
            return f"{self.let(f'{binding.name}_quad({self.integer(quad)})', 'q')}.{'xyzw'[lane]}"
        binding.by_element = True
        return self.let(f"{binding.name}_at({self.integer(address)})")

    def _compute(self, node: Node, index: Index) -> str:
        operands = node.inputs
        match node.op:
            case ops.Elementwise("check_angle"):
                angle = self.value(operands[0], index)
                self.lines.append(f"check_angle({self.interface.check('angle', node)}u, {angle});")
                return angle
            case ops.CheckIndex():
                wanted, entries = self.value(operands[0], index), self.interface.size(entries_of(node))
                wide = scalars.convert(wanted, node.dtype, INT64)
                self.lines.append(f"check_index({self.interface.check('index', node)}u, {wide}, {entries});")
                return wanted
            case ops.Elementwise(function):
                code = scalars.call(function, operands[-1].dtype, [self.value(x, index) for x in operands])
                return self.let(scalars.wrap(code, node.dtype))
            case ops.Cast(dtype):
                return self.let(scalars.convert(self.value(operands[0], index), operands[0].dtype, dtype))
            case ops.Constant(array=array):
                return self._listed(array.ravel().tolist(), ravel(index, array.shape), node.dtype)
            case ops.Iota():
                return self.let(f"vec2u({self.integer(index[0])}, 0u)")
            case ops.Broadcast() | ops.Resident():
                return self.value(operands[0], index)
            case ops.Reshape(shape):
                flat = ravel(index, exprs_of(shape))
                return self.value(operands[0], unravel(flat, exprs_of(operands[0].shape)))
            case ops.Transpose() as op:
                return self.value(operands[0], tuple(index[axis] for axis in op.inverse))
            case ops.Slice(axis, start, _, step):
                return self.value(operands[0], _replaced(index, axis, expr_of(start) + index[axis] * step))
            case ops.Roll(axis, start):
                position = (index[axis] + start) % expr_of(node.shape[axis])
                return self.value(operands[0], _replaced(index, axis, position))
            case ops.Windows(_, fill):
                return self._padded(node, *self.under_window(node, index), fill)
            case ops.Pad(pads, fill):
                shifted = tuple(at - expr_of(before) for at, (before, _) in zip(index, pads, strict=True))
                return self._padded(node, *self.confine_all(shifted, operands[0].shape), fill)
            case ops.Concat(axis):
                return self._joined(operands, index, axis)
            case ops.Gather(axis):
                return self._gathered(*operands, index=index, axis=axis)
        raise AssertionError(f"{node} needs a kernel of its own")

    def _listed(self, elements: list[float], position: Integer, dtype: DType) -> str:
        """One of a few constants, some of which may be symbolic sizes."""
        chosen = ""
        for number, element in enumerate(elements):
            if isinstance(element, int | float):
                value = self.constant(element, dtype)
            else:
                value = self.let(f"wide_from_i32(i32({self.interface.size(element.expr)}))")
            chosen = self.choose([f"{self._operand(position)} == {number}u"] if chosen else [], value, chosen)
        return chosen

    def _padded(self, node: Node, index: Index, conditions: list[str], fill: float) -> str:
        if "false" in conditions:
            return self.constant(fill, node.dtype)
        value = self.value(node.inputs[0], index)
        return self.choose(conditions, value, self.constant(fill, node.dtype)) if conditions else value

    def _joined(self, parts: Sequence[Node], index: Index, axis: int) -> str:
        chosen, position = "", index[axis]
        for part in parts:
            length = expr_of(part.shape[axis])
            inside, conditions = self.confine(position, length)
            value = self.value(part, _replaced(index, axis, inside))
            chosen = self.choose(conditions, value, chosen) if chosen else value
            position -= length
        return chosen

    def _gathered(self, data: Node, indices: Node, *, index: Index, axis: int) -> str:
        length, after = expr_of(data.shape[axis]), axis + indices.rank
        wanted = scalars.convert(self.value(indices, index[axis:after]), indices.dtype, INT64)
        position = self.let(f"position_in({wanted}, {self.interface.size(length)})", "i")
        return self.value(data, (*index[:axis], index_variable(position, length), *index[after:]))


def broadcast_index(index: Index, shape: Shape) -> Index:
    """The element of an array of `shape` that broadcasting puts at `index`."""
    own = index[len(index) - len(shape) :]
    return tuple(0 if is_one(dim) else position for position, dim in zip(own, shape, strict=True))


def _replaced(index: Index, axis: int, position: Integer) -> Index:
    return (*index[:axis], position, *index[axis + 1 :])
