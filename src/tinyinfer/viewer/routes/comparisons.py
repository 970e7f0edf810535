"""The figures that compare two traces."""

from typing import Literal

import msgspec

from tinyinfer import traces
from tinyinfer.traces.kernel_names import instances
from tinyinfer.viewer.context import Context, Index, PartQuery, StepSlice, TraceQuery


class PairQuery(TraceQuery, frozen=True, kw_only=True):
    """The other trace has the same part chosen as the first, unless it is given one of its own."""

    other_run: str
    other_worker: str
    other_span: str
    other_file: str | None = None
    other_rank: str | None = None
    other_capture: str | None = None
    other_step_name: str | None = None
    other_steps: StepSlice | None = None
    other_within: str | None = None


class DiffQuery(PairQuery, frozen=True):
    per_step: bool = True
    kernels_by: Literal["name", "short_name"] = "short_name"


class StageQuery(PairQuery, frozen=True):
    path: tuple[Index, ...] = ()


class Diff(msgspec.Struct):
    """`other_warnings` are the damage of the other trace's file.

    `instances` has what sets a kernel apart from the others of its short name.
    """

    steps: list[traces.PartChange]
    operators: list[traces.OperatorChange]
    kernels: list[traces.KernelChange]
    other_warnings: list[str]
    instances: dict[str, str]


class DiffStage(msgspec.Struct):
    """`trail` is the pairs from the whole traces down to this one."""

    trail: list[traces.StagePair]
    children: list[traces.StagePair]
    operators: list[traces.OperatorChange]
    other_warnings: list[str]


def diff(context: Context, query: DiffQuery) -> Diff:
    """What changed from one trace to another, in the mean step or in total."""
    base, other = _pair(context, query)
    changes = base.diff(other, per_step=query.per_step)
    tables = (changes.steps().rows, changes.operators().rows, changes.kernels(query.kernels_by).rows)
    return Diff(*tables, other.warnings, instances(row.name for row in tables[2]))


def diff_stage(context: Context, query: StageQuery) -> DiffStage:
    """One level of two traces' paired outlines, in totals."""
    base, other = _pair(context, query)
    stage = base.diff(other, per_step=False).stages(query.path)
    return DiffStage([*stage.above, stage.pair], stage.children, stage.operators, other.warnings)


def _pair(context: Context, query: PairQuery) -> tuple[traces.Trace, traces.Trace]:
    names = {key: getattr(query, f"other_{key}") for key in TraceQuery.__struct_fields__}
    if all(names[key] is None for key in PartQuery.__struct_fields__):
        names |= {key: getattr(query, key) for key in PartQuery.__struct_fields__}
    base, other = context.open_together(query, TraceQuery(**names))
    return base.trace, other.trace
