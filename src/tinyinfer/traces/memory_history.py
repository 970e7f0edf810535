"""Each device's allocations and releases, in order of time."""

from dataclasses import dataclass

import numpy as np

from tinyinfer.traces.events import NONE, Args, Events, Ints, as_count
from tinyinfer.traces.kinds import Kind

# By their numbers in c10::DeviceType.
_DEVICE_TYPES = {0: "CPU", 1: "GPU", 6: "GPU", 9: "XLA", 10: "Vulkan", 11: "Metal", 12: "XPU", 13: "MPS"}
_DEVICE_TYPES |= {14: "Meta", 15: "HPU", 18: "IPU", 19: "MTIA", 20: "PrivateUse"}


@dataclass(frozen=True)
class MemoryHistory:
    """One device's memory events, in order of time."""

    events: Ints
    time: Ints
    change: Ints
    address: Ints
    stated_total: Ints
    reserved: Ints

    @property
    def is_relative(self) -> bool:
        return bool(np.all(self.stated_total == NONE))

    @property
    def allocated(self) -> Ints:
        return np.cumsum(self.change) if self.is_relative else self.stated_total

    @property
    def blocks(self) -> tuple[Ints, Ints]:
        """Each block's first entry, and that of its release or NONE."""
        by_address = np.argsort(self.address, kind="stable")
        earlier, later = by_address[:-1], by_address[1:]
        same_block = (self.address[earlier] == self.address[later]) & (self.address[earlier] != NONE)
        pairs = same_block & (self.change[earlier] > 0) & (self.change[later] < 0)
        release = np.where(self.change < 0, np.arange(len(self.events)), NONE)
        release[earlier[pairs]] = later[pairs]
        is_first = self.change != 0
        is_first[later[pairs]] = False
        return np.flatnonzero(is_first), release[is_first]


def memory_histories(events: Events) -> dict[tuple[str, int | None], MemoryHistory]:
    """By the device's name and index; accelerators first."""
    memory = events.of_kind(Kind.MEMORY)
    devices, device = events.distinct(memory, device_of)
    by_time = np.argsort(events.start[memory], kind="stable")
    columns = (events.memory_bytes, events.memory_address, events.memory_allocated, events.memory_reserved)
    histories = {}
    for key in sorted(devices, key=lambda key: (key[1] is None, key[1] or 0, key[0])):
        own = by_time[device[by_time] == devices.index(key)]
        process = events.process_of(memory[own])
        for number in (numbers := np.unique(process)):  # merged ranks each have their allocator
            part = own[process == number]
            pid = events.tracks[events.track[memory[part[0]]]].process
            name = f"{key[0]} of {pid}" if len(numbers) > 1 else key[0]
            times = events.start[memory[part]]
            change, address, total, reserved = (column[part] for column in columns)
            history = MemoryHistory(memory[part], times, change, address, total, reserved)
            histories[name, key[1]] = history
    return histories


def device_of(args: Args) -> tuple[str, int | None]:
    number, index = as_count(args.get("Device Type")) or 0, as_count(args.get("Device Id")) or 0
    family = _DEVICE_TYPES.get(number, f"Type{number}:")
    return ("CPU", None) if family == "CPU" else (f"{family}{index}", index)
