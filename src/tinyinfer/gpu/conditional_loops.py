"""Runs a loop that ends on a condition. The host queues several turns at a time, and reads the condition only
between such rounds. The turns after the last find the loop's gate closed, and do nothing."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tinyinfer.errors import too_many_turns
from tinyinfer.gpu import activity
from tinyinfer.gpu.buffers import DeviceBuffer
from tinyinfer.gpu.copying import Bytes
from tinyinfer.gpu.device import Device
from tinyinfer.gpu.driver import Launch
from tinyinfer.gpu.readback import Part
from tinyinfer.gpu.turns import RunOrder, turn_table
from tinyinfer.plan import TURN_BYTES, Exit

_MIN_ROUND_LAUNCHES = 48  # reading the condition takes about as long as these
_MAX_ROUND_LAUNCHES = 384  # this bounds the launches that are wasted after the last turn

Watched: TypeAlias = tuple[Part, Callable[[Bytes], object]]  # the status, and what finds a fault in it


class ConditionalLoop(NamedTuple):
    """A loop of a plan, with its count worked out for one set of input sizes."""

    exit: Exit
    trips: int
    size: int  # the launches of a turn
    round_of: Callable[[int], tuple[RunOrder, list[int]]]  # so many turns, and where their submits start

    def run(
        self,
        device: Device,
        launches: Sequence[Launch],
        buffers: Mapping[int, DeviceBuffer],
        status: Watched | None,
        max_trips: int,
    ) -> None:
        """A fault ends it too, since the condition may then never be met."""
        watched = [(buffers[self.exit.condition].handle, 1), *(status[:1] if status else ())]
        readback, done, size = device.transfers.readback([], watched), 0, self.size
        while done < self.trips:
            wanted = min(max(done * size // 2, _MIN_ROUND_LAUNCHES), _MAX_ROUND_LAUNCHES)
            # A profile would show the turns after the last as work.
            turns = 1 if activity.detail_wanted(device.gpu) else max(wanted // size, 1)
            turns = min(turns, self.trips - done, max_trips - done)
            if self.exit.table is not None:
                device.transfers.write(
                    buffers[self.exit.table], turn_table(turns * TURN_BYTES, done), often=False
                )
            order, starts = self.round_of(turns)
            for start, end in itertools.pairwise([*starts, turns * size]):
                copies = readback.copies if end == turns * size else ()
                encoded = device.encode(order.launches(launches, slice(start, end)), copies)
                if start:
                    device.sync()
                device.dispatch(encoded)
            done += turns
            condition, *words = device.transfers.read(readback)
            if not condition[0] or (status and status[1](words[0])):
                return
            if done == max_trips < self.trips:
                raise too_many_turns(self.exit.node, "Loop", max_trips)
