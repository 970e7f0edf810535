"""Compiles the graphs before, inside and after loops one by one, and joins their plans into one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TypeAlias

from tinyinfer.compiler.executable import Executable
from tinyinfer.compiler.options import CompileOptions
from tinyinfer.errors import LimitError
from tinyinfer.ir.dims import Dim, expr_of
from tinyinfer.ir.graph import Graph, Node, placeholder
from tinyinfer.ir.linking import Linked, LinkedLoop, Piece, graphs_in
from tinyinfer.kernels.settle import settling
from tinyinfer.plan import TURN_BYTES, Buffer, Dispatch, Plan, Port, Repeat

_MAX_LAUNCHES = 1 << 22  # of one loop; a run lists them all, and takes seconds over so many

Compile: TypeAlias = Callable[[Graph, CompileOptions], Executable]


class _UnlinkableError(Exception):
    pass


def link(
    linked: Linked, inputs: Collection[str], options: CompileOptions, compile: Compile
) -> Executable | None:
    """None if a value exceeds a binding, or if a graph would overwrite what another needs."""
    try:
        return _Linker(linked, inputs, options, compile).executable()
    except (_UnlinkableError, LimitError):
        return None


class _Linker:
    def __init__(
        self, linked: Linked, inputs: Collection[str], options: CompileOptions, compile: Compile
    ) -> None:
        self._linked, self._input_names, self._compile = linked, inputs, compile
        self._options = replace(options, on_host=frozenset())
        self._readers = Counter(name for graph in graphs_in(linked.pieces) for name in graph.inputs)
        self._buffers: list[Buffer] = []
        self._numbers: dict[object, int] = {}  # of the buffers, by what they hold
        self._dispatches: list[Dispatch] = []
        self._repeats: list[Repeat] = []
        self._inputs: dict[str, Port] = {}
        self._weights: dict[str, Node] = {}

    def executable(self) -> Executable:
        *pieces, last = self._linked.pieces
        assert isinstance(last, Graph)
        self._add_pieces(pieces)
        writable = [name for name in last.inputs if name not in self._input_names or self._readers[name] == 1]
        outputs = self._add_graph(last, writable)
        for name, port in outputs.items():
            if self._buffers[port.buffer].role != "input":
                self._buffers[port.buffer] = replace(self._buffers[port.buffer], role="output", name=name)

        used = {number for dispatch in self._dispatches for number in dispatch.buffers}
        places = {old: new for new, old in enumerate(sorted(used | {x.buffer for x in outputs.values()}))}
        inputs, outputs = (
            {name: replace(port, buffer=places[port.buffer]) for name, port in ports.items()}
            for ports in (self._inputs, outputs)
        )
        dispatches = tuple(_rebound(dispatch, places) for dispatch in self._dispatches)
        repeats = tuple(sorted(self._repeats, key=lambda repeat: (repeat.start, -repeat.stop)))
        plan = Plan(inputs, outputs, tuple(self._buffers[old] for old in places), dispatches, repeats=repeats)
        return Executable(plan, self._weights, graph_break=self._linked.graph_break)

    def _add_pieces(self, pieces: Sequence[Piece]) -> Dim:
        """Gives the launches that their loops take."""
        launches: Dim = 0
        for piece in pieces:
            if isinstance(piece, Graph):
                needed = {slot: node for slot, node in piece.outputs.items() if self._readers[slot]}
                self._add_graph(Graph(piece.inputs, needed), fills_slots=True)
            else:
                launches += self._add_loop(piece)
        return launches

    def _add_loop(self, loop: LinkedLoop) -> Dim:
        *pieces, last = loop.body
        assert isinstance(last, Graph)
        table = Buffer("turns", "", (expr_of(loop.trips) * TURN_BYTES,))
        self._numbers["slot", loop.turn] = self._buffer("turns", table)
        start = len(self._dispatches)
        inner = self._add_pieces(pieces)
        slots = [slot for slot in last.outputs if self._readers[slot]]
        outputs = self._add_graph(Graph(last.inputs, {slot: last.outputs[slot] for slot in slots}), slots)
        kept = {slot: self._numbers["slot", slot] for slot in slots}
        for slot, port in outputs.items():
            if port.buffer == kept[slot]:  # it is updated in place
                continue
            if slot in loop.stacks or port.buffer in kept.values():
                raise _UnlinkableError
            if not self._write_into(kept[slot], port.buffer, start):
                self._add_copy(port, slot, last.outputs[slot], loop.header.name)
        if settle := settling(self._dispatches[start:]):
            self._dispatches.append(
                replace(settle, buffers=(self._buffer("unused", Buffer("scratch", "", (4,))),))
            )

        if len(self._dispatches) > start:
            self._repeats.append(Repeat(start, len(self._dispatches), expr_of(loop.trips)))
        if (launches := (len(self._dispatches) - start + inner) * loop.trips) > _MAX_LAUNCHES:
            raise _UnlinkableError
        return launches

    def _write_into(self, old: int, new: int, start: int) -> bool:
        """Has the next value written over the old one, which saves a copy, if nothing reads that so late."""
        body = self._dispatches[start:]
        first = next(n for n, dispatch in enumerate(body) if dispatch.buffers[0] == new)
        if any(old in dispatch.buffers for dispatch in body[first:]):
            return False
        self._dispatches[start:] = [_rebound(dispatch, {new: old}) for dispatch in body]
        return True

    def _add_copy(self, source: Port, slot: str, like: Node, owner: str) -> None:
        self._numbers["slot", name := f"{slot}#next"] = source.buffer
        node = placeholder(name, like.dtype, like.shape)
        node.origin = (owner,)
        self._add_graph(Graph({name: node}, {slot: node}), fills_slots=True)

    def _add_graph(
        self, graph: Graph, writable: Collection[str] = (), fills_slots: bool = False
    ) -> dict[str, Port]:
        """It may write into the inputs that are `writable`. Gives its outputs, which are new buffers unless
        they are such inputs, or it `fills_slots`."""
        executable = self._compile(graph, self._options)
        self._options = replace(self._options, is_later_stage=True)
        plan, numbers = executable.plan, dict[int, int]()
        if plan.input_parts or plan.output_parts or not plan.overwritten <= set(writable):
            raise _UnlinkableError
        for name, port in plan.inputs.items():
            numbers[port.buffer] = self._slot(name, plan.buffers[port.buffer])
            if name in self._input_names:
                self._inputs[name] = replace(port, buffer=numbers[port.buffer])
        for name, port in plan.outputs.items():
            if port.buffer not in numbers:
                numbers[port.buffer] = self._slot(
                    name if fills_slots else object(), plan.buffers[port.buffer]
                )
        scratch = iter(range(len(plan.buffers)))  # the largest come first, and each plan's nth is one buffer
        for number, buffer in enumerate(plan.buffers):
            if number not in numbers:
                key = {"weight": ("weight", buffer.name), "turns": "turns"}.get(buffer.role) or next(scratch)
                numbers[number] = self._buffer(key, buffer)

        first = len(self._dispatches)
        self._repeats += [Repeat(first + start, first + stop, trips) for start, stop, trips in plan.repeats]
        self._dispatches += [self._with_turn(_rebound(dispatch, numbers)) for dispatch in plan.dispatches]
        self._weights |= executable.weights
        return {name: replace(port, buffer=numbers[port.buffer]) for name, port in plan.outputs.items()}

    def _with_turn(self, dispatch: Dispatch) -> Dispatch:
        if dispatch.turn_binding or self._numbers.get("turns") not in dispatch.buffers:
            return dispatch
        binding = dispatch.buffers.index(self._numbers["turns"])
        # Pipelines are kept by their source, and this one's layout differs.
        return replace(
            dispatch, turn_binding=binding, source=f"// Binding {binding} is the turn.\n{dispatch.source}"
        )

    def _slot(self, name: object, buffer: Buffer) -> int:
        if ("slot", name) in self._numbers:
            return self._numbers["slot", name]
        own = buffer if name in self._input_names else Buffer("scratch", "", buffer.sizes)
        return self._buffer(("slot", name), own)

    def _buffer(self, key: object, buffer: Buffer) -> int:
        """The buffer for `key`, with room for `buffer`."""
        if (number := self._numbers.setdefault(key, len(self._buffers))) == len(self._buffers):
            self._buffers.append(buffer)
        sizes = dict.fromkeys((*self._buffers[number].sizes, *buffer.sizes))
        self._buffers[number] = replace(self._buffers[number], sizes=tuple(sizes))
        return number


def _rebound(dispatch: Dispatch, numbers: dict[int, int]) -> Dispatch:
    return replace(dispatch, buffers=tuple(numbers.get(number, number) for number in dispatch.buffers))
