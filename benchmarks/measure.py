"""Times one contender on one case, and checks its output."""

import statistics
import time

import numpy as np

from benchmarks.contenders import Contender, Inference
from benchmarks.models import Workload
from benchmarks.results import Timing, finite

# An idle GPU's clock sinks, and takes a while under load to rise again.
COLD_WARMUP_SECONDS, WARMUP_SECONDS = 1.0, 0.15
MIN_RUNS, SECONDS_PER_CASE = 7, 0.3


class Trial:
    """A loaded model that has given its first result."""

    def __init__(self, contender: Contender, workload: Workload, infer: Inference) -> None:
        self._contender, self._workload, self._infer = contender, workload, infer
        # Warming up on another input exposes a replay that ignores its input.
        self._x, self._decoy = workload.input, workload.case.sample(seed=1)
        for _ in range(2):
            infer(self._decoy)

    def measure(self, warmup_seconds: float) -> Timing:
        warm_at = time.perf_counter() + warmup_seconds
        while time.perf_counter() < warm_at:
            self._infer(self._decoy)

        # No output is kept. The next would then take fresh pages, and a large one several times as long.
        seconds, end = [], time.perf_counter() + SECONDS_PER_CASE
        while (start := time.perf_counter()) < end or len(seconds) < MIN_RUNS:
            self._infer(self._x)
            seconds.append(time.perf_counter() - start)
        gpu_ms = self._contender.gpu_ms(lambda: self._infer(self._x))

        repeated, _, changed = (self._infer(x) for x in (self._x, self._decoy, self._x))
        reference = self._workload.reference
        error = finite(float(np.max([_distance(repeated, reference), _distance(changed, reference)])))
        return Timing(1e3 * statistics.median(seconds), len(seconds), error, gpu_ms)


def _distance(output: np.ndarray, reference: np.ndarray) -> float:
    if output.shape != reference.shape:
        raise ValueError(f"the output has shape {output.shape}, not {reference.shape}")
    # Summed without BLAS, whose threads would go on spinning through the next timing.
    return np.sqrt(np.square(output - reference).sum() / np.square(reference).sum())
