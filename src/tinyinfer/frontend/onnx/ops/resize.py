"""Resize and Upsample."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

import numpy as np

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.operands import axes_of, dims
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir.graph import Node
from tinyinfer.ir.known_values import known
from tinyinfer.nn.resize import Alignment, Mode, Rounding, Stretch, resize

Transform = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
NearestMode = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Policy = Literal["stretch", "not_larger", "not_smaller"]

_ALIGNMENTS: dict[Transform, Alignment] = {
    "half_pixel_symmetric": "centered",
    "align_corners": "align_corners",
    "asymmetric": "asymmetric",
    "tf_half_pixel_for_nn": "from_edge",
    "tf_crop_and_resize": "crop",
}
_ROUNDINGS: dict[NearestMode, Rounding] = {
    "round_prefer_floor": "half_down", "round_prefer_ceil": "half_up", "floor": "floor", "ceil": "ceil",
}  # fmt: skip


@operator("Resize")
def resize_axes(
    x: Node,
    roi: Node | None = None,
    scales: Node | Sequence[float] | None = None,
    sizes: Node | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: Transform = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Policy = "stretch",
    mode: Mode = "nearest",
    nearest_mode: NearestMode = "round_prefer_floor",
    opset: int,
) -> Node:
    transform = coordinate_transformation_mode
    if opset < 11:  # there was no region, and one way to place the results
        roi, scales, transform = None, roi, "asymmetric"
    resized = range(x.rank) if axes is None else axes_of(axes, x.rank)
    stretches = _stretches(x, resized, _ratios(scales), sizes, keep_aspect_ratio_policy)
    cropped = _ratios(roi) if transform == "tf_crop_and_resize" else []
    edges = cropped or [Fraction(edge) for edge in (0, 1) for _ in resized]
    regions = zip(edges[: len(resized)], edges[len(resized) :], strict=True)

    def placed(stretch: Stretch, region: tuple[Fraction, Fraction]) -> Stretch:
        takes_first = transform == "pytorch_half_pixel" and stretch.length == 1
        alignment = "asymmetric" if takes_first else _ALIGNMENTS.get(transform, "half_pixel")
        rounding = nearest_mode if opset >= 11 else "floor" if stretch.up > stretch.down else "ceil"
        return stretch._replace(alignment=alignment, rounding=_ROUNDINGS[rounding], region=region)

    return resize(
        x,
        [placed(*pair) for pair in zip(stretches, regions, strict=True)],
        mode,
        cubic_a=cubic_coeff_a,
        antialias=bool(antialias),
        inside_only=bool(exclude_outside),
        fill=extrapolation_value,
    )


@operator("Upsample")
def upsample(
    x: Node, scales: Node | Sequence[float], *, mode: Literal["nearest", "linear"] = "nearest"
) -> Node:
    stretches = _stretches(x, range(x.rank), _ratios(scales), None, "stretch")
    return resize(x, [each._replace(alignment="asymmetric", rounding="floor") for each in stretches], mode)


def _ratios(operand: Node | Sequence[float] | None) -> list[Fraction]:
    """The simple fractions that some float32 numbers stand for: 0.6 is 3/5, and not a hair more."""
    ratios = []
    for value in known(operand).ravel().tolist() if isinstance(operand, Node) else operand or ():
        near = (Fraction(value).limit_denominator(1 << bits) for bits in (4, 8, 12, 16))
        fitting = (ratio for ratio in near if np.float32(ratio) == np.float32(value))
        ratios.append(next(fitting, Fraction(value).limit_denominator(1 << 20)))
    return ratios


def _stretches(
    x: Node, axes: Sequence[int], scales: Sequence[Fraction], sizes: Node | None, policy: Policy
) -> list[Stretch]:
    lengths = [] if sizes is None else dims(sizes)
    if bool(scales) == bool(lengths):
        raise ModelError("it needs either scales or sizes")
    if any(scale <= 0 for scale in scales) or any(length < 0 for length in lengths):
        raise ModelError("scales must be positive, and sizes not negative")
    olds = [x.shape[axis] for axis in axes]
    if scales:
        news = [old * scale.numerator // scale.denominator for old, scale in zip(olds, scales, strict=True)]
    elif policy == "stretch":
        return [Stretch(*fields) for fields in zip(axes, lengths, lengths, olds, strict=True)]
    else:
        asked = (Fraction(int(length), int(old)) for length, old in zip(lengths, olds, strict=True))
        scales = [min(asked) if policy == "not_larger" else max(asked)] * len(axes)
        news = [math.floor(int(old) * scales[0] + Fraction(1, 2)) for old in olds]
    return [
        Stretch(axis, new, scale.numerator, scale.denominator)
        for axis, new, scale in zip(axes, news, scales, strict=True)
    ]
