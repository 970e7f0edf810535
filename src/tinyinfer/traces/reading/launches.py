"""Finds the launch of each kernel and copy. In a file of merged ranks, each process has the same ids."""

import re
from collections import Counter

import numpy as np

from tinyinfer.traces.events import NONE, Events, Ints
from tinyinfer.traces.forest import follow, look_up

_SAMPLED_EVENTS = 1000  # of a device's work, to tell which process drives it


def find_launches(events: Events, runtime: Ints, work: Ints) -> tuple[Ints, list[str]]:
    """For each of `work`, one of `runtime`; and warnings."""
    ids, process = events.correlation, events.process_of(runtime)
    first_with_id = look_up(ids[runtime], process, ids[runtime])
    clashes = (first_with_id != process) & np.isin(ids[runtime], ids[work]) & (first_with_id != NONE)
    if not clashes.any():
        return look_up(ids[runtime], runtime, ids[work]), []

    hosts = [runtime[process == number] for number in np.unique(process)]
    hosts = [calls[np.argsort(ids[calls], kind="stable")] for calls in hosts]
    device = events.process_of(work)
    places = [np.flatnonzero(device == number) for number in np.unique(device)]
    candidates = [_likeliest_hosts(events, hosts, work[own]) for own in places]
    launches, taken = np.full(len(work), NONE), Counter[int]()
    # Where the evidence ties, devices and processes pair in the file's order.
    for own, likeliest in sorted(zip(places, candidates, strict=True), key=lambda pair: len(pair[1])):
        host = min(likeliest, key=taken.__getitem__)
        taken[host] += 1
        launches[own] = look_up(ids[hosts[host]], hosts[host], ids[work[own]])
    is_shared = len(np.unique(launches[launches != NONE])) < np.count_nonzero(launches != NONE)
    if is_shared and len(places) <= len(np.unique(process[clashes])):
        return launches, ["merged processes share ids and a device, so kernels may have wrong operators"]
    return launches, []


def _likeliest_hosts(events: Events, hosts: list[Ints], work: Ints) -> list[int]:
    """Those with the device's label, such as `[TP01]`; then those whose calls fit the most of its work."""
    sample, label = work[:: len(work) // _SAMPLED_EVENTS + 1], _label(events, work[0])
    scores = []
    for calls in hosts:
        place = np.searchsorted(events.correlation[calls], events.correlation[sample])
        launch = calls[place.clip(max=len(calls) - 1)]
        launch = np.where(events.correlation[launch] == events.correlation[sample], launch, NONE)
        same_operator = follow(events.external_id, launch) == events.external_id[sample]
        in_order = events.start[launch] <= events.start[sample]
        fits = [np.count_nonzero((launch != NONE) & test) for test in (True, same_operator, in_order)]
        scores.append((bool(label) and _label(events, calls[0]) == label, *fits))
    best = max(scores)
    return [host for host, score in enumerate(scores) if score == best]


def _label(events: Events, event: int) -> str:
    return re.sub(r"\d+$", "", events.tracks[events.track[event]].process)
