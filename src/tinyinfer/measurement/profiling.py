"""Profiles a model's runs."""

from __future__ import annotations

from collections.abc import Mapping

from tinyinfer.engine import InferenceEngine
from tinyinfer.ir.types import Array
from tinyinfer.measurement.profiler import Profile, profile


def profile_runs(engine: InferenceEngine, feeds: Mapping[str, Array], steps: int, warmup: int) -> Profile:
    """One step for each run. With no warm-up, the first shows the compiling and the upload of weights."""
    for _ in range(warmup):
        engine.run(feeds)
    with profile(engine.context) as recording:
        for _ in range(steps):
            engine.run(feeds)
            recording.step()
    return recording
