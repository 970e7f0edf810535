"""`tinyinfer check`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tinyinfer.cli import options, output
from tinyinfer.cli.output import Column, Table, show_shape

if TYPE_CHECKING:
    from tinyinfer.check.diagnosis import Behind
    from tinyinfer.check.divergence import Culprit
    from tinyinfer.check.references import Comparison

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

    If that node is right and its inputs lie on a threshold, it says that this is a tie, and searches on
    behind it. If no node leaves the reference, it finds the first that makes an output's NaN or infinity.
    In each case, it exits with status 1. Inputs that no file gives are random.

    \b
    Examples:
      tinyinfer check classifier.onnx -i image.npy
      tinyinfer check encoder.onnx --shape ids=1x32 --precision fp16 --suggest
    """
    wanted_shapes = options.parse_shapes(shapes)
    if suggest and precision != "fp16":
        raise typer.BadParameter("it needs --precision fp16", param_hint="--suggest")

    from tinyinfer.check.diagnosis import diagnose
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
    culprit, behind = diagnose(checker)
    suggestion = checker.nodes_to_keep() if suggest and half and diverges else None

    lines = [_verdict(culprit, diverges, checker.reference.name, allowed)]
    for value in culprit.nonfinite_inputs if culprit else ():
        lines.append(f"Its input {value.name!r} has {_nonfinite(value)} already.")
    if culprit and behind:
        lines += _explanations(culprit, behind)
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
        behind=asdict(behind) if behind else None,
        keep_fp32=[*(keep_fp32 or ()), *suggestion] if suggestion else None,
    )
    output.print_result(format, document, Table(_COLUMNS, rows), *lines)
    if culprit or diverges:
        raise typer.Exit(1)


def _verdict(culprit: "Culprit | None", diverges: bool, reference: str, tolerance: float) -> str:
    if culprit is None:
        return f"The outputs {'do not match' if diverges else 'match'} {reference} to within {tolerance:g}."
    if diverges:
        return f"The first node to leave {reference} is {_fault(culprit)}."
    node, value = f"{culprit.node!r} ({culprit.operator})", culprit.result
    return f"The node {node} makes {_nonfinite(value)} in {value.name!r}, in {reference} too."


def _fault(culprit: "Culprit") -> str:
    value = culprit.result
    if value.shape != value.expected_shape:
        fault = f"the shape {list(value.shape)}, not {list(value.expected_shape)}"
    else:
        fault = _nonfinite(value) if value.nans or value.infinities else f"an error of {value.error:.2g}"
    return f"{culprit.node!r} ({culprit.operator}): {value.name!r} has {fault}"


def _explanations(first: "Culprit", behind: "Behind") -> Iterator[str]:
    for culprit in (first, *behind.culprits):
        if culprit is not first:
            yield f"Given the reference's result there, the next is {_fault(culprit)}."
        if not (why := culprit.explanation):
            yield "That is no tie."
            return
        if why.kind == "tie":
            yield (
                f"This is a tie: the node is right, and its inputs lie on a threshold for {why.elements:,} of"
                f" its results. There they differ by at most {why.input_error:.2g} of their peak."
            )
        else:
            yield f"The node is right, and magnifies an error of {why.input_error:.2g} in its inputs."
    if behind.diverges:
        yield "Given the reference's result there, the outputs are still off. The search stops here."
    else:
        yield "Given the reference's result there, all outputs match: nothing else is wrong."


def _nonfinite(value: "Comparison") -> str:
    return f"{value.nans:,} NaN and {value.infinities:,} infinite elements"
