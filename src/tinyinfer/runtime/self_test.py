"""Runs the self-test's cases on an adapter, and compares each result with its NumPy meaning."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from tinyinfer.compiler import CompileOptions, Executable, compile_graph
from tinyinfer.errors import DeviceError, TinyInferError
from tinyinfer.gpu import Device, Program, activity, device_of
from tinyinfer.gpu.context import another_context
from tinyinfer.ir.evaluate import evaluate
from tinyinfer.ir.graph import Graph, placeholder
from tinyinfer.ir.types import Array
from tinyinfer.kernels import Variant
from tinyinfer.plan import Target
from tinyinfer.runtime.calibration import calibrate
from tinyinfer.runtime.probes import Figures
from tinyinfer.runtime.self_test_cases import Case
from tinyinfer.runtime.weights import Weights

# Of the largest expected magnitude. A miscompiled kernel is far off, and a sound one must never fail.
_TOLERANCE = 5e-3


class Outcome(NamedTuple):
    case: Case
    result: Literal["passed", "wrong", "error", "not offered"]
    detail: str = ""

    @property
    def has_failed(self) -> bool:
        return self.result in ("wrong", "error")


def run_cases(
    gpu: activity.Gpu, cases: Sequence[Case], measure: bool = False
) -> tuple[list[Outcome], Figures | None]:
    """On a context of its own that nothing observes, so that no counter, profile or benchmark shows it."""
    return activity.unobserved(lambda: _run_all(gpu, cases, measure))


def _run_all(gpu: activity.Gpu, cases: Sequence[Case], measure: bool) -> tuple[list[Outcome], Figures | None]:
    with another_context(gpu) as context, device_of(context) as device:
        # A driver that fails to pin memory may lose the device, so that case is last.
        pinning = [case for case in cases if case.feature == "pinned memory"]
        cases = [case for case in cases if case.feature != "pinned memory"]
        plans = [_compile(case, device.target) for case in cases]
        with suppress(DeviceError):  # they compile together; one that is refused is found below
            device.pipelines([dispatch for plan in plans if plan for dispatch in plan.plan.dispatches])
        outcomes = [_run(device, case, plan) for case, plan in zip(cases, plans, strict=True)]
        figures = calibrate(device) if measure else None
        device.driver.is_trusted_to_pin = True
        for case in pinning:
            outcomes.append(_run(device, case, _compile(case, device.target) if device.driver.pins else None))
        return outcomes, figures


def _graph(case: Case) -> Graph:
    inputs = {str(n): placeholder(str(n), x.dtype, x.shape) for n, x in enumerate(case.arrays)}
    return Graph(inputs, {"y": case.function(*inputs.values())})


def _compile(case: Case, offered: Target) -> Executable | None:
    """With no optional feature but the case's own, so that a failure has one suspect."""
    target = replace(
        offered,
        subgroup=offered.subgroup if case.feature == "subgroups" else 1,
        matrix_unit=offered.matrix_unit if case.feature == "matrix units" else None,
    )
    if {"subgroups": target.subgroup == 1, "matrix units": not target.matrix_unit}.get(case.feature):
        return None

    def choose(site: str, variants: Sequence[Variant]) -> int:
        fit = [n for n, variant in enumerate(variants) if hasattr(variant, "unit") or not target.matrix_unit]
        fit = [n for n in fit if str(variants[n]).startswith(case.kind)] or fit
        if case.variant is None:
            return min(fit, key=lambda n: _tile_size(variants[n]), default=0)
        return fit[case.variant % len(fit)] if fit else 0

    return compile_graph(_graph(case), CompileOptions(target, half=bool(target.matrix_unit), choose=choose))


def _tile_size(variant: Variant) -> int:
    """Templates are unrolled over their tile, so the time to compile grows with it."""
    sides = ("rows", "columns", "depth", "splits", "queries", "keys")
    return math.prod(getattr(variant, side, 1) for side in sides)


def _run(device: Device, case: Case, executable: Executable | None) -> Outcome:
    if executable is None:
        return Outcome(case, "not offered")
    graph = _graph(case)
    arrays = dict(zip(graph.inputs, case.arrays, strict=True))
    try:
        program = Program(device, executable.plan, Weights(device).upload(executable.weights))
        extents = program.extents({})
        for _ in range(case.runs - 1):  # on other values, which must not come back
            program.run(extents, {name: np.zeros_like(x) for name, x in arrays.items()})
        (actual,) = program.run(extents, arrays)
    except TinyInferError as error:
        return Outcome(case, "error", str(error))
    (expected,) = evaluate([graph.outputs["y"]], {graph.inputs[name]: x for name, x in arrays.items()})
    if not (wrong := np.flatnonzero(~_matches(actual, expected))).size:
        return Outcome(case, "passed")
    first = f"element {wrong[0]} is {actual.flat[wrong[0]]!s}, not {expected.flat[wrong[0]]!s}"
    detail, variant = (
        f"{wrong.size} of {expected.size} differ; {first}",
        executable.plan.dispatches[0].variant,
    )
    return Outcome(case, "wrong", f"{detail} ({variant})" if variant else detail)


def _matches(actual: Array, expected: Array) -> Array:
    if expected.dtype.kind != "f":
        return np.asarray(actual == expected)
    scale = float(np.abs(expected[np.isfinite(expected)]).max())
    return np.asarray(np.isclose(actual.astype(float), expected.astype(float), 0, _TOLERANCE * scale))
