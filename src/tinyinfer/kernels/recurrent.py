"""One turn of a `Recurrent` for all directions: a matrix product whose epilogue is the cell.

A quad of the product holds all the gates of a unit. The kernel reads the states of the turn before from its
own result, and writes the next ones after them, so that a turn is one dispatch.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import exprs_of, is_one
from tinyinfer.ir.expr import index_variable, ravel
from tinyinfer.ir.graph import Node, placeholder, sizes
from tinyinfer.ir.recurrence import Recurrent
from tinyinfer.ir.types import FLOAT32, INT32, DType
from tinyinfer.kernels import matmul, update
from tinyinfer.kernels.body import Body
from tinyinfer.kernels.interface import Binding, Interface
from tinyinfer.kernels.kernel import TURN, Choose, Group, Kernel, chosen
from tinyinfer.kernels.products import as_product
from tinyinfer.kernels.shader import Axis, Locate, Shader
from tinyinfer.kernels.tiling_choice import ranked
from tinyinfer.plan import Target


def generate(group: Group, anchor: Node, target: Target, choose: Choose) -> list[Kernel]:
    assert isinstance(anchor.op, Recurrent)
    shader = _TurnShader(group, anchor, anchor.op)
    state = build.reshape(build.slice_axis(shader.previous, 0, 0, 1), anchor.shape[2:])
    product = replace(as_product(build.matmul(state, shader.weights)), name=anchor.op.kind.lower())
    tilings = [tiling for tiling in ranked(product.problem, target, group.half) if tiling.splits == 1]
    turn = matmul.multiply(
        shader, product, chosen(group, tilings, choose), target, lambda _, *place: product.in_result(*place)
    )
    return [turn] if is_one(anchor.shape[0]) else [_seeding(group, anchor), turn]


def _seeding(group: Group, anchor: Node) -> Kernel:
    """Puts the first states in the last row, which turn 0 reads as row -1."""
    history = placeholder("history", FLOAT32, anchor.shape)
    first = build.with_rank(_opaque(anchor.inputs[1]), anchor.rank)
    seeded = build.update(history, first, build.cast(sizes(anchor.shape[0] - 1), INT32), 0)
    kernel = update.generate(Group(seeded, seeded, group.storing(history, seeded)), seeded, 0)
    return replace(kernel, output=anchor)


def _opaque(x: Node) -> Node:
    """Nothing may be folded here: layers that differ only in their constants share their kernels."""
    return Node(ops.Resident(), (x,), x.type)


class _OwnResultInterface(Interface):
    """`history` is read from the result, since WebGPU will not bind a buffer for both reading and writing."""

    def __init__(self, history: Node) -> None:
        super().__init__(FLOAT32)
        self.output.by_element, self._history = True, history

    def input(self, node: Node, dtype: DType) -> Binding:
        return Binding("history", dtype) if node is self._history else super().input(node, dtype)


class _TurnShader(Shader):
    def __init__(self, group: Group, anchor: Node, op: Recurrent) -> None:
        weights, first, *given = map(_opaque, anchor.inputs)
        history, self.weights = placeholder("history", FLOAT32, anchor.shape), build.widened(weights)
        super().__init__(replace(group, stored=group.storing(history, TURN)))
        self.interface = _OwnResultInterface(history)
        self.define("history_at", ["i: u32"], "f32", ["return result[i];"])
        quad = ", ".join(f"result[4u * i + {lane}u]" for lane in range(4))
        self.define("history_quad", ["i: u32"], "vec4f", [f"return vec4f({quad});"])

        is_single = is_one(anchor.shape[0])
        self._turn = build.full((), 0, TURN.dtype) if is_single else TURN
        self.previous = first if is_single else build.gather(history, TURN - 1, 0, is_trusted=True)
        self._products = [placeholder("product", FLOAT32, anchor.shape[2:]) for _ in range(op.gates)]
        self._states = op.next_states(self._turn, self._products, self.previous, given)

    def epilogue(self, axes: Sequence[Axis], locate: Locate, lanes: int = 4, ragged: bool = False) -> None:
        """`finish` gives the next states of each unit in the lanes where its gates were."""
        gates, shape = len(self._products), exprs_of(self.group.root.shape)
        finish, save = Body(self.group, self.interface), Body(self.group, self.interface, guarded=True)
        turn = index_variable(save.let(f"u32({save.value(self._turn, ())})", "i"), shape[0])
        results = ["0.0"] * lanes
        for lane in range(0, lanes, gates):
            (*outer, column), _ = self._result_place(finish, axes, locate, lanes, lane, ragged)
            for gate, product in enumerate(self._products):
                finish.assume(product, (*outer, column // gates), f"value[{lane + gate}]")
            for number, state in enumerate(self._states):
                results[lane + number] = finish.value(state, (*outer, column // gates))

            (*outer, column), inside = self._result_place(save, axes, locate, lanes, lane, ragged)
            for number in range(len(self._states)):
                at = save.integer(ravel((turn, number, *outer, column // gates), shape))
                save.lines.append(
                    f"if {' & '.join(inside) or 'true'} {{ put({at}, value[{lane + number}]); }}"
                )
        parameters = [*(f"{name}: u32" for axis in axes for name in axis.parameters()), "value: vec4f"]
        self.define("finish", parameters, "vec4f", [*finish.lines, f"return vec4f({', '.join(results)});"])
        self.define("save", parameters, None, save.lines)
