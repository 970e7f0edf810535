"""The first page: steps, devices and advice."""

from typing import Literal

import msgspec

from tinyinfer.traces.trace_data import TraceData
from tinyinfer.traces.views.advice import Advice, advice
from tinyinfer.traces.views.breakdown import StepRow, breakdown, mean_step
from tinyinfer.traces.views.gpu import GpuSummary, gpu_summaries
from tinyinfer.traces.views.idle import IdleRow, find_idleness, idle
from tinyinfer.traces.views.memory import OutOfMemory, out_of_memory


class Overview(msgspec.Struct, frozen=True):
    device_type: Literal["CPU", "GPU"]
    rank: int | None
    world_size: int | None
    steps: list[StepRow]
    mean_step: StepRow
    steps_left_out: list[str]
    gpus: list[GpuSummary]
    idle: list[IdleRow]
    advice: list[Advice]
    out_of_memory: list[OutOfMemory] = []


def overview(trace: TraceData) -> Overview:
    steps, gpus, idleness = breakdown(trace), gpu_summaries(trace), find_idleness(trace)
    mean = mean_step(steps)
    return Overview(
        "GPU" if gpus else "CPU",
        trace.metadata.rank,
        trace.metadata.world_size,
        steps.rows,
        mean,
        trace.steps.left_out,
        gpus,
        idle(trace, idleness).rows,
        advice(trace, idleness),
        out_of_memory(trace).rows,
    )
