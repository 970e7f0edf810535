"""The arguments and options that several commands share."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tinyinfer.cli.output import Format, note

if TYPE_CHECKING:
    from tinyinfer.engine import InferenceEngine

ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="An ONNX file, its folder or a layer list, or its URL.")
]
FormatOption = Annotated[Format, typer.Option("--format", help="A table for people, or data for programs.")]
InputsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--input", "-i", metavar="[NAME=]FILE", help="A .npy, .npz, JSON, CSV or image file. May be repeated."
    ),
]
ShapesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--shape", metavar="[NAME=]1x128", help="The shape of an input with open dimensions. May be repeated."
    ),
]
DeviceOption = Annotated[
    Literal["auto", "gpu", "cpu"],
    typer.Option("--device", help="gpu needs a WebGPU adapter, cpu is NumPy, and auto prefers an adapter."),
]
AdapterOption = Annotated[
    str | None,
    typer.Option("--adapter", metavar="INDEX|NAME", help="An index or part of a name from `devices`."),
]
PrecisionOption = Annotated[
    Literal["fp32", "fp16"], typer.Option("--precision", help="How float32 tensors are stored.")
]
KeepOption = Annotated[
    list[str] | None,
    typer.Option(
        "--keep-fp32", metavar="NODE", help="A node that stays float32 under fp16. May be repeated."
    ),
]


def require_one_device(device: DeviceOption, adapter: AdapterOption) -> None:
    if adapter is not None and device == "cpu":
        raise typer.BadParameter("it cannot go with --device cpu", param_hint="--adapter")


def open_engine(
    device: DeviceOption, adapter: AdapterOption, precision: PrecisionOption, keep_fp32: KeepOption = None
) -> "InferenceEngine":
    require_one_device(device, adapter)

    from tinyinfer.engine import InferenceEngine
    from tinyinfer.gpu import GPUContext

    context = None if adapter is None else GPUContext(adapter)
    return InferenceEngine(context, precision, device, keep_fp32=keep_fp32 or ())


def parse_shapes(options: ShapesOption) -> dict[str | None, tuple[int, ...]]:
    """Shapes by input name. The key None stands for a model's only input."""
    shapes: dict[str | None, tuple[int, ...]] = {}
    for option in options or ():
        name, _, sizes = option.rpartition("=")
        if not re.fullmatch(r"[0-9]{1,18}([xX,][0-9]{1,18})*", sizes):
            raise typer.BadParameter(f"{option!r} is not like input_ids=1x128", param_hint="--shape")
        if (name or None) in shapes:
            raise typer.BadParameter(f"{option!r} is a second shape for that input", param_hint="--shape")
        shapes[name or None] = tuple(map(int, re.findall(r"[0-9]+", sizes)))
    return shapes


def parse_regression(text: str) -> float:
    """In percent."""
    match = re.fullmatch(r"([0-9]*\.?[0-9]+) ?(%?)", text.strip())
    if not match or (not match[2] and 0 < float(match[1]) < 1):  # 0.05 might mean 5%, or 0.05%
        raise typer.BadParameter(f"{text!r} is not a percentage, like 5%", param_hint="--max-regression")
    return float(match[1])


def note_guessed_shapes(names: Sequence[str]) -> None:
    if names:
        note(f"Open dimensions of {', '.join(map(repr, names))} are taken to be 1; set them with --shape.")
