"""`tinyinfer diff`."""

from typing import Annotated, Literal

import typer

from tinyinfer.cli import output
from tinyinfer.cli.options import FormatOption, parse_regression
from tinyinfer.cli.trace_captures import CaptureOption, with_captures
from tinyinfer.cli.trace_selection import Choice, StepNameOption, StepsOption, WithinOption
from tinyinfer.cli.trace_tables import Printer, Section, TopOption, UnitOption, open_trace
from tinyinfer.errors import TinyInferError

_ROWS_IN_SUMMARY = 15


def diff(
    base: Annotated[str, typer.Argument(metavar="BASE", help="The trace to compare with: a path or a URL.")],
    other: Annotated[str, typer.Argument(metavar="OTHER", help="The trace that may have changed.")],
    view: Annotated[
        Literal["all", "steps", "operators", "kernels", "nodes"],
        typer.Option("--view", help="One table in full. As CSV, all means operators."),
    ] = "all",
    totals: Annotated[
        bool, typer.Option("--totals", help="Compare whole traces rather than their mean steps.")
    ] = False,
    by: Annotated[
        Literal["name", "short_name"],
        typer.Option("--by", help="How kernels pair. short_name merges the instances of a template."),
    ] = "short_name",
    step_name: StepNameOption = None,
    steps: StepsOption = None,
    within: WithinOption = None,
    captures: CaptureOption = None,
    max_regression: Annotated[
        str | None, typer.Option(metavar="5%", help="Exit with status 1 if the mean step grew by more.")
    ] = None,
    top: TopOption = None,
    unit: UnitOption = "us",
    format: FormatOption = "table",
) -> None:
    """Show what changed between two traces, the largest changes first.

    \b
    Example:
      tinyinfer diff logs/fp32 logs/amp --unit ms
    """
    choice = Choice.parse(step_name, steps, within)
    allowed = None if max_regression is None else parse_regression(max_regression)
    first, second = (choice.of(with_captures(open_trace(one), captures)) for one in (base, other))
    changes = first.diff(second, per_step=not totals)
    if not changes.has_steps:
        lacking = next(trace.source for trace in (first, second) if not len(trace.steps.markers))
        if allowed is not None:
            raise typer.BadParameter(
                f"{lacking} has no steps; give --step-name", param_hint="--max-regression"
            )
        output.note(
            f"{lacking} has no steps, so whole traces are compared. --step-name says which ranges are."
        )
        totals = True
    if view == "all" and format == "table":
        top = top or _ROWS_IN_SUMMARY
    scope = "in total" if totals else "per step"
    whole = "The mean step" if changes.has_steps else "The whole trace"
    calls = {"calls.base": "Base calls", "calls.other": "Other calls"}
    on_device = changes.base.work_by_device or changes.other.work_by_device
    host = {"host_self_us.delta": "Host change"}
    times = _compared("device_self_us") | host if on_device else _compared("host_self_us")
    sections = {
        "steps": Section(changes.steps(), {"name": "Part", **_compared("mean_us")}, whole),
        "operators": Section(
            changes.operators()[:top],
            {"name": "Operator", **calls, **times},
            f"Operators' own time on the {'device' if on_device else 'host'}, {scope}",
        ),
        "kernels": Section(
            changes.kernels(by)[:top],
            {"short_name": "Kernel", **calls, **_compared("total_us")},
            f"Kernels, {scope}",
        ),
        "nodes": Section(
            changes.nodes()[:top], {"nodes": "Nodes", **_compared("total_us")}, f"ONNX nodes, {scope}"
        ),
    }
    printer = Printer(format, unit)
    if view != "all" or format == "csv":
        section = sections["operators" if view == "all" else view]
        printer.print(section.rows, section)
    else:
        tables = {name: section.rows for name, section in sections.items()}
        printer.print(output.versioned(1, per_step=not totals, **tables), *sections.values())
    step = sections["steps"].rows[0].mean_us
    if allowed is not None and step.other > step.base * (1 + allowed / 100):
        growth = f"from {step.base:,.1f} to {step.other:,.1f} us"
        raise TinyInferError(f"the mean step grew {growth}, and {allowed:g}% is allowed")


def _compared(figure: str) -> dict[str, str]:
    headings = {"base": "Base", "other": "Other", "delta": "Change", "percent": "Of base"}
    return {f"{figure}.{part}": heading for part, heading in headings.items()}
