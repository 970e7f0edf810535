"""Time by module, from Python frames, from Lightning's ranges, or from the paths on tinyinfer's kernels."""

from collections import defaultdict
from dataclasses import dataclass, field

import msgspec
import numpy as np

from tinyinfer.traces.events import NONE, Events, Ints, as_text
from tinyinfer.traces.forest import follow, nest, sum_into
from tinyinfer.traces.kinds import Kind
from tinyinfer.traces.module_calls import ModuleCalls, find_module_calls, module_name
from tinyinfer.traces.table import Groups, Table
from tinyinfer.traces.trace_data import TraceData

NO_MODULE = "(no module)"
_MAX_PATH_DEPTH = 64

Path = tuple[str, ...]


class ModuleRow(msgspec.Struct, frozen=True):
    """Rows come in the tree's order: each module, then those inside it."""

    name: str
    path: Path
    """From the root down to this module. Without its last part, it is the parent's."""
    occurrences: int
    operators: int
    host_self_us: float
    host_total_us: float
    device_self_us: float
    device_total_us: float
    backward_host_us: float
    backward_device_us: float


@dataclass
class _Module:
    name: str
    first_start: int
    figures: dict[str, float] = field(default_factory=lambda: defaultdict(float))


def modules(trace: TraceData) -> Table[ModuleRow]:
    found = find_module_calls(trace)
    if len(found.calls):
        return _from_calls(trace, found)
    return _from_kernels(trace) if trace.metadata.is_tinyinfer else Table(ModuleRow, [])


def _from_calls(trace: TraceData, found: ModuleCalls) -> Table[ModuleRow]:
    events, calls, size = trace.events, found.calls, len(trace.events)
    inside = events.of_kind(Kind.OPERATOR, Kind.COLLECTIVE, Kind.RUNTIME)
    nodes = np.sort(np.append(calls, inside))
    parent = nest(events, nodes)
    operators = inside[events.kind[inside] != Kind.RUNTIME]
    evaluations = np.flatnonzero(events.forward != NONE)
    host, device_self = trace.host_total, sum_into(size, found.forward, trace.launched)
    columns = {
        "host_self_us": (host - sum_into(size, parent[nodes], host[nodes])).clip(0),
        "host_total_us": host,
        "device_self_us": device_self,
        "device_total_us": found.tree.totals(device_self),
        "backward_host_us": found.tree.totals(
            sum_into(size, found.backward[evaluations], events.duration(evaluations))
        ),
        "backward_device_us": found.tree.totals(sum_into(size, found.backward, trace.launched)),
    }
    calls = events.in_time_order(trace.among_selected(calls))
    groups = Groups(calls, (events.name if found.is_lightning else found.tree.paths(events.name))[calls])
    sums = {name: groups.sum_us(column[calls]) for name, column in columns.items()}
    sums["occurrences"] = groups.counts.tolist()
    sums["operators"] = groups.sum(sum_into(size, parent[operators], np.ones_like(operators))[calls]).tolist()

    firsts = groups.first(calls)
    names = [module_name(events.name_of(call)) for call in firsts]
    paths = (
        _dotted_paths(names) if found.is_lightning else [_call_path(events, found, call) for call in firsts]
    )
    tree = {
        path: _Module(names[index], int(events.start[firsts[index]]), {key: sums[key][index] for key in sums})
        for index, path in enumerate(paths)
    }
    return _table(tree, calls, paths, groups.index)


def _call_path(events: Events, found: ModuleCalls, call: int) -> Path:
    names = []
    while call != NONE:
        names.append(module_name(events.name_of(call)))
        call = found.tree.parent[call]
    return tuple(reversed(names))


def _dotted_paths(names: list[str]) -> list[Path]:
    """Of names like `torch.nn.Linear: encoder.0`. A container that is never called has no row to hold it."""
    by_dotted = {name.partition(": ")[2]: name for name in names}
    paths = []
    for name in names:
        parts = name.partition(": ")[2].split(".")[: _MAX_PATH_DEPTH + 1]
        ancestors = (".".join(parts[:length]) for length in range(len(parts)) if parts != [""])
        paths.append((*(by_dotted[dotted] for dotted in ancestors if dotted in by_dotted), name))
    return paths


def _from_kernels(trace: TraceData) -> Table[ModuleRow]:
    """An operator's host time is shared evenly among its kernels."""
    events = trace.events
    kernels = events.in_time_order(trace.chosen(Kind.KERNEL))
    places, place = events.distinct(
        kernels, lambda args: (as_text(args.get("module")), as_text(args.get("nodes")))
    )
    if not any(module for module, _ in places):
        return Table(ModuleRow, [])
    owner = trace.owner[kernels]
    owner = np.where(events.kind[owner] == Kind.OPERATOR, owner, NONE)
    siblings = np.maximum(sum_into(len(events), owner, np.ones_like(owner))[owner], 1)
    host_ns = follow(events.end - events.start, owner).clip(0) / siblings
    groups = Groups(kernels, place, events.name[kernels])
    host, device = groups.sum(host_ns) / 1000, groups.sum_us(events.duration(kernels))
    operators = groups.sum((owner != NONE) / siblings)

    paths = [
        tuple((places[index][0] or NO_MODULE).split(".", _MAX_PATH_DEPTH)) for index in groups.first(place)
    ]
    tree: dict[Path, _Module] = {}
    for index, (path, start) in enumerate(zip(paths, groups.first(events.start[kernels]), strict=True)):
        for length in range(1, len(path) + 1):
            module = tree.setdefault(path[:length], _Module(path[length - 1], start))
            module.first_start, figures = min(module.first_start, start), module.figures
            # A dispatch runs once for each call of its module.
            figures["occurrences"] = max(figures["occurrences"], groups.counts[index])
            figures["host_total_us"] += host[index]
            figures["device_total_us"] += device[index]
        figures["operators"] += operators[index]
        figures["host_self_us"] += host[index]
        figures["device_self_us"] += device[index]
    return _table(tree, kernels, paths, groups.index)


def _table(
    tree: dict[Path, _Module], events: Ints, paths: list[Path], path_of_event: Ints
) -> Table[ModuleRow]:
    def place_in_tree(path: Path) -> list[tuple[int, Path]]:
        prefixes = (path[:length] for length in range(1, len(path) + 1))
        return [(tree[prefix].first_start, prefix) for prefix in prefixes if prefix in tree]

    row_of = {path: row for row, path in enumerate(sorted(tree, key=place_in_tree))}
    rows = []
    for path in row_of:
        occurrences, operators, *times = (
            float(tree[path].figures.get(key, 0)) for key in ModuleRow.__struct_fields__[2:]
        )
        rows.append(ModuleRow(tree[path].name, path, round(occurrences), round(operators), *times))
    return Table(ModuleRow, rows, events, np.array([row_of[path] for path in paths], np.int64)[path_of_event])
