"""A trace's events, and the facts about them that several views need. Each is worked out on first use."""

import re
from functools import cached_property

import numpy as np

from tinyinfer.traces import kernel_names
from tinyinfer.traces.events import NONE, Events, Ints, Mask, Track
from tinyinfer.traces.forest import Forest, follow, sum_into
from tinyinfer.traces.kinds import CALLS, DEVICE_WORK, Kind
from tinyinfer.traces.memory_history import MemoryHistory, memory_histories
from tinyinfer.traces.metadata import Metadata
from tinyinfer.traces.steps import Steps, find_steps

# The operators that tensor cores can speed up, with their backward forms.
_ELIGIBLE = (
    r"^aten::_?(\w*conv(olution|_|[123]d)\w*|(add|b|addb|badd|scaled_|int_|grouped_)?mm_?|(add)?mv_?|addr_?"
    r"|(chain_)?matmul|linalg_multi_dot|(bi)?linear|einsum|prelu|\w*(rnn|lstm|gru)\w*|\w*_attention\w*)$"
    r"|^(Cudnn|Miopen)?(Convolution\w*|Rnn|Addmm|Addbmm|Baddbmm|Bmm|Mm|Addmv|Mv|Addr|Prelu)Backward\d*$"
)


class TraceData:
    """Arrays here are columns, with an entry for every event, unless they say otherwise."""

    def __init__(self, events: Events, metadata: Metadata) -> None:
        self.events, self.metadata = events, metadata
        self.selected: Mask | None = None
        """The events that tables count, if not all. Who changes this sets `steps` to match."""

    def chosen(self, *kinds: Kind) -> Ints:
        """The selected events of these kinds."""
        return self.among_selected(self.events.of_kind(*kinds))

    def among_selected(self, events: Ints) -> Ints:
        return events if self.selected is None else events[self.selected[events]]

    def is_selected(self, events: Ints) -> Mask:
        """Not a column: an entry for each of `events`."""
        return np.ones(len(events), bool) if self.selected is None else self.selected[events]

    @cached_property
    def steps(self) -> Steps:
        return find_steps(self.events)

    @cached_property
    def call_tree(self) -> Forest:
        return Forest(np.where(self.events.is_kind(*CALLS), self.events.parent, NONE))

    @cached_property
    def is_repeat(self) -> Mask:
        """An operator that is the only child of one with its name is the same call, passed on."""
        events, parent = self.events, self.call_tree.parent
        only_child = sum_into(len(events), parent, np.ones(len(events), np.int64))[parent] == 1
        alike = (events.name[parent] == events.name) & (events.kind[parent] == events.kind)
        is_repeat: Mask = (events.kind == Kind.OPERATOR) & (parent != NONE) & only_child & alike
        return is_repeat

    @cached_property
    def owner(self) -> Ints:
        """`Events.owner`, with repeats replaced by the call that they repeat."""
        return follow(self.call_tree.nearest(np.flatnonzero(~self.is_repeat)), self.events.owner)

    @cached_property
    def is_replayed(self) -> Mask:
        return self.events.is_replayed()

    @property
    def host_total(self) -> Ints:
        return np.where(self.is_replayed, 0, self.events.end - self.events.start)

    @cached_property
    def launcher(self) -> Ints:
        """Of device work, its launch; in a replayed graph, the operator that was captured, if it is known."""
        events = self.events
        is_known: Mask = (events.owner != NONE) & self.is_replayed[events.owner]
        return np.where(is_known, events.owner, events.parent)

    @cached_property
    def host_self(self) -> Ints:
        events = self.events
        calls = np.flatnonzero(events.is_kind(*CALLS) & ~self.is_repeat)
        parents = follow(self.call_tree.nearest(calls), events.parent[calls])
        total = self.host_total
        children = sum_into(len(events), parents, total[calls])
        own: Ints = np.maximum(total - children, 0)  # children that straddle can overlap
        return own

    @cached_property
    def device_self(self) -> Ints:
        return self.time_owned(self.events.of_kind(*DEVICE_WORK))

    @cached_property
    def device_total(self) -> Ints:
        return self.call_tree.totals(self.device_self)

    @cached_property
    def launched(self) -> Ints:
        """Of a `launcher`, the time of its device work."""
        work = self.events.of_kind(*DEVICE_WORK)
        return sum_into(len(self.events), self.launcher[work], self.events.duration(work))

    @cached_property
    def launched_total(self) -> Ints:
        """The time of the device work launched during a call, whichever range it is charged to.

        A named range also has what other threads launch meanwhile, as the autograd threads do for
        `backward()`; but not the work of the main thread, or of one that has such ranges itself.
        """
        events, totals = self.events, self.call_tree.totals(self.launched)
        work = events.of_kind(*DEVICE_WORK)
        launched = sum_into(len(events), events.parent[work], events.duration(work))
        launches = events.in_time_order(np.flatnonzero(launched))
        ranges = events.timed(Kind.STEP, Kind.ANNOTATION, Kind.OPTIMIZER)
        launchers = np.setdiff1d(events.track[launches], events.track[events.of_kind(Kind.STEP)])
        for track in launchers.tolist():
            own = launches[events.track[launches] == track]
            held = ranges[events.process_of(ranges) == events.process_of(own[:1])]
            held = held[~np.isin(events.name[held], events.name[held[events.track[held] == track]])]
            before = np.append(0, np.cumsum(launched[own]))
            first, last = (np.searchsorted(events.start[own], at[held]) for at in (events.start, events.end))
            totals[held] += before[last] - before[first]
        return totals

    def time_owned(self, work: Ints) -> Ints:
        """The time of `work`, each charged to its owner."""
        return sum_into(len(self.events), self.owner[work], self.events.duration(work))

    @cached_property
    def uses_tensor_cores(self) -> Mask:
        """As the kernel says, or else as its name suggests."""
        kernels = self.events.of_kind(Kind.KERNEL)
        stated = self.events.numbers(kernels, "matrix units")
        guessed = self.events.name_passes(kernels, kernel_names.uses_tensor_cores)
        return self._marking(kernels[np.where(np.isnan(stated), guessed, stated > 0)])

    @cached_property
    def may_use_tensor_cores(self) -> Mask:
        """Kernels of which the trace does not tell."""
        kernels = self.events.of_kind(Kind.KERNEL)
        unstated = np.isnan(self.events.numbers(kernels, "matrix units")) & (not self.metadata.is_tinyinfer)
        untold = self.events.name_passes(kernels, lambda name: kernel_names.uses_tensor_cores(name) is None)
        return self._marking(kernels[unstated & untold])

    @cached_property
    def is_eligible(self) -> Mask:
        """Whether a range, or one inside it, is of a kind that tensor cores serve, or did use them."""
        owners = self.owner[self.uses_tensor_cores]
        listed = self.events.named(self.events.of_kind(Kind.OPERATOR), _ELIGIBLE)
        return self.call_tree.totals(self._marking(np.append(listed, owners[owners != NONE]))) > 0

    @cached_property
    def collective(self) -> Ints:
        """Of a kernel, the collective range in which it was launched."""
        events = self.events
        kernels = events.of_kind(Kind.KERNEL)
        nearest = self.call_tree.nearest(events.of_kind(Kind.COLLECTIVE))
        by_owner, by_time = follow(nearest, events.owner[kernels]), follow(nearest, events.parent[kernels])
        collective = np.full(len(events), NONE, np.int32)
        collective[kernels] = np.where(by_owner != NONE, by_owner, by_time)
        return collective

    @cached_property
    def is_communication(self) -> Mask:
        """Collective ranges, the kernels launched in them, and kernels that are named as communication."""
        kernels = self.events.of_kind(Kind.KERNEL)
        named = self._marking(kernels[self.events.name_passes(kernels, kernel_names.is_communication)])
        is_communication: Mask = named | (self.collective != NONE) | self.events.is_kind(Kind.COLLECTIVE)
        return is_communication

    @cached_property
    def work_by_device(self) -> dict[int, Ints]:
        """Not a column: the kernels, copies and memsets of each device that has any."""
        work = self.events.of_kind(*DEVICE_WORK)
        device = _device_numbers(self.events.tracks)[self.events.track[work]]
        return {index: work[device == index] for index in np.unique(device).tolist()}

    @cached_property
    def memory_histories(self) -> dict[tuple[str, int | None], MemoryHistory]:
        """Not a column, and of the whole trace."""
        return memory_histories(self.events)

    def of_driving_process(self, device: int, host_events: Ints) -> Ints:
        """Those of the process that launches the device's work, which matters where ranks are merged."""
        launches = self.events.parent[self.work_by_device[device]]
        processes = np.unique(self.events.process_of(launches[launches != NONE]))
        return host_events[np.isin(self.events.process_of(host_events), processes) | (not len(processes))]

    def _marking(self, chosen: Ints) -> Mask:
        mask = np.zeros(len(self.events), bool)
        mask[chosen] = True
        return mask


def _device_numbers(tracks: list[Track]) -> Ints:
    """Of each track. A device has the number that ends its pid, unless merged ranks repeat the numbers."""
    pids = sorted({track.process for track in tracks if track.on_device}, key=lambda pid: (len(pid), pid))
    numbers = [int(found[0]) if (found := re.search(r"\d{1,9}$", pid)) else 0 for pid in pids]
    number_of = dict(zip(pids, numbers if len(set(numbers)) == len(pids) else range(len(pids)), strict=True))
    return np.array([number_of.get(track.process, 0) for track in tracks], np.int64)
