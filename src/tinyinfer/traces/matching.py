"""Finds the same call of a collective in each worker's trace.

Calls match only if they agree in process group, sequence number, size and time. Of matched calls, the
shortest is that of the worker who came last and waited for nobody.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from tinyinfer.traces.collectives import Collective, Series
from tinyinfer.traces.events import NONE, Ints

_MIN_CALLS_FOR_OFFSET = 3
# A clock is shifted only if that matches this many times as many calls, and this share of all calls.
_MIN_OFFSET_GAIN, _MIN_OFFSET_SHARE = 1.5, 0.9
_LATE_SHARE = 0.1  # of a call's longest wait; a worker that waits no more came about as late as the last


@dataclass
class Rank:
    series: dict[Collective, Series]
    step_names: list[str]
    rank: int | None
    clock: int
    """What to add to its times to compare them with the others'."""


@dataclass(frozen=True)
class _Calls:
    """Some of a series, on the common clock."""

    series: Series
    chosen: Ints
    clock: int

    @property
    def start(self) -> Ints:
        return self.series.start[self.chosen] + self.clock

    @property
    def end(self) -> Ints:
        return self.series.end[self.chosen] + self.clock


def match(ranks: list[Rank]) -> None:
    """Sets the transfer and waiting times of each series."""
    origin = min((rank.clock for rank in ranks), default=0)
    holders: defaultdict[Collective, list[Rank]] = defaultdict(list)
    for rank in ranks:
        rank.clock -= origin
        shared = [key for key in rank.series if holders[key] and key.operation not in ("send", "recv")]
        if shared:
            _correct_clock(rank, holders[max(shared, key=lambda key: len(rank.series[key].events))][0])
        for key in rank.series:
            holders[key].append(rank)

    for key, members in holders.items():
        # A batch of sends and receives does not say with whom, which leaves no doubt only between two.
        is_exchange = key.operation == "sendrecv" and len(members) > 2
        if len(members) > 1 and not is_exchange and key.operation not in ("send", "recv"):
            for parts in _alike(key, members):
                _split_transfer_and_wait(parts, _same_calls(parts))
    _match_sends(ranks)


def _alike(key: Collective, members: list[Rank]) -> list[list[_Calls]]:
    """For each size that all members have, each member's calls of that size."""
    series = [member.series[key] for member in members]
    # The ranks of an all-to-all may send different amounts. Sequence numbers then tell the calls apart.
    is_uneven = key.operation == "alltoall" and all(np.all(one.sequence != NONE) for one in series)
    by_size = [_grouped(one, one.size * (not is_uneven)) for one in series]
    return [
        [
            _Calls(one, own[size], member.clock)
            for one, own, member in zip(series, by_size, members, strict=True)
        ]
        for size in by_size[0]
        if all(size in own for own in by_size)
    ]


def _grouped(series: Series, keys: Ints) -> dict[int, Ints]:
    timed = np.flatnonzero(series.is_timed)
    order = timed[np.argsort(keys[timed], kind="stable")]
    values, firsts = np.unique(keys[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, firsts)[1:], strict=True))


def _same_calls(parts: list[_Calls]) -> Ints:
    """A row for each part and a column for each call that all have: its index in that part."""
    first = parts[0]
    table = np.array([np.arange(len(first.chosen)), *(_counterparts(first, other) for other in parts[1:])])
    table = table[:, np.all(table != NONE, axis=0)]
    # Nobody can be done before everybody has begun.
    begun = np.max([part.start[row] for part, row in zip(parts, table, strict=True)], axis=0)
    done = np.min([part.end[row] for part, row in zip(parts, table, strict=True)], axis=0)
    same: Ints = table[:, begun <= done]
    return same


def _counterparts(ours: _Calls, theirs: _Calls) -> Ints:
    """For each of ours, the index of the same call among theirs."""
    own_numbers, numbers = (part.series.sequence[part.chosen] for part in (ours, theirs))

    def checked(found: Ints) -> Ints:
        overlaps = (ours.start <= theirs.end[found]) & (theirs.start[found] <= ours.end)
        agrees = (own_numbers == numbers[found]) | (own_numbers == NONE) | (numbers[found] == NONE)
        return np.where(overlaps & agrees, found, NONE)

    if len(ours.chosen) == len(theirs.chosen) and NONE not in (in_order := checked(np.arange(len(numbers)))):
        return in_order
    return _mutually_nearest(ours.end, theirs.end, checked(_nearest(theirs.end, ours.end)))


def _nearest(times: Ints, wanted: Ints) -> Ints:
    order = np.argsort(times, kind="stable")
    after = np.searchsorted(times[order], wanted).clip(max=len(times) - 1)
    before, after = order[(after - 1).clip(0)], order[after]
    nearest: Ints = np.where(wanted - times[before] <= np.abs(times[after] - wanted), before, after)
    return nearest


def _mutually_nearest(ours: Ints, theirs: Ints, found: Ints) -> Ints:
    return np.where(_nearest(ours, theirs)[found] == np.arange(len(ours)), found, NONE)


