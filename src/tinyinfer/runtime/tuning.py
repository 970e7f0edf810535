"""Times kernel variants on the device at hand.

Round n runs the whole model with the nth variant at every site. So each kernel is timed with the caches as
the one before it leaves them, and one round's pipelines compile together. A GPU's clock drifts threefold
with its load, so each round takes turns with the default plan, and only their ratio counts.
"""

from __future__ import annotations

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tinyinfer.gpu import Device
from tinyinfer.gpu.driver import Launch
from tinyinfer.kernels import Choose, Variant
from tinyinfer.plan import Plan
from tinyinfer.runtime.winners import Winners
from tinyinfer.storage import progress_bar

_MAX_VARIANTS = 10  # at a site; they come with the likely fastest first
_REPEATS = 5
_MARGIN = 0.98  # a gain smaller than this may be noise, so the default stays

# Compiles a plan with these choices, runs it once, and gives its launches.
Trial = Callable[[Choose], tuple[Plan, list[Launch]]]


@dataclass(frozen=True)
class Finding:
    """What tuning found at one site. The times are for all of the site's kernels in one run."""

    kernel: str
    node: str
    default: str
    default_us: float
    best: str
    best_us: float


def tune(device: Device, trial: Trial, winners: Winners, again: bool = False) -> list[Finding]:
    """Give each site a winner; with `again`, also those that have one. Call it with the device locked."""
    offered: dict[str, Sequence[Variant]] = {}
    round = 0

    def choose(site: str, variants: Sequence[Variant]) -> int:
        if len(variants) > 1 and (again or winners.position(site, variants) is None):
            offered[site] = variants[:_MAX_VARIANTS]
            return round % len(offered[site])
        return winners.choose(site, variants)

    default = trial(choose)
    rounds = max(map(len, offered.values()), default=0)
    if not rounds:
        return []
    default_seconds: dict[str, float] = defaultdict(lambda: math.inf)
    ratios: dict[str, list[float]] = {site: [1.0] for site in offered}
    with progress_bar("Tuning", rounds - 1, of_bytes=False) as advance:
        for round in range(1, rounds):
            before, after = _time_sites(device, [default, trial(choose)])
            for site in (site for site, variants in offered.items() if round < len(variants)):
                ratios[site].append(after[site] / before[site])
                default_seconds[site] = min(default_seconds[site], before[site])
            advance(1)

    findings: dict[str, Finding] = {}
    for dispatch in default[0].dispatches:
        if (site := dispatch.site) in offered and site not in findings:
            best, default_us = int(np.argmin([_MARGIN, *ratios[site][1:]])), default_seconds[site] * 1e6
            node, names = next(iter(dispatch.nodes), ""), [str(variant) for variant in offered[site]]
            findings[site] = Finding(
                dispatch.kernel, node, names[0], default_us, names[best], default_us * ratios[site][best]
            )
    winners.add({site: finding.best for site, finding in findings.items()})
    return list(findings.values())


def _time_sites(device: Device, trials: Sequence[tuple[Plan, list[Launch]]]) -> list[dict[str, float]]:
    """For each plan, the seconds at each site."""
    owners, passes = [], []
    for number, (plan, launches) in enumerate(trials):
        # A variant's kernels are timed together, so that the cost of timing is the same for all variants.
        pairs = zip(plan.dispatches, launches, strict=True)
        for site, run in itertools.groupby(pairs, lambda pair: pair[0].site):
            owners.append((number, site))
            passes.append([launch for _, launch in run])
    seconds = time_passes(device, passes * _REPEATS)
    medians = np.median(np.reshape(seconds, (_REPEATS, -1)), 0)
    # Not from zero, which a coarse clock may read and a ratio cannot divide by.
    totals: list[dict[str, float]] = [defaultdict(lambda: 1e-9) for _ in trials]
    for (number, site), spent in zip(owners, medians.tolist(), strict=True):
        totals[number][site] += spent
    return totals


def time_passes(device: Device, passes: Sequence[Sequence[Launch]]) -> list[float]:
    """The seconds that each takes, by the GPU's clock if it has one."""
    return device.time_passes(passes) or _time_on_host(device, passes)


def _time_on_host(device: Device, passes: Sequence[Sequence[Launch]]) -> list[float]:
    """Each pass is repeated, since one is too short beside the cost of waiting for it."""
    seconds = []
    for launches in passes:
        commands = device.driver.encode([*launches] * _REPEATS)
        start = time.perf_counter()
        device.submit(commands, len(launches) * _REPEATS)
        device.driver.wait()
        seconds.append((time.perf_counter() - start) / _REPEATS)
    return seconds
