"""Joins plans, one after another, into one. They pass values through *slots*: buffers with names."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace

from tinyinfer.plan import Buffer, Dispatch, Exit, Plan, Port, Repeat


class JoinedPlan:
    """The slots that `input_names` lists are its inputs."""

    def __init__(self, input_names: Collection[str]) -> None:
        self.dispatches: list[Dispatch] = []
        self.repeats: list[Repeat] = []
        self.slots: dict[str, int] = {}
        self._input_names, self._inputs = input_names, dict[str, Port]()
        self._buffers: list[Buffer] = []
        self._shared: dict[Hashable, int] = {}

    def add(self, plan: Plan, fills_slots: bool) -> dict[str, int]:
        """Its inputs are slots. Gives the buffer of each output: that of an input which is updated in place,
        or else a new one. If it `fills_slots`, that of the slot of the same name."""
        numbers = {port.buffer: self._slot(name, plan, port) for name, port in plan.inputs.items()}
        for name, port in plan.inputs.items():
            if name in self._input_names:
                self._inputs[name] = replace(port, buffer=numbers[port.buffer])
        for name, port in plan.outputs.items():
            if fills_slots:
                numbers[port.buffer] = self._slot(name, plan, port)
            elif port.buffer not in numbers:
                numbers[port.buffer] = self.new_buffer(_as_scratch(plan.buffers[port.buffer]))
        rest = [(number, buffer) for number, buffer in enumerate(plan.buffers) if number not in numbers]
        scratch = [number for number, buffer in rest if buffer.role == "scratch"]  # the largest come first
        for number, buffer in rest:
            numbers[number] = self.shared_buffer(buffer, scratch.index(number) if number in scratch else 0)

        first = len(self.dispatches)
        self.repeats += [x._replace(start=first + x.start, stop=first + x.stop) for x in plan.repeats]
        self.dispatches += [self._with_turn(rebound(dispatch, numbers)) for dispatch in plan.dispatches]
        return {name: numbers[port.buffer] for name, port in plan.outputs.items()}

    def new_buffer(self, buffer: Buffer) -> int:
        self._buffers.append(buffer)
        return len(self._buffers) - 1

    def shared_buffer(self, buffer: Buffer, rank: int = 0) -> int:
        """The one of that role, name and rank, which all plans use, with room for `buffer`."""
        if (key := (buffer.role, buffer.name, rank)) not in self._shared:
            self._shared[key] = self.new_buffer(buffer)
        number = self._shared[key]
        sizes = dict.fromkeys((*self._buffers[number].sizes, *buffer.sizes))
        self._buffers[number] = replace(buffer, sizes=tuple(sizes))
        return number

    def finish(self, outputs: Mapping[str, Port]) -> Plan:
        """The buffers that nothing uses are left out."""
        buffers = list(self._buffers)
        for name, port in outputs.items():
            if buffers[port.buffer].role != "input":
                buffers[port.buffer] = replace(buffers[port.buffer], role="output", name=name)
        used = {number for dispatch in self.dispatches for number in dispatch.buffers}
        numbers = {old: new for new, old in enumerate(sorted(used | {x.buffer for x in outputs.values()}))}

        def moved(ports: Mapping[str, Port]) -> dict[str, Port]:
            return {name: replace(port, buffer=numbers[port.buffer]) for name, port in ports.items()}

        def moved_exit(exit: Exit) -> Exit:
            table = None if exit.table is None else numbers.get(exit.table)
            return Exit(exit.node, numbers[exit.condition], table)

        repeats = sorted(self.repeats, key=lambda repeat: (repeat.start, -repeat.stop))
        return Plan(
            moved(self._inputs),
            moved(outputs),
            tuple(buffers[old] for old in numbers),
            tuple(rebound(dispatch, numbers) for dispatch in self.dispatches),
            repeats=tuple(x._replace(exit=x.exit and moved_exit(x.exit)) for x in repeats),
        )

    def _slot(self, name: str, plan: Plan, port: Port) -> int:
        if name not in self.slots:
            buffer = plan.buffers[port.buffer]
            self.slots[name] = self.new_buffer(buffer if name in self._input_names else _as_scratch(buffer))
        return self.slots[name]

    def _with_turn(self, dispatch: Dispatch) -> Dispatch:
        """A body was compiled to read its turn like any other input."""
        roles = [self._buffers[number].role for number in dispatch.buffers]
        if dispatch.turn_binding or "turns" not in roles:
            return dispatch
        binding = roles.index("turns")
        # Pipelines are kept by their source, and this one's layout differs.
        source = f"// Binding {binding} is the turn.\n{dispatch.source}"
        return replace(dispatch, turn_binding=binding, source=source)


def rebound(dispatch: Dispatch, numbers: Mapping[int, int]) -> Dispatch:
    buffers, gate = tuple(numbers.get(number, number) for number in dispatch.buffers), dispatch.gate
    return replace(dispatch, buffers=buffers, gate=None if gate is None else numbers.get(gate, gate))


def _as_scratch(buffer: Buffer) -> Buffer:
    return Buffer("scratch", "", buffer.sizes)
