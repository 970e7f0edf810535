"""Adds up a profile's kernels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tinyinfer.gpu.driver import Work
from tinyinfer.measurement.profiler.recording import KernelRun


@dataclass(frozen=True)
class KernelTotal:
    """The calls of one kernel for the same nodes, at one size."""

    kernel: str
    variant: str
    module: str
    nodes: tuple[str, ...]
    calls: int
    total_us: float
    mean_us: float
    percent: float
    flops_per_second: float | None
    bytes_per_second: float | None


def kernel_totals(runs: Sequence[KernelRun]) -> list[KernelTotal]:
    """The slowest first."""
    times: dict[tuple[Work, str], list[int]] = defaultdict(list)
    for run in runs:
        times[run.work, run.module].append(run.end - run.start)
    overall, totals = sum(map(sum, times.values())), []
    for (work, module), each in times.items():
        calls, total = len(each), sum(each)
        rates = (1e9 * n * calls / total if n and total else None for n in (work.flops, work.bytes))
        figures = (calls, total / 1000, total / 1000 / calls, 100 * total / (overall or 1))
        totals.append(KernelTotal(work.kernel, work.variant, module, work.nodes, *figures, *rates))
    return sorted(totals, key=lambda row: -row.total_us)


def as_text(totals: Sequence[KernelTotal], limit: int | None) -> str:
    def rate(value: float | None) -> str:
        return "-" if value is None else f"{value / 1e9:,.1f}"

    cells = [("Kernel", "Module or node", "Calls", "Total us", "Mean us", "Share", "GFLOP/s", "GB/s")]
    for row in totals[:limit]:
        # A model's names may hold control characters.
        place = repr(row.module or "".join(row.nodes[:1]))[1:-1]
        times = (f"{row.calls:,}", f"{row.total_us:,.1f}", f"{row.mean_us:,.1f}", f"{row.percent:.1f}%")
        cells.append((row.kernel, place, *times, rate(row.flops_per_second), rate(row.bytes_per_second)))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    template = "  ".join(f"{{:{'<' if column < 2 else '>'}{width}}}" for column, width in enumerate(widths))
    calls, milliseconds = sum(row.calls for row in totals), sum(row.total_us for row in totals) / 1000
    footer = f"{calls:,} dispatches, {milliseconds:,.3f} ms on the GPU" if calls else "No kernel was timed"
    if hidden := len(totals) + 1 - len(cells):
        footer += f"; {hidden:,} more rows"
    return "\n".join([*(template.format(*row) for row in cells), footer])
