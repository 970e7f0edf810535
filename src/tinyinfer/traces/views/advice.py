"""What to fix first. Each piece of advice has a cause in the trace, and the time that this cause takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

import msgspec
import numpy as np

from tinyinfer.traces.events import NONE, Args, Ints, Mask
from tinyinfer.traces.forest import follow
from tinyinfer.traces.host_activity import dominant_activity
from tinyinfer.traces.intervals import Intervals
from tinyinfer.traces.kernel_names import short_name
from tinyinfer.traces.kinds import BLOCKING_CALL, GRAPH_LAUNCH, Kind
from tinyinfer.traces.table import percent
from tinyinfer.traces.trace_data import TraceData
from tinyinfer.traces.views.idle import Idleness
from tinyinfer.traces.views.memory import memory_devices
from tinyinfer.traces.views.steadiness import Steadiness, steadiness

Topic: TypeAlias = Literal[
    "outliers", "compilation", "profiler", "stacks", "dataloader", "communication", "nccl", "data_parallel",
    "launch", "launch_compiled", "launch_beside_graphs", "host", "host_unnamed", "sync", "pageable",
    "tensor_cores", "memory",
]  # fmt: skip

_IDLE = "GPU {device} is idle for {stake}"
_LAUNCHES = _IDLE + " in {count} short gaps, as the host launches kernels more slowly than they run."
_TEXTS: dict[Topic, str] = {
    "outliers": "Some steps take far longer than their like, by {stake}: {evidence}. Look at those on their "
    "own; the other advice leaves them out.",
    "compilation": "Compiling and loading kernels takes {stake}, chiefly in {evidence}. Warm up before "
    "profiling; if it recurs, look for shapes that change.",
    "profiler": "The profiler's own work holds the GPU up for {stake}, chiefly in {evidence}. A run "
    "without the profiler does not pay this.",
    "stacks": "The profiler recorded {count} Python calls, which slows the host, so part of the wait of "
    "{stake} for launches is its own. Measure again without with_stack.",
    "dataloader": "Waiting for data takes {stake}, in {evidence}. Give the DataLoader more workers "
    "(num_workers), or make each item cheaper to load.",
    "communication": "Communication that no computation hides takes {stake}, chiefly in {evidence}. One "
    "trace cannot tell transfer from waiting for a slower rank: compare the ranks first (--view stragglers).",
    "nccl": 'These GPUs exchange gradients through the host, in {evidence}, for {stake}. Use backend="nccl".',
    "data_parallel": "DataParallel drives all GPUs from one process, and GPU {device} is idle for {stake}. "
    "Use DistributedDataParallel.",
    "launch": _LAUNCHES + " Try torch.compile or CUDA graphs.",
    "launch_compiled": _LAUNCHES + ' The model is compiled already; mode="reduce-overhead" replays it as a '
    "graph.",
    "launch_beside_graphs": _LAUNCHES + " These kernels are outside the replayed graphs; capture them too.",
    "host": _IDLE + " in long gaps, chiefly while the host is in {evidence}. Speed that up, or let it "
    "overlap the GPU's work.",
    "host_unnamed": _IDLE + " in long gaps, while the host runs code that the trace does not name. Mark that "
    "code with ranges, or record Python frames, to see what it is.",
    "sync": _IDLE + " after the host has waited for it, chiefly in {evidence}. Read results back less often.",
    "pageable": _IDLE + " during {evidence}. Pin that memory (pin_memory=True), and copy with "
    "non_blocking=True.",
    "tensor_cores": "Float32 products that are not seen to use tensor cores take {stake} on GPU {device}, "
    "chiefly in {evidence}. Try mixed precision (torch.autocast).",
    "memory": "Memory use on GPU {device} peaks at {share}. A snapshot of the allocator shows what holds it "
    "(--view snapshot).",
}  # fmt: skip

_MIN_SHARE = 0.1  # of a step
_MIN_SHARE_IF_EASY_TO_FIX = 0.05
_LONG_GAP_NS = 1_000_000  # no launch takes this long, so the host was doing something else
_MIN_SHORT_GAPS = 4  # in a step; fewer are no pattern
_LONG_GAP_SHARE = 0.25  # of the median step
_MAX_IDLE_SHARE = 0.5  # of a step; on a GPU that idles more, faster kernels would only wait longer
_MAX_NAMED_STEPS = 5
_TENSOR_CORE_CAPABILITY = (7, 0)  # Volta
_GAPS_TO_NAME = 50
_FULL_MEMORY_PERCENT = 90
_COMPILED = r"^(Torch-Compiled Region|CompiledFunction|## Call CompiledFxGraph|triton_(per|poi|red|tem)_)"
_FLOAT32_KERNEL = r"sgemm|scudnn|f32f32_f32f32_f32"


class Advice(msgspec.Struct, frozen=True):
    """`text` is English. The other fields are enough to say the same in another language."""

    topic: Topic
    text: str
    percent: float | None = None
    """The share of `time_us` in the steps that it is about; for memory, how full it gets."""
    device: int | None = None
    time_us: float | None = None
    """What is at stake, summed over the steady steps; for outliers, compilation and profiler, over all."""
    evidence: str = ""
    """The steps, range, frame or kernel that the trace shows."""
    count: int | None = None


def advice(trace: TraceData, idleness: dict[int, Idleness]) -> list[Advice]:
    """The most time at stake first."""
    if not trace.steps.names:
        return []
    adviser = _Adviser(trace, steadiness(trace))
    found = [*adviser.on_unsteady_time(idleness), *adviser.on_communication(), *adviser.on_memory()]
    for device, one in idleness.items():
        found += [*adviser.on_idle_time(device, one), *adviser.on_precision(device, one)]
    if not idleness:
        found += adviser.on_loading(None, Intervals.of(trace.events, trace.events.of_kind(Kind.LOADER)))
    found.sort(key=lambda one: -(one.time_us or 0))
    # Devices that share a fault need not each be told of it.
    worst = {one.topic: one for one in reversed(found)}
    return [one for one in found if worst[one.topic] is one]


@dataclass(frozen=True)
class _Adviser:
    trace: TraceData
    steady: Steadiness

    def on_unsteady_time(self, idleness: dict[int, Idleness]) -> Iterator[Advice]:
        events, steps, steady = self.trace.events, self.trace.steps, self.steady
        whole, everywhere = int((steps.end - steps.start).sum()), Intervals.union(steps.start, steps.end)
        if len(slow := np.flatnonzero(steady.excess)):
            names = [steps.names[index] for index in slow[np.argsort(-steady.excess[slow], kind="stable")]]
            rest = names[_MAX_NAMED_STEPS:]
            shown = ", ".join(names[:_MAX_NAMED_STEPS]) + (f", +{len(rest)}" if rest else "")
            yield _advice_on("outliers", int(steady.excess.sum()), whole, evidence=shown, count=len(slow))
        # Behind a full queue, neither costs anything.
        stalled = next((one.gaps for one in idleness.values()), everywhere) & everywhere
        causes: dict[Topic, Ints] = {"compilation": steady.compiling, "profiler": steady.overhead}
        for topic, ranges in causes.items():
            cost = Intervals.of(events, ranges) & stalled
            if cost.length > _MIN_SHARE_IF_EASY_TO_FIX * whole:
                yield _advice_on(topic, cost.length, whole, evidence=self._dominant(ranges, cost))

    def on_communication(self) -> Iterator[Advice]:
        trace, events = self.trace, self.trace.events
        is_kernel = events.is_kind(Kind.KERNEL)
        computing = is_kernel & ~trace.is_communication if is_kernel.any() else events.is_kind(Kind.OPERATOR)
        carriers = np.flatnonzero(trace.is_communication)
        exposed = Intervals.of(events, carriers) - Intervals.of(events, np.flatnonzero(computing))
        if not self._is_significant(exposed):
            return
        dominant = short_name(self._dominant(carriers, exposed & self.steady.time))
        on_gpus = trace.work_by_device and "DistributedDataParallel.forward" in events.names
        could = on_gpus and dominant.startswith("gloo:all_reduce") and trace.metadata.backend != "nccl"
        yield self._over_steady_steps("nccl" if could else "communication", exposed, evidence=dominant)

    def on_loading(self, device: int | None, waiting: Intervals) -> Iterator[Advice]:
        if self._is_significant(waiting, _MIN_SHARE_IF_EASY_TO_FIX):
            dominant = self._dominant(self.trace.events.of_kind(Kind.LOADER), waiting & self.steady.time)
            yield self._over_steady_steps("dataloader", waiting, device, dominant)

    def on_idle_time(self, device: int, idleness: Idleness) -> Iterator[Advice]:
        trace, events = self.trace, self.trace.events
        # These have advice of their own.
        explained = np.concatenate(
            [self.steady.compiling, self.steady.overhead, np.flatnonzero(trace.is_communication)]
        )
        launch, sync, copy = (
            idleness.causes[cause] - Intervals.of(events, explained) for cause in ("launch", "sync", "copy")
        )
        yield from self.on_loading(device, idleness.causes["dataloader"])
        if (
            "DataParallel.forward" in events.names
            and len(trace.work_by_device) > 1
            and self._is_significant(launch)
        ):
            yield self._over_steady_steps("data_parallel", launch, device)
            return

        pageable = events.named(trace.work_by_device[device], r"HtoD \(Pageable")
        if self._is_significant(copying := copy & Intervals.of(events, pageable)):
            yield self._over_steady_steps("pageable", copying, device, self._dominant(pageable, copying))

        # A wait is to blame for the launches that must follow it, but not for long work on the host.
        gaps, steps = idleness.gaps, trace.steps
        on_host = launch | sync
        on_host_ns = on_host.covered(gaps.start, gaps.end)
        is_long = on_host_ns >= _LONG_GAP_NS
        is_long |= (idleness.shares("sync") == 0) & (
            on_host_ns >= _LONG_GAP_SHARE * np.median(steps.end - steps.start)
        )
        if self._is_significant(stalls := on_host & gaps[is_long]):
            place = self._place(device, idleness, is_long, stalls)
            yield self._over_steady_steps("host" if place else "host_unnamed", stalls, device, place)
        if self._is_significant(drained := sync - gaps[is_long]):
            yield self._over_steady_steps("sync", drained, device, self._dominant_wait(device, drained))
        if not trace.metadata.is_tinyinfer:
            yield from self._on_launches(device, idleness, launch, ~is_long)

    def _on_launches(
        self, device: int, idleness: Idleness, launch: Intervals, is_short: Mask
    ) -> Iterator[Advice]:
        events, gaps = self.trace.events, idleness.gaps
        replays = events.named(
            self.trace.of_driving_process(device, events.of_kind(Kind.RUNTIME)), GRAPH_LAUNCH
        )
        is_short = is_short & ~np.isin(follow(events.parent, idleness.next_kernel), replays)
        starved = launch & gaps[is_short]
        count = int(np.count_nonzero((starved & self.steady.time).covered(gaps.start, gaps.end)))
        if not self._is_significant(starved) or count < _MIN_SHORT_GAPS * self.steady.is_steady.sum():
            return
        topic: Topic = "launch"
        if len(self.trace.among_selected(replays)):
            topic = "launch_beside_graphs"
        elif (starved & self._in_compiled_code(idleness)).length > _MIN_SHARE * starved.length:
            topic = "launch_compiled"
        yield self._over_steady_steps(topic, starved, device, count=count)
        if (frames := len(events.of_kind(Kind.FRAME))) > count:
            yield self._over_steady_steps("stacks", starved, device, count=frames)

    def _in_compiled_code(self, idleness: Idleness) -> Intervals:
        """An eager model may call a few compiled functions, so it matters when they run."""
        events = self.trace.events
        ranges = events.named(events.of_kind(Kind.OPERATOR, Kind.ANNOTATION), _COMPILED)
        kernels = events.named(events.of_kind(Kind.KERNEL), _COMPILED)
        return Intervals.of(events, ranges) | idleness.gaps[np.isin(idleness.next_kernel, kernels)]

    def on_precision(self, device: int, idleness: Idleness) -> Iterator[Advice]:
        trace, events = self.trace, self.trace.events
        has_cores = (trace.metadata.device(device).compute_capability or (0, 0)) >= _TENSOR_CORE_CAPABILITY
        if not has_cores or self._is_significant(idleness.gaps, _MAX_IDLE_SHARE):
            return
        work = trace.work_by_device[device]
        kernels = work[(events.kind[work] == Kind.KERNEL) & (trace.owner[work] != NONE)]
        kernels = kernels[trace.is_eligible[trace.owner[kernels]] & ~trace.uses_tensor_cores[kernels]]
        types, index = events.distinct(trace.owner[kernels], _first_input_type)
        is_float32 = np.array([name == "float" for name in types], bool)[index]
        kernels = np.union1d(kernels[is_float32], events.named(kernels, _FLOAT32_KERNEL))
        if self._is_significant(running := Intervals.of(events, kernels)):
            yield self._over_steady_steps(
                "tensor_cores", running, device, short_name(self._dominant(kernels, running))
            )

    def on_memory(self) -> Iterator[Advice]:
        for memory in memory_devices(self.trace):
            share = percent(memory.peak_allocated_bytes, memory.total_bytes or 0)
            if share > _FULL_MEMORY_PERCENT:
                text = _TEXTS["memory"].format(device=memory.id, share=f"{share:.1f}%")
                yield Advice("memory", text, share, memory.id)

    def _is_significant(self, cost: Intervals, share: float = _MIN_SHARE) -> bool:
        """Whether it takes this share of the steady steps, and of at least half of them."""
        steps, is_steady = self.trace.steps, self.steady.is_steady
        start, end = steps.start[is_steady], self.steady.end[is_steady]
        excess = cost.covered(start, end) - share * (end - start)
        return bool(excess.sum() > 0 and np.mean(excess > 0) >= 0.5)

    def _over_steady_steps(
        self,
        topic: Topic,
        cost: Intervals,
        device: int | None = None,
        evidence: str = "",
        count: int | None = None,
    ) -> Advice:
        return _advice_on(
            topic, (cost & self.steady.time).length, self.steady.time.length, device, evidence, count
        )

    def _dominant(self, candidates: Ints, cost: Intervals) -> str:
        """The name whose events cover the most of `cost`."""
        events = self.trace.events
        times = cost.covered(events.start[candidates], events.end[candidates])
        return events.names[int(np.bincount(events.name[candidates], times).argmax())]

    def _dominant_wait(self, device: int, drained: Intervals) -> str:
        """The operator, or else the call, whose waits the most idle time follows."""
        trace, events = self.trace, self.trace.events
        calls = trace.of_driving_process(device, events.of_kind(Kind.RUNTIME))
        waits = events.in_time_order(events.named(calls, BLOCKING_CALL))
        last = waits[(np.searchsorted(events.start[waits], drained.end) - 1).clip(0)]
        owner = events.owner[last]
        blamed = np.where((owner != NONE) & (events.kind[owner] == Kind.OPERATOR), owner, last)
        return events.names[int(np.bincount(events.name[blamed], drained.end - drained.start).argmax())]

    def _place(self, device: int, idleness: Idleness, chosen: Mask, cost: Intervals) -> str:
        """Where the host was for most of the longest of the chosen gaps."""
        times = (cost & self.steady.time).covered(idleness.gaps.start, idleness.gaps.end) * chosen
        longest = np.argsort(-times, kind="stable")[: min(_GAPS_TO_NAME, int(np.count_nonzero(times)))]
        gaps, next_kernel = idleness.gaps[longest], idleness.next_kernel[longest]
        return dominant_activity(self.trace, device, gaps, next_kernel, times[longest])


def _advice_on(
    topic: Topic,
    time: int,
    whole: int,
    device: int | None = None,
    evidence: str = "",
    count: int | None = None,
) -> Advice:
    share = percent(time, whole)
    shown = f"{time / 1e6:,.1f} ms" if time >= 1e6 else f"{time / 1e3:,.0f} us"
    stake = f"{shown} ({share:.1f}%)"
    text = _TEXTS[topic].format(stake=stake, device=device, evidence=evidence, count=f"{count or 0:,}")
    return Advice(topic, text, share, device, time / 1000, evidence, count)


def _first_input_type(args: Args) -> str:
    types = args.get("Input type")
    return str(types[0]) if isinstance(types, list) and types else ""
