"""The options with which `run` and `batch` read images and tables, and name classes."""

import math
import re
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from tinyinfer.inputs.formats import ReadOptions

DEFAULT_TOP = 5

Labels = Annotated[
    str | None, typer.Option("--labels", metavar="FILE", help="The classes' names: a line each, CSV or JSON.")
]
Top = Annotated[
    int | None,
    typer.Option(
        "--top", min=1, metavar="N", help="Rank the first output's N best classes; 5 with --labels."
    ),
]
Preset = Annotated[
    Literal["imagenet"] | None,
    typer.Option("--preset", help="Images: resize to 256, crop to 224, and ImageNet's mean and std."),
]
Resize = Annotated[
    str | None, typer.Option("--resize", metavar="N|HxW", help="Images: the shorter side, or the exact size.")
]
Crop = Annotated[
    str | None, typer.Option("--crop", metavar="N|HxW", help="Images: keep this much of the middle.")
]
Layout = Annotated[
    Literal["nchw", "nhwc"] | None, typer.Option("--layout", help="Images: where the model has its channels.")
]
Bgr = Annotated[bool, typer.Option("--bgr", help="Images: blue first, as OpenCV has it.")]
Scale = Annotated[
    float | None, typer.Option("--scale", metavar="X", help="Images: the value of white; 1 by default.")
]
Mean = Annotated[
    str | None, typer.Option("--mean", metavar="X[,X,X]", help="Images: subtracted after scaling.")
]
Std = Annotated[str | None, typer.Option("--std", metavar="X[,X,X]", help="Images: then divided by this.")]
DecimalMark = Annotated[
    Literal["point", "comma"] | None, typer.Option("--decimal", help="CSV: the decimal mark, if in doubt.")
]
Header = Annotated[
    bool | None, typer.Option("--header/--no-header", help="CSV: whether a first row of numbers is a header.")
]


def read_options(
    preset: Preset,
    resize: Resize,
    crop: Crop,
    layout: Layout,
    bgr: Bgr,
    scale: Scale,
    mean: Mean,
    std: Std,
    decimal: DecimalMark,
    header: Header,
) -> "ReadOptions":
    new_size, kept = _size(resize, "--resize"), _size(crop, "--crop")
    means, deviations = _numbers(mean, "--mean"), _numbers(std, "--std")
    if deviations and min(deviations) <= 0:
        raise typer.BadParameter("it must be above 0", param_hint="--std")
    if scale is not None and not 0 < scale < math.inf:
        raise typer.BadParameter("it must be above 0", param_hint="--scale")

    from tinyinfer.inputs.formats import ReadOptions
    from tinyinfer.inputs.images import ImageOptions
    from tinyinfer.inputs.number_tables import TableOptions

    kept = (kept, kept) if isinstance(kept, int) else kept
    image = ImageOptions(preset, new_size, kept, layout, bgr, scale, means, deviations)
    return ReadOptions(image, TableOptions(decimal, header))


def _size(text: str | None, option: str) -> int | tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"([1-9][0-9]{0,5})(?:[xX,]([1-9][0-9]{0,5}))?", text)
    if match is None:
        raise typer.BadParameter(f"{text!r} is not like 224 or 480x640", param_hint=option)
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def _numbers(text: str | None, option: str) -> tuple[float, ...] | None:
    if text is None:
        return None
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        numbers = ()
    if len(numbers) not in (1, 3, 4) or not all(map(math.isfinite, numbers)):
        raise typer.BadParameter(f"{text!r} is not like 0.5 or 0.485,0.456,0.406", param_hint=option)
    return numbers
