"""The calls of a model's modules, and the parts of the backward pass that belong to them."""

from dataclasses import dataclass

import numpy as np

from tinyinfer.traces.events import NONE, Ints, Mask
from tinyinfer.traces.forest import Forest, follow, innermost, nest
from tinyinfer.traces.kinds import MODULE_PREFIX, Kind
from tinyinfer.traces.trace_data import TraceData

LIGHTNING_PREFIX = "[pl][module]"


@dataclass(frozen=True)
class ModuleCalls:
    calls: Ints
    is_lightning: bool
    tree: Forest
    """Over all events, linking only the calls."""
    forward: Ints
    """A column: of an operator or a runtime call, the innermost module call that holds it."""
    backward: Ints
    """A column: of one in the backward pass, the module call that held its forward operator."""


def find_module_calls(trace: TraceData) -> ModuleCalls:
    events = trace.events
    ranges = events.of_kind(Kind.ANNOTATION)
    lightning = ranges[events.name_passes(ranges, lambda name: name.startswith(LIGHTNING_PREFIX))]
    calls = lightning if len(lightning) else events.of_kind(Kind.MODULE)
    parent = nest(events, calls)

    inside = events.of_kind(Kind.OPERATOR, Kind.COLLECTIVE, Kind.RUNTIME)
    forward = np.full(len(events), NONE, np.int32)
    forward[inside] = innermost(events, calls, parent, inside)
    evaluation = trace.call_tree.nearest(np.flatnonzero(events.forward != NONE))
    backward = follow(forward, follow(events.forward, evaluation))
    backward[_is_gradient_exchange(trace)] = NONE
    return ModuleCalls(calls, len(lightning) > 0, Forest(parent), forward, backward)


def _is_gradient_exchange(trace: TraceData) -> Mask:
    """DDP sends a bucket of many modules' gradients from the hook of whichever comes last."""
    events, tree = trace.events, trace.call_tree
    operators = events.of_kind(Kind.OPERATOR)
    hooks = events.named(operators, "AccumulateGrad$")
    sends = np.append(
        events.named(operators, "^c10d::|^record_param_comms$"), events.of_kind(Kind.COLLECTIVE)
    )
    is_exchange: Mask = (tree.nearest(hooks) != NONE) & (tree.nearest(sends) != NONE)
    return is_exchange


def module_name(event_name: str) -> str:
    return event_name.removeprefix(MODULE_PREFIX).removeprefix(LIGHTNING_PREFIX)
