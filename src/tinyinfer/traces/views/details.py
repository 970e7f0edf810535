"""Everything about one event, and totals over any choice of them."""

import msgspec
import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.traces.events import NONE, Args, Ints, Track
from tinyinfer.traces.kernel_names import instances, short_name
from tinyinfer.traces.kinds import CALLS, DEVICE_WORK, Kind
from tinyinfer.traces.table import Groups, Table
from tinyinfer.traces.trace_data import TraceData
from tinyinfer.traces.views.kernels import Launch


class EventDetails(msgspec.Struct, frozen=True):
    """Links are other events' indices."""

    event: int
    name: str
    short_name: str
    kind: str
    category: str
    track: Track
    start_us: float
    duration_us: float
    host_self_us: float | None
    device_total_us: float | None
    args: Args
    parent: int | None
    """Of a call, the call that holds it. Of device work, its launch."""
    owner: int | None
    launched: list[int]
    forward: int | None
    backward: list[int]
    launch: Launch | None
    wgsl: str | None


class TotalRow(msgspec.Struct, frozen=True):
    name: str
    kind: str
    calls: int
    total_us: float
    short_name: str = ""
    instance: str = ""
    """As in `KernelRow`. Only a kernel's short name differs from its name."""


def details(trace: TraceData, event: int) -> EventDetails:
    events, shaders = trace.events, trace.metadata.shaders
    if not 0 <= event < len(events):
        raise InputError(f"there is no event {event}; the trace has {len(events):,}")
    kind, name = Kind(events.kind[event]), events.name_of(event)
    args = events.args_of(event)
    launch = Launch.parse(args) if kind == Kind.KERNEL else None
    shader = launch.shader if launch else None
    links = (int(column[event]) for column in (events.parent, trace.owner, events.forward))
    parent, owner, forward = (None if link == NONE else link for link in links)
    children = np.flatnonzero((events.parent if kind == Kind.RUNTIME else trace.owner) == event)
    return EventDetails(
        event,
        name,
        short_name(name) if launch else name,
        kind.name.lower(),
        events.categories[events.category[event]],
        events.tracks[events.track[event]],
        start_us=int(events.start[event]) / 1000,
        duration_us=int(events.end[event] - events.start[event]) / 1000,
        host_self_us=int(trace.host_self[event]) / 1000 if kind in CALLS else None,
        device_total_us=int(trace.launched_total[event]) / 1000 if kind in CALLS else None,
        args=args,
        parent=parent,
        owner=owner,
        launched=children[np.isin(events.kind[children], DEVICE_WORK)].tolist(),
        forward=forward,
        backward=np.flatnonzero(events.forward == event).tolist(),
        launch=launch,
        wgsl=shaders[shader] if shader is not None and shader < len(shaders) else None,
    )


def totals(trace: TraceData, chosen: Ints, within: tuple[int, int] | None) -> Table[TotalRow]:
    events = trace.events
    start, end = (
        times[chosen].clip(*within) if within else times[chosen] for times in (events.start, events.end)
    )
    groups = Groups(chosen, events.name[chosen] * len(Kind) + events.kind[chosen])
    firsts = groups.first(chosen)
    names, labels = list(map(events.name_of, firsts)), _kernel_labels(trace)
    shown = [labels.get(name, (name, "")) for name in names]
    return groups.table(
        TotalRow,
        name=names,
        short_name=[short for short, _ in shown],
        instance=[instance for _, instance in shown],
        kind=[Kind(events.kind[event]).name.lower() for event in firsts],
        calls=groups.counts.tolist(),
        total_us=groups.sum_us(end - start),
    ).sorted_by(lambda row: (-row.total_us, row.name))


def search(trace: TraceData, text: str) -> Ints:
    events, words, labels = trace.events, text.casefold().split(), _kernel_labels(trace)

    def has_words(name: str) -> bool:
        forms = " ".join((name, *labels.get(name, ()))).casefold()
        return all(word in forms for word in words)

    return events.in_time_order(np.flatnonzero(events.name_passes(np.arange(len(events)), has_words)))


def _kernel_labels(trace: TraceData) -> dict[str, tuple[str, str]]:
    """The short name and the instance of each kernel's name."""
    events = trace.events
    names = [
        events.names[code] for code in np.flatnonzero(np.bincount(events.name[events.of_kind(Kind.KERNEL)]))
    ]
    instance_of = instances(names)
    return {name: (short_name(name), instance_of.get(name, "")) for name in names}
