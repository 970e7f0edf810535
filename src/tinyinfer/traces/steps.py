"""Which ranges are steps, and where each starts and ends once its device work is counted."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.traces.events import NONE, Events, Ints, Mask
from tinyinfer.traces.forest import follow, nest
from tinyinfer.traces.intervals import Intervals
from tinyinfer.traces.kinds import ANNOTATIONS, DEVICE_WORK, HOST_RANGES, PYTHON_FRAMES, STEP_PREFIX, Kind

_MIN_COMPLETE_STEP_SHARE = 0.8  # of the device events of the step before
# The range around one pass of the model in vLLM, in SGLang, and in ONNX Runtime.
_ENGINE_STEP = r"^execute_(\d+_)?(context|new)_\d|^step\[[A-Z_]+[ \]]|^model_run$"
_DECODE_STEP = r"(execute_(\d+_)?context_0\(\w*\)_generation_|step\[DECODE bs=)(?P<batch>\d{1,9})"


@dataclass(frozen=True)
class Steps:
    names: list[str]
    start: Ints
    end: Ints
    host_start: Ints
    host_end: Ints
    """Those of the range itself, whatever its device work."""
    markers: Ints
    """Each step's range. Empty if the trace has none and counts as one step."""
    left_out: list[str]
    """Trailing steps whose device work the trace does not hold, or holds in part."""
    is_run: bool = True
    """Whether the time between the steps belongs to them too."""

    @property
    def window(self) -> tuple[int, int]:
        return (int(self.start[0]), int(self.end.max())) if self.names else (0, 0)

    @property
    def extent(self) -> Intervals:
        """The time that a device's figures are about."""
        start, end = np.array(self.window)[:, None] if self.is_run else (self.start, self.end)
        return Intervals.union(start, end)

    def holding(self, events: Events, chosen: Ints) -> Ints:
        """The index of the step in which each event started; for device work, in which it was launched."""
        if not len(self.markers):
            return np.zeros(len(chosen), np.int64)
        times = launch_times(events, chosen)
        return _step_around(self.host_start, self.host_end, times, times + 1)

    def only(self, positions: Ints) -> "Steps":
        times = {name: getattr(self, name)[positions] for name in ("start", "end", "host_start", "host_end")}
        return replace(
            self,
            names=[self.names[position] for position in positions],
            markers=self.markers[positions] if len(self.markers) else self.markers,
            is_run=self.is_run and bool(np.all(np.diff(positions) == 1)),
            **times,
        )


def launch_times(events: Events, chosen: Ints) -> Ints:
    """Each event's start; for device work that of its launch, or `NONE` if the trace has others' only."""
    is_work = events.is_kind(*DEVICE_WORK)
    if np.any(events.parent[is_work] != NONE):
        chosen = np.where(is_work[chosen], events.parent[chosen], chosen)
    return follow(events.start, chosen)


def matches_glob(glob: str) -> Callable[[str], bool]:
    """Names such as `step[DECODE bs=1]` are full of brackets, so those stand for themselves."""
    return lambda name: fnmatchcase(name, glob.replace("[", "[[]"))


def ranges_named(events: Events, glob: str) -> Ints:
    """The outermost host ranges or Python frames whose name is `glob`, or matches it."""
    hosts = events.timed(*HOST_RANGES, *PYTHON_FRAMES)
    found = hosts[events.name_passes(hosts, matches_glob(glob))]
    if not len(found):
        counts = np.bincount(events.name[events.timed(*ANNOTATIONS)])
        names = [events.names[code] for code in np.argsort(-counts, kind="stable") if counts[code]]
        shown = list(dict.fromkeys(re.sub(r"#\d+$", "#*", name) for name in names))[:6]
        raise InputError(f"no range matches {glob!r}; the trace has {', '.join(shown) or 'no named range'}")
    outermost: Ints = found[nest(events, found)[found] == NONE]
    return outermost


