"""The statistics of repeated runs. All times are in milliseconds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tinyinfer.ir.types import Array

_MIN_STEADY_RUNS = 50
_DRIFT = 1.1
_BEYOND_CHANCE = 3.7  # standard deviations; steady runs get this far about once in a thousand
_RESAMPLES = 1000


@dataclass(frozen=True)
class Latency:
    runs: int
    mean: float
    median: float
    std_dev: float  # of the sample; 0 for a single run
    min: float
    max: float
    p95: float
    p99: float
    samples: tuple[float, ...] = field(repr=False)

    def __str__(self) -> str:
        return (
            f"{self.mean:.3f} ± {self.std_dev:.3f} ms, median {self.median:.3f}, "
            f"P95 {self.p95:.3f}, P99 {self.p99:.3f}, {self.runs} run{'s' * (self.runs != 1)}"
        )


@dataclass(frozen=True)
class BenchmarkResult(Latency):
    """The time on the host's clock, from the call until the GPU is done."""

    gpu: Latency | None  # of the kernels alone; None if there were none, or the device cannot time them
    peak_bytes: int  # of GPU memory

    def __str__(self) -> str:
        lines = [f"Time:   {super().__str__()}"]
        lines += [f"GPU:    {self.gpu}"] if self.gpu else []
        return "\n".join([*lines, f"Memory: {self.peak_bytes / 2**20:,.1f} MiB of GPU memory at the peak"])


class Speedup(NamedTuple):
    """The baseline's median over a candidate's, and the 95% confidence interval of that."""

    ratio: float
    low: float
    high: float

    def __str__(self) -> str:
        verdict = "" if self.low > 1 or self.high < 1 else ", no clear difference"
        return f"{self.ratio:.2f}x (95% interval {self.low:.2f} to {self.high:.2f}{verdict})"


@dataclass(frozen=True)
class Comparison:
    results: Mapping[str, BenchmarkResult]  # the first is the baseline
    speedups: Mapping[str, Speedup]  # of each of the others

    def __str__(self) -> str:
        baseline, width = next(iter(self.results)), max(len(str(name)) for name in self.results)
        lines = [f"{name!s:<{width}}  {Latency.__str__(result)}" for name, result in self.results.items()]
        lines += [f"Speed-up of {name} over {baseline}: {speedup}" for name, speedup in self.speedups.items()]
        return "\n".join(lines)


def latency_of(samples: Sequence[float]) -> Latency:
    median, p95, p99 = np.percentile(samples, (50, 95, 99)).tolist()
    mean, std_dev = float(np.mean(samples)), float(np.std(samples, ddof=1)) if len(samples) > 1 else 0.0
    return Latency(len(samples), mean, median, std_dev, min(samples), max(samples), p95, p99, tuple(samples))


def speedup_of(baseline: Sequence[float], candidate: Sequence[float]) -> Speedup:
    """Resamples whole rounds, so that load which slowed both alike does not widen the interval."""
    rounds, random = np.array([baseline, candidate]), np.random.default_rng(0)
    resampled = (rounds[:, random.integers(len(baseline), size=len(baseline))] for _ in range(_RESAMPLES))
    medians = np.array([np.median(some, axis=1) for some in resampled])
    low, high = np.percentile(medians[:, 0] / medians[:, 1], (2.5, 97.5)).tolist()
    return Speedup(float(np.median(baseline) / np.median(candidate)), low, high)


def doubts_about(samples: Sequence[float], of: str = "runs") -> list[str]:
    """Reasons not to trust these times."""
    doubts = []
    if len(samples) < _MIN_STEADY_RUNS:
        doubts.append(
            f"{len(samples)} {of} are too few for steady statistics; use at least {_MIN_STEADY_RUNS}"
        )
    if len(samples) >= 3:
        thirds = np.array_split(samples, 3)
        fast, _, slow = sorted(thirds, key=lambda third: float(np.median(third)))
        if np.median(slow) > _DRIFT * np.median(fast) and _rank_score(fast, slow) > _BEYOND_CHANCE:
            medians = ", then ".join(f"{np.median(third):.3f}" for third in thirds)
            doubts.append(
                f"the times drift: the median of each third of the {of} is {medians} ms. "
                "Suspect throttling, other load, or too short a warm-up"
            )
    return doubts


def _rank_score(fast: Array, slow: Array) -> float:
    """Mann and Whitney's test: how far the count of pairs in which `slow` is slower lies above chance."""
    pairs, slower = len(fast) * len(slow), np.searchsorted(np.sort(fast), slow).sum()
    return float((slower - pairs / 2) / np.sqrt(pairs * (len(fast) + len(slow) + 1) / 12))