def _split_transfer_and_wait(parts: list[_Calls], table: Ints) -> None:
    lengths = np.array([(part.end - part.start)[row] for part, row in zip(parts, table, strict=True)])
    transfer = lengths.min(axis=0)
    waits = lengths - transfer
    # The late workers share the blame.
    is_late = waits <= _LATE_SHARE * waits.max(axis=0)
    blame = waits.sum(axis=0) // is_late.sum(axis=0)
    for part, row, late in zip(parts, table, is_late, strict=True):
        own = part.chosen[row]
        part.series.transfer[own] = transfer
        part.series.caused_wait[own] = blame * late
        part.series.longest_wait[own] = waits.max(axis=0) * late


def _correct_clock(rank: Rank, reference: Rank) -> None:
    """Hosts' clocks differ. Shifts this one if whole series overlap then, and far fewer calls do now."""
    offsets, as_they_stand, shifted = [], 0, 0
    shared = [key for key in rank.series if key in reference.series and key.operation not in ("send", "recv")]
    for key in shared:
        ours, theirs = rank.series[key], reference.series[key]
        steps = [[one.step_names[i] for i in one.series[key].step if i != NONE] for one in (rank, reference)]
        is_same = np.array_equal(ours.size, theirs.size) and np.array_equal(ours.sequence, theirs.sequence)
        if is_same and steps[0] == steps[1]:
            offsets.append((theirs.end + reference.clock - ours.end - rank.clock)[ours.is_timed])
    if sum(map(len, offsets)) < _MIN_CALLS_FOR_OFFSET:
        return
    offset = int(np.median(np.concatenate(offsets)))
    for key in shared:
        for fixed, own in _alike(key, [reference, rank]):
            as_they_stand += _same_calls([fixed, own]).shape[1]
            shifted += _same_calls([fixed, replace(own, clock=own.clock + offset)]).shape[1]
    if shifted > _MIN_OFFSET_GAIN * as_they_stand and shifted >= _MIN_OFFSET_SHARE * sum(map(len, offsets)):
        rank.clock += offset


def _match_sends(ranks: list[Rank]) -> None:
    """A send goes with the receive that ends with it; on its channel, if the trace names one."""
    sides: defaultdict[object, dict[str, list[tuple[int, _Calls]]]] = defaultdict(lambda: defaultdict(list))
    for number, rank in enumerate(ranks):
        for key, series in rank.series.items():
            if key.operation not in ("send", "recv"):
                continue
            for size, of_size in _grouped(series, series.size).items():
                for peer in np.unique(series.peer[of_size]).tolist():
                    calls = _Calls(series, of_size[series.peer[of_size] == peer], rank.clock)
                    sides[key.group, size, _channel(key, rank.rank, peer)][key.operation].append(
                        (number, calls)
                    )
    for side in sides.values():
        if len(side) == 2:
            _pair(side["send"], side["recv"])


def _channel(key: Collective, rank: int | None, peer: int) -> tuple[int, int] | None:
    """The sender's and the receiver's rank in the group."""
    members = re.findall(r"\d+", key.group.partition("[")[2])
    if named := re.search(r"(\d{1,9})(?:->|<-)(\d{1,9})", key.name):
        own, peer = map(int, named.groups())
    elif peer != NONE and str(rank) in members:
        own = members.index(str(rank))
    else:
        return None
    return (own, peer) if key.operation == "send" else (peer, own)


def _pair(sends: list[tuple[int, _Calls]], receives: list[tuple[int, _Calls]]) -> None:
    ends, parts, places = [], [], []
    for side in (sends, receives):
        ends.append(np.concatenate([calls.end for _, calls in side]))
        parts.append(np.repeat(np.arange(len(side)), [len(calls.chosen) for _, calls in side]))
        places.append(np.concatenate([np.arange(len(calls.chosen)) for _, calls in side]))
    found = _mutually_nearest(ends[0], ends[1], _nearest(ends[1], ends[0]))
    # Calls that end at the very same time cannot be told apart.
    for side_ends, index in zip(ends, (np.arange(len(found)), found), strict=True):
        _, inverse, counts = np.unique(side_ends, return_inverse=True, return_counts=True)
        found = np.where(counts[inverse[index]] == 1, found, NONE)
    (sent,) = np.nonzero(found != NONE)
    couples = np.array([parts[0][sent], parts[1][found[sent]]])
    for couple in np.unique(couples, axis=1).T:
        (sender, send), (receiver, receive) = sends[couple[0]], receives[couple[1]]
        own = sent[np.all(couple == couples.T, axis=1)]
        ours, theirs = places[0][own], places[1][found[own]]
        overlaps = (send.start[ours] <= receive.end[theirs]) & (receive.start[theirs] <= send.end[ours])
        if sender != receiver:
            _split_transfer_and_wait([send, receive], np.array([ours[overlaps], theirs[overlaps]]))