def find_steps(events: Events, ranges: Ints | None = None) -> Steps:
    """With `ranges` as the steps, or else those that the profiler or a serving engine marked."""
    markers = _marked_steps(events) if ranges is None else ranges
    work = events.of_kind(*DEVICE_WORK)
    if len(markers):
        markers = _one_after_another(events, markers)
        names = _distinct([events.name_of(marker).removeprefix(STEP_PREFIX) for marker in markers])
        host_start, host_end = events.start[markers], events.end[markers]
    elif len(extent := _what_spans_the_trace(events)):
        names = ["0"]
        host_start, host_end = events.start[extent].min(keepdims=True), events.end[extent].max(keepdims=True)
    else:
        return Steps([], markers, markers, markers, markers, markers, [])

    launches = events.parent[work]
    launched = follow(events.start, launches), follow(events.end, launches)
    step_of_work = _step_around(host_start, host_end, *launched)
    counts = np.bincount(step_of_work[step_of_work != NONE], minlength=len(names))
    start, end, kept = host_start, host_end, len(names)
    if counts.any():
        start, end = _stretched_over(events, work, step_of_work, start, end)
        kept = int(np.flatnonzero(counts)[-1]) + 1
        if kept > 1 and counts[kept - 1] < _MIN_COMPLETE_STEP_SHARE * counts[kept - 2]:
            kept -= len(set(kinds_of_steps(events, markers[kept - 2 : kept]))) == 1
    return Steps(names, start, end, host_start, host_end, markers, names[kept:]).only(np.arange(kept))


def kinds_of_steps(events: Events, markers: Ints) -> Ints:
    """A number that steps share if they should take about as long, as a prefill and a decode need not."""
    names = [events.name_of(marker) for marker in markers]
    counters = [re.fullmatch(r"(\D*)(\d{1,18})(\D*)", name) for name in names]
    if all(counters) and np.all(np.diff([int(found[2]) for found in counters if found]) == 1):
        names = [found[1] + found[3] for found in counters if found]
    codes = np.unique([_decode_class(name) or name for name in names], return_inverse=True)[1]
    return np.where(events.kind[markers] == Kind.STEP, NONE, codes)


def _decode_class(name: str) -> str | None:
    """An engine's names change with the batch and the context. Batches within a factor of two are alike."""
    found = re.match(_DECODE_STEP, name)
    return found and f"decode {int(found['batch']).bit_length()}"


def _marked_steps(events: Events) -> Ints:
    own = events.timed(Kind.STEP)
    if len(np.unique(events.name[own])) > 1:
        return own
    of_engine = events.named(events.timed(Kind.ANNOTATION), _ENGINE_STEP)
    return of_engine if len(of_engine) > len(own) else own


def _one_after_another(events: Events, markers: Ints) -> Ints:
    """Of one process, since a merged trace has each step once for each; and none that lies inside another."""
    process = events.process_of(markers)
    markers = events.in_time_order(markers[process == np.bincount(process).argmax()])
    reach = np.maximum.accumulate(events.end[markers])
    advances: Mask = np.append(True, events.end[markers[1:]] > reach[:-1])
    return markers[advances]


def _what_spans_the_trace(events: Events) -> Ints:
    host = events.timed(*HOST_RANGES)
    return host if len(host) else events.timed(*Kind)


def _step_around(step_start: Ints, step_end: Ints, start: Ints, end: Ints) -> Ints:
    step = np.searchsorted(step_start, start, side="right") - 1
    return np.where(end <= step_end[step], step, NONE)


def _stretched_over(events: Events, work: Ints, step: Ints, start: Ints, end: Ints) -> tuple[Ints, Ints]:
    """A step lasts until its device work is done, and starts no earlier than the work before it has ended."""
    inside = step != NONE
    end = end.copy()
    np.maximum.at(end, step[inside], events.end[work[inside]])
    end = np.maximum.accumulate(end)

    first_work = np.full(len(start), np.iinfo(np.int64).max)
    np.minimum.at(first_work, step[inside], events.start[work[inside]])
    first_work[first_work > end] = 0
    outside = work[~inside]
    # Work without a launch was queued before the trace began, and so holds up the first step only.
    ends = np.sort(np.append(0, events.end[outside[events.parent[outside] != NONE]]))
    backlog = ends[np.searchsorted(ends, first_work, side="right") - 1]
    backlog[0] = events.end[outside][events.end[outside] <= first_work[0]].max(initial=0)
    return np.maximum.reduce([start, backlog, np.append(0, end[:-1])]), end


def _distinct(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct
