"""Who makes the other workers wait, in which steps, and doing what."""

from collections.abc import Mapping

import msgspec
import numpy as np

from tinyinfer.traces.events import NONE, Ints
from tinyinfer.traces.forest import sum_into
from tinyinfer.traces.host_activity import dominant_activity
from tinyinfer.traces.intervals import Intervals
from tinyinfer.traces.kernel_names import short_name
from tinyinfer.traces.kinds import DEVICE_WORK
from tinyinfer.traces.matching import Rank
from tinyinfer.traces.table import Table, in_us, percent
from tinyinfer.traces.trace_data import TraceData

_EXPLAINED_FROM_PERCENT = 10  # each explanation reads a trace again
_DELAYS_TO_EXPLAIN = 50
_MAIN_STEPS_SHARE = 0.8  # of the waiting that a worker causes


class StragglerRow(msgspec.Struct, frozen=True):
    worker: str
    rank: int | None
    caused_wait_us: float
    """How long the others waited, all together, in the calls to which it came last."""
    percent: float
    """Of all waiting."""
    own_wait_us: float
    late_calls: int
    matched_calls: int
    steps: tuple[str, ...]
    """Those with most of the waiting that it caused, the worst first."""
    doing: str
    """Its chief kernel, frame or range while the others waited. Only if it causes a tenth or more."""


def stragglers(ranks: Mapping[str, Rank], traces: Mapping[str, TraceData]) -> Table[StragglerRow]:
    total = sum(int(one.caused_wait.sum()) for rank in ranks.values() for one in rank.series.values())
    rows = []
    for worker, rank in ranks.items():
        caused, step, start, end, transfer, longest = (
            np.concatenate([np.empty(0, np.int64), *(getattr(one, name) for one in rank.series.values())])
            for name in ("caused_wait", "step", "start", "end", "transfer", "longest_wait")
        )
        share, doing = percent(caused.sum(), total), ""
        if share >= _EXPLAINED_FROM_PERCENT:
            worst = np.argsort(-longest, kind="stable")[:_DELAYS_TO_EXPLAIN]
            doing = _doing(traces[worker], Intervals.union((start - longest)[worst], start[worst]))
        rows.append(
            StragglerRow(
                worker,
                rank.rank,
                caused_wait_us=int(caused.sum()) / 1000,
                percent=share,
                own_wait_us=int((end - start - transfer)[transfer != NONE].sum()) / 1000,
                late_calls=int(np.count_nonzero(caused)),
                matched_calls=int(np.count_nonzero(transfer != NONE)),
                steps=tuple(rank.step_names[index] for index in _main_steps(step, caused)),
                doing=doing,
            )
        )
    return Table(StragglerRow, rows).sorted_by(lambda row: -row.caused_wait_us)


def caused_by_step(rank: Rank) -> dict[str, float]:
    sums = np.zeros(len(rank.step_names), np.int64)
    for one in rank.series.values():
        sums += sum_into(len(sums), one.step, one.caused_wait)
    return dict(zip(rank.step_names, in_us(sums), strict=True))


def _main_steps(step: Ints, caused: Ints) -> Ints:
    sums = np.bincount(step[step != NONE], caused[step != NONE])
    order = np.argsort(-sums, kind="stable")
    before = np.cumsum(sums[order]) - sums[order]
    main: Ints = order[before < _MAIN_STEPS_SHARE * sums.sum()]
    return main


def _doing(trace: TraceData, delays: Intervals) -> str:
    """The device's chief work if it was busy for half of the delays, and otherwise the host's."""
    events = trace.events
    work = np.flatnonzero(events.is_kind(*DEVICE_WORK) & ~trace.is_communication)
    if 2 * (Intervals.of(events, work) & delays).length > delays.length:
        times = np.bincount(events.name[work], delays.covered(events.start[work], events.end[work]))
        return short_name(events.names[int(times.argmax())])
    return dominant_activity(trace, None, delays, np.full(len(delays.start), NONE), delays.end - delays.start)
