"""`tinyinfer check`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tinyinfer.cli import options, output
from tinyinfer.cli.output import Column, Table, show_shape

if TYPE_CHECKING:
    from tinyinfer.check.divergence import Comparison, Culprit

_TOLERANCES = {"fp32": 1e-3, "fp16": 2e-2}
_COLUMNS = (
    Column("name", "Output"),
    Column("shape", "Shape", show_shape),
    Column("error", "Error", "{:.2g}".format),
    Column("nans", "NaNs"),
    Column("infinities", "Infinities"),
)


def check(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="An ONNX file or its folder, or its URL.")],
    files: options.InputsOption = None,
    shapes: options.ShapesOption = None,
    tolerance: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="ERROR", help="The relative L2 error allowed: 0.001, or 0.02 under fp16."
        ),
    ] = None,
    reference: Annotated[
        Literal["auto", "numpy"], typer.Option(help="auto is ONNX Runtime where that can run the model.")
    ] = "auto",
    keep_fp32: options.KeepOption = None,
    suggest: Annotated[
        bool, typer.Option("--suggest", help="Under fp16, search for nodes to keep in fp32.")
    ] = False,
    adapter: options.AdapterOption = None,
    precision: options.PrecisionOption = "fp32",
    format: options.FormatOption = "table",
) -> None:
    """Find the first node where the GPU's result leaves a reference.

    If none does, it finds the first that makes an output's NaN or infinity. Either way, it exits with
    status 1. Inputs that no file gives are random.

    \b
    Examples:
      tinyinfer check classifier.onnx -i image.npy
      tinyinfer check encoder.onnx --shape ids=1x32 --precision fp16 --suggest
    """
    wanted_shapes = options.parse_shapes(shapes)
    if suggest and precision != "fp16":
        raise typer.BadParameter("it needs --precision fp16", param_hint="--suggest")

    from tinyinfer.check.divergence import Checker
    from tinyinfer.cli.summaries import device_name

    engine = options.open_engine("gpu", adapter, precision)
    assert engine.context
    half = engine.precision == "fp16"
    allowed = _TOLERANCES[engine.precision] if tolerance is None else tolerance
    checker = Checker(model, files or (), wanted_shapes, engine.context, half, keep_fp32 or (), allowed)
    options.note_guessed_shapes(checker.guessed)
    if reference == "auto" and (obstacle := checker.prefer_onnxruntime()):
        output.note(f"The reference is NumPy, because {obstacle}")
    outputs = checker.outputs()
    diverges = any(map(checker.diverges, outputs))
    if diverges:
        output.note("An output is off; searching for the node.")
    culprit = checker.culprit()
    suggestion = checker.nodes_to_keep() if suggest and half and diverges else None

    lines = [_verdict(culprit, diverges, checker.reference.name, allowed)]
    for value in culprit.nonfinite_inputs if culprit else ():
        lines.append(f"Its input {value.name!r} has {_nonfinite(value)} already.")
    if suggestion:
        lines.append(f"All outputs match with keep_fp32={[*(keep_fp32 or ()), *suggestion]!r}")
    elif half and diverges:
        lines.append(
            "Keeping nodes in fp32 does not help." if suggest else "--suggest finds nodes to keep in fp32."
        )
    rows = [asdict(value) for value in outputs]
    document = output.versioned(
        1,
        device=device_name(engine),
        precision=engine.precision,
        reference=checker.reference.name,
        tolerance=allowed,
        diverges=diverges,
        outputs=rows,
        culprit=asdict(culprit) if culprit else None,
        keep_fp32=[*(keep_fp32 or ()), *suggestion] if suggestion else None,
    )
    output.print_result(format, document, Table(_COLUMNS, rows), *lines)
    if culprit or diverges:
        raise typer.Exit(1)


def _verdict(culprit: "Culprit | None", diverges: bool, reference: str, tolerance: float) -> str:
    if culprit is None:
        return f"The outputs {'do not match' if diverges else 'match'} {reference} to within {tolerance:g}."
    node, value = f"{culprit.node!r} ({culprit.operator})", culprit.result
    counts = _nonfinite(value)
    if not diverges:
        return f"The node {node} makes {counts} in {value.name!r}, in {reference} too."
    if value.shape != value.expected_shape:
        fault = f"the shape {list(value.shape)}, not {list(value.expected_shape)}"
    else:
        fault = counts if value.nans or value.infinities else f"an error of {value.error:.2g}"
    return f"The first node to leave {reference} is {node}: {value.name!r} has {fault}."


def _nonfinite(value: "Comparison") -> str:
    return f"{value.nans:,} NaN and {value.infinities:,} infinite elements"
