"""Compiles the graphs before, inside and after loops one by one, and makes one plan of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from tinyinfer.compiler import CompileOptions, Executable, compile_graph
from tinyinfer.compiler.joining import JoinedPlan, rebound
from tinyinfer.errors import LimitError
from tinyinfer.ir import build
from tinyinfer.ir.dims import Dim, expr_of
from tinyinfer.ir.graph import Graph, Node, placeholder, set_origin
from tinyinfer.ir.linking import Linked, LinkedLoop, Piece, graphs_in
from tinyinfer.ir.types import BOOL, INT32
from tinyinfer.kernels.loop_control import gated, settling
from tinyinfer.plan import MAX_EXIT_TURNS, TURN_BYTES, Buffer, Exit, Plan, Repeat

_MAX_LAUNCHES = 1 << 22  # of one loop; a run lists them all, and takes seconds over so many


class _UnlinkableError(Exception):
    pass


def link(linked: Linked, inputs: Collection[str], options: CompileOptions) -> Executable | None:
    """None if a value exceeds a binding, or if a graph would overwrite what another needs."""
    try:
        return _Linker(linked, inputs, options).executable()
    except (_UnlinkableError, LimitError):
        return None


class _Linker:
    def __init__(self, linked: Linked, inputs: Collection[str], options: CompileOptions) -> None:
        self._linked, self._inputs, self._options = linked, inputs, replace(options, on_host=frozenset())
        self._joined, self._weights = JoinedPlan(inputs), dict[str, Node]()
        self._readers = Counter(name for graph in graphs_in(linked.pieces) for name in graph.inputs)
        self._readers.update(x.condition for x in linked.pieces if isinstance(x, LinkedLoop) and x.condition)

    def executable(self) -> Executable:
        *pieces, last = self._linked.pieces
        assert isinstance(last, Graph)
        self._add_pieces(pieces)
        # A run may be repeated in wider precision, and must then find the inputs that it has read.
        writable = [name for name in last.inputs if name not in self._inputs or self._readers[name] == 1]
        buffers = self._joined.add(plan := self._compiled(last, writable), fills_slots=False)
        outputs = {name: replace(port, buffer=buffers[name]) for name, port in plan.outputs.items()}
        return Executable(self._joined.finish(outputs), self._weights, graph_break=self._linked.graph_break)

    def _add_pieces(self, pieces: Sequence[Piece]) -> Dim:
        """Gives the launches that their loops take."""
        launches: Dim = 0
        for piece in pieces:
            if isinstance(piece, Graph):
                self._joined.add(self._compiled(self._needed(piece)), fills_slots=True)
            else:
                launches += self._add_loop(piece)
        return launches

    def _add_loop(self, loop: LinkedLoop) -> Dim:
        joined, start = self._joined, len(self._joined.dispatches)
        self._options = replace(self._options, on_shader=None)  # a body's shaders are not yet final
        if loop.condition:  # the host rewrites its turn table as it goes, so no other loop shares that
            joined.slots[loop.turn] = joined.new_buffer(Buffer("turns", "", (MAX_EXIT_TURNS * TURN_BYTES,)))
            gate = self._add_gate(loop.condition, loop.header.name)
        else:
            table = Buffer("turns", "", (expr_of(loop.trips) * TURN_BYTES,))
            joined.slots[loop.turn] = joined.shared_buffer(table)
        launches = self._add_pieces(loop.body[:-1])
        self._add_end_of_turn(loop, start)
        if settle := settling(joined.dispatches[start:]):
            unused = joined.new_buffer(Buffer("scratch", "", (4,)))
            joined.dispatches.append(replace(settle, buffers=(unused,)))
        exit = None
        if loop.condition:
            joined.dispatches[start + 1 :] = [gated(each, gate) for each in joined.dispatches[start + 1 :]]
            exit = Exit(loop.header.name, joined.slots[loop.condition], joined.slots[loop.turn])
        if (stop := len(joined.dispatches)) > start:
            joined.repeats.append(Repeat(start, stop, expr_of(loop.trips), exit))
        launches = (launches + stop - start) * (1 if exit else loop.trips)
        if launches > _MAX_LAUNCHES:
            raise _UnlinkableError
        return launches

    def _add_end_of_turn(self, loop: LinkedLoop, start: int) -> None:
        """The body's last graph, and whatever moves its results into their slots."""
        joined, last = self._joined, loop.body[-1]
        assert isinstance(last, Graph)
        graph = self._needed(last)
        made = joined.add(self._compiled(graph, writable=graph.outputs), fills_slots=False)
        kept = {slot: joined.slots[slot] for slot in made}
        for slot in (slot for slot in made if made[slot] != kept[slot]):  # the others are updated in place
            if slot in loop.stacks or made[slot] in kept.values():
                raise _UnlinkableError
            if not self._write_over(kept[slot], made[slot], start):
                joined.slots[name := f"{slot}#next"] = made[slot]
                source = placeholder(name, graph.outputs[slot].dtype, graph.outputs[slot].shape)
                source.origin = (loop.header.name,)
                joined.add(self._compiled(Graph({name: source}, {slot: source})), fills_slots=True)

    def _write_over(self, old: int, new: int, start: int) -> bool:
        """Has the next value written over the old one, which saves a copy, if nothing reads that so late."""
        body = self._joined.dispatches[start:]
        first = next(n for n, dispatch in enumerate(body) if new in dispatch.buffers[:1])
        if any(old in dispatch.buffers for dispatch in body[first:]):
            return False
        self._joined.dispatches[start:] = [rebound(dispatch, {new: old}) for dispatch in body]
        return True

    def _add_gate(self, condition: str, owner: str) -> int:
        """A copy of the condition, which stays as it is while a turn computes the next."""
        source = placeholder(condition, BOOL, ())
        gate = build.cast(source, INT32)
        set_origin(gate, (owner,))
        return self._joined.add(self._compiled(Graph({condition: source}, {"": gate})), fills_slots=False)[""]

    def _needed(self, graph: Graph) -> Graph:
        return Graph(graph.inputs, {slot: x for slot, x in graph.outputs.items() if self._readers[slot]})

    def _compiled(self, graph: Graph, writable: Collection[str] = ()) -> Plan:
        executable = compile_graph(graph, self._options)
        plan, self._options = executable.plan, replace(self._options, is_later_stage=True)
        if plan.input_parts or plan.output_parts or not plan.overwritten <= set(writable):
            raise _UnlinkableError
        self._weights |= executable.weights
        return plan
